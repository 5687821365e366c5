"""`net-mesh channel`: serving, publishing and subscribing."""

import base64
import logging
import os
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import TargetOptions, argument, option
from netmesh.cli.reads import ReadOptions, read
from netmesh.cli.service_options import MetricsOptions, StateOptions

if TYPE_CHECKING:
    from netmesh.services.channels.subscription import Event

log = logging.getLogger(__name__)

Channel = Annotated[str, argument("CHANNEL", "The channel's name.")]
Via = Annotated[
    str | None,
    option(
        "--via",
        "ENTITY",
        "The node that serves the channel. Default: this one if it does, or else the operator.",
    ),
]

_PUBLISH_PATIENCE = 20.0
"""Longer than the node takes to give up on the serving node."""


def serve(
    invocation: Invocation,
    channel: Channel,
    token_root: Annotated[
        list[str], option("--token-root", "ENTITY", "A root whose credentials count. Repeatable.")
    ],
    state: StateOptions,
    visibility: Annotated[
        str | None,
        option(
            "--visibility",
            "KIND",
            "global, parent-visible, exported or subnet-local. Default: as before, or global.",
        ),
    ] = None,
    subnet_authority: Annotated[
        str | None,
        option("--subnet-authority", "ENTITY", "The authority of the subnets that it may reach."),
    ] = None,
    allow_anchor: Annotated[
        list[str] | None,
        option("--allow-anchor", "ID", "Admit the browsers that this anchor vouches for."),
    ] = None,
) -> object:
    """Have the running node carry a channel, now and after each restart.

    Serving a channel again replaces its roots and anchors.
    """
    from netmesh.contracts.channels import Visibility

    control = state.control(invocation)
    served = control.ask(
        "channel_serve",
        channel=_name(channel),
        roots=[_entity(each, "--token-root") for each in token_root],
        visibility=None if visibility is None else Visibility.parse(visibility),
        authority=_entity(subnet_authority, "--subnet-authority"),
        anchors=[_entity(each, "--allow-anchor") for each in allow_anchor or ()],
    )
    for grant in control.ask("status").get("node", {}).get("enrollment", {}).get("channels", ()):
        if grant["channel"] == served["channel"] and grant["root"] not in served["token_roots"]:
            log.warning(
                "this operator's devices will be refused: its grant is from the root %s, "
                "which no --token-root names",
                grant["root"],
            )
    return served


def unserve(invocation: Invocation, channel: Channel, state: StateOptions) -> object:
    """Stop carrying a channel, which closes it to everyone."""
    return state.control(invocation).ask("channel_unserve", channel=_name(channel))


def status(invocation: Invocation, state: StateOptions) -> None:
    """Show the channels that the running node serves, and whether its own rights work."""
    report = state.control(invocation).ask("channel_status")
    numbered = {key: dict(enumerate(report[key], 1)) for key in ("served", "standalone")}
    invocation.output.show(report, human=report | numbered)


def publish(
    invocation: Invocation,
    channel: Channel,
    data: Annotated[str, option("--data", "DATA", "The message, of at most 16,384 bytes.")],
    state: StateOptions,
    via: Via = None,
) -> object:
    """Publish a message through the running node, and count the subscribers that confirm it."""
    from netmesh.contracts.channels import checked_data

    return state.control(invocation).ask(
        "channel_publish",
        _PUBLISH_PATIENCE,
        channel=_name(channel),
        data=checked_data(os.fsencode(data)).hex(),
        via=_entity(via, "--via"),
    )


def subscribe(
    invocation: Invocation,
    channel: Channel,
    state: StateOptions,
    metrics: MetricsOptions,
    via: Via = None,
    count: Annotated[int | None, option("--count", "N", "Exit after this many messages.")] = None,
) -> None:
    """Print a channel's messages as JSON lines, and any gap among them.

    It runs as the member whose state directory this is, with or without `net-mesh up`.
    """
    channel, via = _name(channel), _entity(via, "--via")
    if count is not None and count < 1:
        raise UsageError("--count must be at least 1")
    from netmesh.cli.joined import plan_joined
    from netmesh.cli.runner import Session, run
    from netmesh.rpc.errors import RpcError
    from netmesh.store.served_channels import served_file
    from netmesh.store.state_dir import StateDir

    directory = state.directory(invocation)
    plan = plan_joined(invocation, TargetOptions(joined=str(directory)), metrics)
    assert plan
    own = served_file(StateDir(directory)).read()
    if via is None and own and any(each.channel == channel for each in own.served):
        via = plan.identity.entity_id.hex()

    async def body(session: Session) -> None:
        printed = 0
        async with session.mesh.channels.subscribe(channel, via=via) as events:
            session.started()
            invocation.output.event({"event": "subscribed", "channel": channel})
            async for event in events:
                invocation.output.event(line := _line(channel, event))
                if (printed := printed + (line["event"] == "message")) == count:
                    return

    try:
        run(invocation, plan, body)
    except RpcError as error:
        # Its full text speaks of a call's status and handler, and a subscriber has made no call.
        refusal = NetMeshError(error.message)
        refusal.exit_code = error.exit_code
        raise refusal from None


def ls(invocation: Invocation, source: ReadOptions) -> object:
    """List the channels that a node serves, each with its visibility."""
    return read(invocation, source, lambda control: control.ask("channel_ls"), lambda _: [])


def visibility(invocation: Invocation, channel: Channel, source: ReadOptions) -> object:
    """Show how far a served channel's messages reach. For any other, the values are null."""
    name = _name(channel)
    unknown = {"channel": name, "visibility": None, "wire_hash": None, "canonical_hash": None}
    return read(
        invocation,
        source,
        lambda control: unknown | control.ask("channel_visibility", channel=name),
        lambda _: unknown,
    )


def _name(text: str) -> str:
    from netmesh.authority.channel import parse_channel

    return parse_channel(text)


def _entity(text: str | None, what: str) -> str | None:
    return None if text is None else ids.parse_hex(text, what).hex()


def _line(channel: str, event: "Event") -> dict[str, object]:
    from netmesh.services.channels.subscription import ChannelGap

    if isinstance(event, ChannelGap):
        return {"event": "gap", "channel": channel, "missed": event.missed, "reason": event.reason}
    try:
        data = {"data": event.data.decode()}
    except UnicodeDecodeError:
        data = {"data_base64": base64.b64encode(event.data).decode()}
    sender = {"publisher": event.publisher.hex(), "name": event.name}
    return {"event": "message", "channel": channel, **sender, "sequence": event.sequence, **data}
