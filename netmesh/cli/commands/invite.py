"""`net-mesh invite`."""

import time
from typing import Annotated

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli import links
from netmesh.cli.invocation import Invocation
from netmesh.cli.links import OfferOptions, RequireApproval, parse_offer_id
from netmesh.cli.options import argument, option
from netmesh.cli.service_options import StateOptions
from netmesh.cli.tokens import TokenArgument, read_token
from netmesh.cli.values import parse_unsigned

OfferId = Annotated[str, argument("OFFER_ID", "The invitation's id, from `invite status`.")]
Subject = Annotated[
    str, option("--subject", "ENTITY", "The entity id of the device that is waiting.")
]


def create(
    invocation: Invocation,
    state: StateOptions,
    offer: OfferOptions,
    uses: Annotated[str, option("--uses", "N", "How many devices can join with it.")] = "1",
    require_approval: RequireApproval = False,
    addr: Annotated[
        str | None,
        option(
            "--addr", "HOST:PORT", "Where this device reaches the operator, if not as others do."
        ),
    ] = None,
    subnet: Annotated[
        str | None, option("--subnet", "SCOPE", "Also attach the device to this subnet.")
    ] = None,
    subnet_rights: Annotated[
        str | None,
        option("--subnet-rights", "RIGHTS", "Any of attach, route and export. Default: attach."),
    ] = None,
    org: Annotated[
        str | None, option("--org", "ORG", "Also join it to this org, after `org approve`.")
    ] = None,
    channel: Annotated[
        str | None, option("--channel", "NAME", "Also give it rights on this channel.")
    ] = None,
    channel_rights: Annotated[
        str | None, option("--channel-rights", "RIGHTS", "publish, subscribe, or both: a,b.")
    ] = None,
) -> object:
    """Make a token that a device joins with. It is a secret."""
    from netmesh.cli.profiles import parse_peer_address

    count = parse_unsigned(uses, "--uses", bits=32)
    if count == 0 or (count > 1 and offer.subject is not None):
        raise UsageError("--uses must be at least 1, and exactly 1 with --for")
    terms: dict[str, object] = {"uses": count, "needs_approval": require_approval}
    if subnet is not None:
        terms["subnet"] = links.subnet_terms(subnet, subnet_rights, "--subnet-rights")
    elif subnet_rights is not None:
        raise UsageError("--subnet-rights needs --subnet")
    if channel is not None and channel_rights is not None:
        terms["channel"] = links.channel_terms(channel, channel_rights, "--channel-rights")
    elif (channel, channel_rights) != (None, None):
        raise UsageError("--channel and --channel-rights go together")
    if org is not None:
        terms["org"] = ids.parse_hex(org, "--org").hex()
    if addr is not None:
        terms["address"] = str(parse_peer_address(addr, "--addr"))
    return offer.create(state.control(invocation), **terms)


def inspect(token: TokenArgument) -> object:
    """Print what a token says, without using it."""
    from netmesh.node.offers import describe_token

    return describe_token(read_token(token), time.time())


def status(
    invocation: Invocation,
    state: StateOptions,
    offer: Annotated[str | None, argument("OFFER_ID", "Show only this invitation.")] = None,
) -> object:
    """List the invitations, and the devices that have claimed them."""
    report = state.control(invocation).ask("offers", offer=offer and parse_offer_id(offer))
    columns = ("offer_id", "state", "relations", "uses", "expires_at")
    rows = [
        {key: each[key] for key in columns}
        | {
            "device": claim.get("name"),
            "claim": claim.get("state"),
            "subject": claim.get("subject"),
        }
        for each in report["offers"]
        for claim in each["claims"] or [{}]
    ]
    invocation.output.show(report, human=rows)
    return None


def revoke(invocation: Invocation, state: StateOptions, offer: OfferId) -> object:
    """Let no further device join with an invitation. Those that have joined stay."""
    return state.control(invocation).ask("revoke", offer=parse_offer_id(offer))


def approve(
    invocation: Invocation, state: StateOptions, offer: OfferId, subject: Subject
) -> object:
    """Admit a device that is waiting."""
    return _decide(invocation, state, offer, subject, approve=True)


def deny(invocation: Invocation, state: StateOptions, offer: OfferId, subject: Subject) -> object:
    """Turn away a device that is waiting."""
    return _decide(invocation, state, offer, subject, approve=False)


def _decide(
    invocation: Invocation, state: StateOptions, offer: str, subject: str, *, approve: bool
) -> object:
    entity = ids.parse_hex(subject, "--subject").hex()
    control = state.control(invocation)
    return control.ask("decide", offer=parse_offer_id(offer), subject=entity, approve=approve)
