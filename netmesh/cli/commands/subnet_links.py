"""`net-mesh subnet invite`, `join`, `activate` and `leave`."""

import time
from typing import Annotated

from netmesh.cli import links
from netmesh.cli.invocation import Invocation
from netmesh.cli.links import OfferOptions, RequireApproval, Yes
from netmesh.cli.options import argument, flag, option
from netmesh.cli.service_options import StateOptions
from netmesh.cli.tokens import TokenArgument

Scope = Annotated[str, argument("SCOPE", "`global`, or up to four dotted numbers: 3.7.")]


def invite(
    invocation: Invocation,
    state: StateOptions,
    offer: OfferOptions,
    scope: Scope,
    rights: Annotated[
        str, option("--rights", "RIGHTS", "Any of attach, route and export, joined by commas.")
    ] = "attach",
    require_approval: RequireApproval = False,
) -> object:
    """Make a link that attaches a joined device to a subnet. It is a secret."""
    terms = links.subnet_terms(scope, rights, "--rights")
    control = state.control(invocation)
    return offer.create(control, mesh=False, subnet=terms, needs_approval=require_approval)


def join(
    invocation: Invocation,
    state: StateOptions,
    source: TokenArgument,
    yes: Yes = False,
    switch: Annotated[
        bool, flag("--switch", "Put the active subnet on standby, in favour of this one.")
    ] = False,
) -> object:
    """Redeem a subnet link through this device's running node, which then keeps it renewed."""
    return links.redeem(state.control(invocation), "subnet", source, yes, switch)


def activate(invocation: Invocation, state: StateOptions, scope: Scope) -> object:
    """Make a stored subnet the active one. The one that was active goes on standby."""
    from netmesh.authority.subnet import format_scope, parse_scope
    from netmesh.node.offers import describe_switch, find_row

    name, control = format_scope(parse_scope(scope)), state.control(invocation)
    _, previous = links.relation_store(control).activate(name)
    seen = links.settle(control)
    return {
        "scope": name,
        "active": True,
        "admitted": find_row(seen, "scope", name).get("admitted", False),
        "changed": previous is None or previous.name != name,
        **describe_switch(name, previous, seen["confirmed"]),
    }


def leave(invocation: Invocation, state: StateOptions, scope: Scope) -> object:
    """Stop showing and renewing a subnet's credential, for good. This revokes nothing."""
    from netmesh.authority.subnet import format_scope, parse_scope

    name, control = format_scope(parse_scope(scope)), state.control(invocation)
    before, after = links.relation_store(control).leave("subnet", name, int(time.time()))
    seen, was_active = links.settle(control), before.state == "active"
    withdrawal = "confirmed" if seen["confirmed"] else "unconfirmed"
    return {
        "scope": name,
        "left": True,
        "left_at": after.left_at,
        "newly_left": before != after,
        "relation": "standalone" if before.standalone else "join",
        "was_active": was_active,
        "withdrawal": withdrawal if was_active else "not_active",
        "withdrawal_detail": seen["detail"] if was_active else None,
        "dropped": True if was_active and seen["confirmed"] else None,
        "credentials": "kept as a record, and never shown or renewed again",
        "credential_validity": "unchanged; `net-mesh subnet remove` revokes it",
    }
