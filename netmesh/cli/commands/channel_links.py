"""`net-mesh channel invite`, `join` and `leave`."""

import time
from typing import Annotated

from netmesh.cli import links
from netmesh.cli.invocation import Invocation
from netmesh.cli.links import OfferOptions, RequireApproval, Yes
from netmesh.cli.options import argument, option
from netmesh.cli.service_options import StateOptions
from netmesh.cli.tokens import TokenArgument


def invite(
    invocation: Invocation,
    state: StateOptions,
    offer: OfferOptions,
    channel: Annotated[str, argument("CHANNEL", "One that `up --channel-grant` covers.")],
    rights: Annotated[str, option("--rights", "RIGHTS", "publish, subscribe, or both: a,b.")],
    require_approval: RequireApproval = False,
) -> object:
    """Make a link that gives a joined device rights on a channel. It is a secret."""
    terms = links.channel_terms(channel, rights, "--rights")
    control = state.control(invocation)
    return offer.create(control, mesh=False, channel=terms, needs_approval=require_approval)


def join(
    invocation: Invocation, state: StateOptions, source: TokenArgument, yes: Yes = False
) -> object:
    """Redeem a channel link through this device's running node."""
    return links.redeem(state.control(invocation), "channel", source, yes)


def leave(
    invocation: Invocation,
    state: StateOptions,
    channel: Annotated[
        str | None, argument("CHANNEL", "The channel, if this device is on several.")
    ] = None,
) -> object:
    """Stop publishing and subscribing on a channel, for good. This revokes nothing."""
    from netmesh.authority.channel import ChannelCredential, ChannelRights, parse_channel

    name, control = None if channel is None else parse_channel(channel), state.control(invocation)
    before, after = links.relation_store(control).leave("channel", name, int(time.time()))
    is_confirmed = links.settle(control)["confirmed"]
    report = {
        "channel": after.name,
        "left": True,
        "left_at": after.left_at,
        "newly_left": before != after,
    }
    rights = ChannelCredential.decode(before.credential).leaf.rights if before != after else 0
    if rights & ChannelRights.SUBSCRIBE:
        report["unsubscribed"] = is_confirmed
    if rights & ChannelRights.PUBLISH:
        stop = "confirmed" if is_confirmed else "unconfirmed"
        report |= {"publish_removed": True, "publish_stop": stop}
    return report
