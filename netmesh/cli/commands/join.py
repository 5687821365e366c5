"""`net-mesh join` and `net-mesh leave`."""

import time
from typing import TYPE_CHECKING, Annotated

from netmesh.base.durations import parse_duration
from netmesh.base.errors import ConnectError, NetMeshError
from netmesh.cli.commands.node import StopWait
from netmesh.cli.invocation import Invocation
from netmesh.cli.links import Yes, confirm_token
from netmesh.cli.node_plan import MemberName, optional_path
from netmesh.cli.options import flag, option
from netmesh.cli.service_options import StateOptions
from netmesh.cli.tokens import TokenArgument, read_token
from netmesh.node.control import NodeControl

if TYPE_CHECKING:
    from netmesh.node.joining import Joined
    from netmesh.store.state_dir import StateDir


def join(
    invocation: Invocation,
    state: StateOptions,
    source: TokenArgument,
    name: MemberName = None,
    yes: Yes = False,
    wait: Annotated[
        str, option("--wait", "DURATION", "How long to keep trying to reach the operator.")
    ] = "15s",
    rejoin: Annotated[bool, flag("--rejoin", "Join although this directory has left.")] = False,
    identity: Annotated[
        str | None,
        option("--identity", "PATH", "Join with this key, as `invite create --for` needs."),
    ] = None,
    bind: Annotated[
        str | None, option("--bind", "IP:PORT", "The local address to reach the operator from.")
    ] = None,
) -> object:
    """Join a mesh with a token from its operator. It is safe to repeat."""
    from netmesh.authority.invitation import parse_member_name
    from netmesh.cli.profiles import parse_bind
    from netmesh.cli.stopping import run_until_stopped
    from netmesh.node import joining
    from netmesh.store.state_dir import StateDir
    from netmesh.transport.udp import UdpNetwork

    patience, key_file = parse_duration(wait, "--wait"), optional_path(identity)
    place = None if bind is None else parse_bind(bind, "--bind")
    name = None if name is None else parse_member_name(name)
    token, control = read_token(source), state.control(invocation)
    if control.is_running():
        raise control.busy()
    directory, invitation = StateDir(control.directory), token.invitation
    joining.check_joinable(directory, token, rejoin=rejoin, now=time.time())
    confirm_token(token, yes=yes)
    verb = "org" if invitation.relations.org else "invite"

    async def work() -> object:
        joined = await joining.join(
            directory,
            token,
            UdpNetwork(),
            name=name,
            rejoin=rejoin,
            wait=patience,
            identity_path=key_file,
            host=place and place.host,
        )
        if joined.standing.grant:
            return await _attach(directory, joined, place and str(place), patience)
        return {
            "state": "pending_approval",
            "device": joined.identity.entity_id.hex(),
            "offer_id": invitation.offer.hex(),
            "detail": f"the operator must run `net-mesh {verb} approve`; then repeat this command",
        }

    return run_until_stopped(lambda: work, hosted=False)


async def _attach(
    directory: "StateDir", joined: "Joined", bind: str | None, patience: float
) -> dict[str, object]:
    """Prove that the stored membership works."""
    from netmesh.base.changes import wait_for_event
    from netmesh.node import status
    from netmesh.node.device import Device
    from netmesh.node.offers import describe_delivery
    from netmesh.store.relations import RelationStore

    give_up = time.monotonic() + patience
    async with Device(directory.path, bind=bind) as device:
        attachment = device.attachment
        while not attachment.is_attached:
            if device.ended:
                raise device.ended
            if not await wait_for_event(attachment.changes.next, give_up - time.monotonic()):
                reason = attachment.failure.message if attachment.failure else "no answer"
                raise ConnectError(
                    f"the membership is stored, but attaching to the operator failed: {reason}; "
                    "`net-mesh up` will keep trying"
                )
        report = status.joined(device)
        return {
            "state": "joined",
            "installed": True,
            "device": device.identity.entity_id.hex(),
            "enroll_path": joined.path,
            "attach_path": report.pop("path"),
            "relay": None,
            **report,
            "trust_domain": device.grant.membership.trust_domain.hex(),
            "expires_at": device.grant.membership.claim.not_after,
            **describe_delivery(RelationStore(directory.authority), joined.standing.offer),
        }


def leave(invocation: Invocation, state: StateOptions, wait: StopWait = "15s") -> object:
    """Erase this device's membership and credentials, and stop its node. The device keeps its key.

    Leaving is local. To evict a device, its operator runs `member remove`.
    """
    from netmesh.node import joining
    from netmesh.store.state_dir import StateDir

    patience, control = parse_duration(wait, "--wait"), state.control(invocation)
    was_running, was_subscribed = control.is_running(), _is_subscribed(control)
    standing, is_new = joining.leave(StateDir(control.directory), int(time.time()))
    incarnation = control.stop(patience)
    way_back = (
        "`net-mesh join TOKEN --rejoin`"
        if standing.state == "left"
        else "a new invitation and an empty state directory"
    )
    return {
        "state": standing.state,
        "left_at": standing.since,
        "newly_left": is_new,
        "credentials": "erased",
        "runtime": "stopped" if was_running else "not_running",
        "incarnation": incarnation,
        "channel_unsubscribed": was_subscribed or None,
        "authority": "leaving revokes nothing; the operator evicts with `net-mesh member remove`",
        "rejoin": f"to return, use {way_back}",
        "unmanaged_consumers": "other processes that run on this directory end within seconds",
    }


def _is_subscribed(control: NodeControl) -> bool:
    """A subscription ends with its node's connection."""
    try:
        return bool(control.ask("is_subscribed", 1.0))
    except NetMeshError:
        return False
