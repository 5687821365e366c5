"""`net-mesh cap show`, `query`, `nodes` and `forget`: who offers what."""

import logging
from typing import Annotated, Any

from netmesh.base import ids
from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import NodeOptions, OperationPlan, plan_operation
from netmesh.cli.options import argument, flag, option
from netmesh.cli.service_options import StateOptions

log = logging.getLogger(__name__)

_PATIENCE = 20.0
"""Longer than the node waits for a provider's catalogue."""

WithTools = Annotated[bool, flag("--tools", "Also fetch each SERVER/TOOL, and the tools' tags.")]


def show(
    invocation: Invocation,
    options: NodeOptions,
    peer: Annotated[
        str | None, option("--peer", "ID", "The node to show. Default: the one that is read.")
    ] = None,
    tools: WithTools = False,
) -> object:
    """Print the service names that one node announces."""
    wanted = None if peer is None else ids.parse_id(peer, "--peer")
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    table = _table(plan, tools=tools, about=wanted)
    node = table["node"] if wanted is None else wanted
    offered = {row["node"]: row["capabilities"] for row in table["nodes"]}
    return {"node": node, "capabilities": offered.get(node, [])}


def query(
    invocation: Invocation,
    options: NodeOptions,
    tags: Annotated[
        list[str],
        option("--tag", "TAG...", "A service name, SERVER/TOOL or a tool's tag. All must match."),
    ],
) -> object:
    """List the nodes that offer all of these services, tools or tags."""
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    wanted, rows = {tag.strip().lower() for tag in tags}, _table(plan, tools=True)["nodes"]
    matched = [row["node"] for row in rows if wanted <= set(map(str.lower, row["capabilities"]))]
    return {"required": tags, "matched_nodes": matched}


def nodes(invocation: Invocation, options: NodeOptions, tools: WithTools = False) -> object:
    """List the nodes that announce something to this one, with their service names."""
    plan = plan_operation(invocation, options)
    return plan if options.inspect_target else _table(plan, tools=tools)["nodes"]


def forget(
    invocation: Invocation,
    state: StateOptions,
    name: Annotated[str, argument("NAME", "A service name.")],
) -> object:
    """Release a service name from its provider, so that its next use binds it anew."""
    from netmesh.contracts.announcement import parse_service_name
    from netmesh.store.state_dir import StateDir

    name, directory = parse_service_name(name), StateDir(state.directory(invocation))
    if not directory.names.path.exists():  # An anchor on a PSK has names, and is no member.
        directory.member()
    provider = directory.names.forget(name)
    return {
        "name": name,
        "forgotten": provider is not None,
        "provider": provider and provider.hex(),
    }


def _table(plan: OperationPlan, *, tools: bool, about: int | None = None) -> Any:
    if plan.is_local:
        return {"node": plan.local_id, "nodes": []}
    table = plan.ask("capabilities", _PATIENCE, tools=tools, about=about)
    for problem in table["unread"]:
        log.warning("the tools of a node are missing: %s", problem)
    return table
