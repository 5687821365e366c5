"""The ids of one node's tools, over all its endpoints and servers.

`NODE/SERVER/TOOL` always means one tool. `NODE/TOOL` means it as long as nothing else on the node
could be meant, and so may mean another server's tool tomorrow.
"""

from collections.abc import Iterable
from typing import NamedTuple

from netmesh.base.cap_id import ToolKey
from netmesh.contracts.names import tool_id
from netmesh.contracts.tool import Tool
from netmesh.rpc.peer import Peer
from netmesh.services.catalog_feed import Feed


class Capability(NamedTuple):
    cap_id: str
    key: ToolKey
    tool: Tool
    peer: Peer
    member: str | None
    """The name that its provider joined under. None unless a directory lists the provider."""


class NodeIndex:
    def __init__(self, feeds: Iterable[Feed], *, short_ids: bool = False) -> None:
        """Among endpoints with the same server, the one that answered last wins.

        With `short_ids`, a tool is shown as `NODE/TOOL` where that means it alone.
        """
        # The key comes from the authenticated peer, so nobody can list a tool as another's.
        found = {
            ToolKey(feed.entity_id, tool.server, tool.tool_id): (tool, feed)
            for feed in sorted(feeds, key=lambda feed: (not feed.failure, feed.answered_at))
            for tool in feed.tools
        }
        self._meanings: dict[str, list[ToolKey]] = {}
        for key in found:
            self._meanings.setdefault(key.path, []).append(key)
        qualified = set(self._meanings)
        for key in found:
            if key.tool_id not in qualified:
                self._meanings.setdefault(key.tool_id, []).append(key)
        self.capabilities: dict[ToolKey, Capability] = {}
        for key, (tool, feed) in found.items():
            is_short = short_ids and self._meanings[key.tool_id] == [key]
            cap_id = f"{feed.node_id}/{key.tool_id if is_short else key.path}"
            self.capabilities[key] = Capability(cap_id, key, tool, feed.peer, feed.member)

    def by_id(self, text: str) -> list[Capability]:
        """What `TOOL` or `SERVER/TOOL` may mean. The server's own name for a tool will do."""
        server, _, tool = text.partition("/")
        for spelling in (text, tool_id(text), f"{server}/{tool_id(tool)}"):
            if keys := self._meanings.get(spelling):
                return [self.capabilities[key] for key in keys]
        return []

    def by_server(self, entity_id: bytes, server: str, tool: str) -> list[Capability]:
        found = self.capabilities.get(ToolKey(entity_id, server, tool_id(tool)))
        found = self.capabilities.get(ToolKey(entity_id, server, tool), found)
        return [found] if found else []
