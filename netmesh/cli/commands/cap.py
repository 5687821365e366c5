"""`net-mesh cap show`, `query`, `nodes` and `forget`: who announces which service names."""

from typing import Annotated

from netmesh.base import ids
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import argument, option
from netmesh.cli.reads import ReadOptions, read
from netmesh.cli.service_options import StateOptions
from netmesh.node.control import NodeControl


def show(
    invocation: Invocation,
    source: ReadOptions,
    peer: Annotated[
        str | None, option("--peer", "ID", "The node to show. Default: the one that is read.")
    ] = None,
) -> object:
    """Print the service names that one node announces."""
    wanted = None if peer is None else ids.parse_id(peer, "--peer")

    def shown(own: int, announced: dict[int, list[str]]) -> object:
        node = own if wanted is None else wanted
        return {"node": node, "capabilities": announced.get(node, [])}

    def running(control: NodeControl) -> object:
        view = control.ask("capabilities")
        return shown(view["node"], {row["node"]: row["capabilities"] for row in view["nodes"]})

    return read(invocation, source, running, lambda node: shown(node, {}))


def query(
    invocation: Invocation,
    source: ReadOptions,
    tags: Annotated[list[str], option("--tag", "TAG...", "A service name. All must match.")],
) -> object:
    """List the nodes that announce all of these service names."""
    wanted = {tag.strip().lower() for tag in tags}

    def running(control: NodeControl) -> object:
        rows = control.ask("capabilities")["nodes"]
        matched = [row["node"] for row in rows if wanted <= set(row["capabilities"])]
        return {"required": tags, "matched_nodes": matched}

    return read(invocation, source, running, lambda _: {"required": tags, "matched_nodes": []})


def nodes(invocation: Invocation, source: ReadOptions) -> object:
    """List the nodes that announce something to this one, with their service names."""
    return read(invocation, source, lambda node: node.ask("capabilities")["nodes"], lambda _: [])


def forget(
    invocation: Invocation,
    state: StateOptions,
    name: Annotated[str, argument("NAME", "A service name.")],
) -> object:
    """Release a service name from its provider, so that its next use binds it anew."""
    from netmesh.contracts.announcement import parse_service_name
    from netmesh.store.state_dir import StateDir

    name, directory = parse_service_name(name), StateDir(state.directory(invocation))
    directory.member()
    provider = directory.names.forget(name)
    return {
        "name": name,
        "forgotten": provider is not None,
        "provider": provider and provider.hex(),
    }
