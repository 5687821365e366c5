"""What `cap show`, `query` and `nodes` read: what each node offers to this one."""

from collections import defaultdict

from netmesh.base.errors import SdkError
from netmesh.node import status
from netmesh.node.mesh import Mesh
from netmesh.node.status import Report


async def capability_table(mesh: Mesh, tools: bool, about: int | None) -> Report:
    """Service names. With `tools`, also each tool as `SERVER/TOOL` and the tools' tags.

    `about` is a node that must be known.
    """
    rows, unread = await status.capabilities(mesh), []
    known = {mesh.identity.node_id, *(row["node"] for row in rows)}
    if about not in {None, *known, *(link.caller.node_id for link in mesh.switchboard.members)}:
        raise SdkError(f"the node {about} is not connected or listed; see `net-mesh peer ls`")
    if tools:
        from netmesh.services.catalog_view import watch_catalogs

        async with watch_catalogs(mesh.require_discovery(), None) as view:
            offered: defaultdict[str, set[str]] = defaultdict(set)
            for each in await view.search(""):
                named = f"{each.tool.server}/{each.tool.tool_id}"
                offered[each.key.entity_id.hex()].update([named, *each.tool.tags])
            unread = [f"{node}: {problem}" for node, problem in view.problems().items()]
        for row in rows:
            row["capabilities"] = sorted({*row["capabilities"], *offered[row["entity_id"]]})
    return {"node": mesh.identity.node_id, "nodes": rows, "unread": unread}
