"""One page's view of the mesh: the tools that its credential names, and connections of its own."""

from netmesh.anchor.gateway import Gateway
from netmesh.anchor.refusals import Refusal
from netmesh.authority.browser import BrowserRights
from netmesh.authority.guest import Guest
from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import UsageError
from netmesh.contracts.tool import MCP_BRIDGE, NATIVE
from netmesh.rpc.peer import Peer
from netmesh.services.catalog_index import Capability
from netmesh.services.catalog_view import UnknownCapability
from netmesh.services.tool_lookup import patiently


class Visitor:
    def __init__(self, gateway: Gateway, key: bytes, rights: BrowserRights) -> None:
        self.gateway, self.rights = gateway, rights
        self._view = gateway.view
        self._vouch = gateway.mesh.verifier.vouching(Guest(key, key[:8].hex()))
        self._by_node = BrowserRights(tuple(filter(_ignores_names, rights.capabilities)))
        self._peers: dict[Peer, Peer] = {}
        self._found: dict[str, Capability] = {}
        self._generation = -1
        self._has_left = False

    def peer_like(self, shared: Peer) -> Peer:
        """A connection to the same node, on which every call is this browser's."""
        if self._has_left:
            raise Refusal("cancelled", "the page has gone")
        if (own := self._peers.get(shared)) is None:
            for gone in [each for each in self._peers if each.is_closed]:
                self._peers.pop(gone).retire()
            own = Peer(self.gateway.mesh.switchboard, shared.contact, self._vouch)
            self._peers[shared] = own
        elif own.contact is not shared.contact:
            own.redirect(shared.contact)
        return own

    def close(self) -> None:
        self._has_left = True
        for peer in self._peers.values():
            peer.close()

    async def search(self, query: str) -> list[Capability]:
        await self._view.gather()
        return list(filter(self._permits, self._view.ranked(query).page))

    async def find(self, name: str) -> Capability:
        """A refusal is the same whether or not a tool that the credential lacks exists."""
        if self._generation == self._view.generation and (found := self._found.get(name)):
            return found
        server, _, tool = name.partition("/")
        if tool and (found := self._match(name)):
            return found
        is_named = self.rights.may_call(ToolKey(b"", server, tool))
        try:
            if tool and not is_named:
                return await self._look(name)
            return await patiently(self._look, name, self._view.changed)
        except UnknownCapability:
            if (is_named or not tool) and self.gateway.is_incomplete:
                raise Refusal("unreachable", f"{name} was not found, and a node is down") from None
            if is_named:
                message = f"no provider offers {name} to this anchor's browsers"
                raise Refusal("not_found", message) from None
            raise Refusal("denied", f"the credential names no such tool as {name}") from None

    async def _look(self, name: str) -> Capability:
        await self._view.gather()
        if found := self._match(name):
            return found
        raise UnknownCapability(name)

    def _match(self, name: str) -> Capability | None:
        matches = [
            each
            for each in self._view.capabilities()
            if name.endswith(each.key.tool_id)
            and self._means(name, each.key)
            and self._permits(each)
        ]
        if len(matches) > 1:
            listed = ", ".join(sorted(each.key.cap_id for each in matches))
            raise UsageError(f"several tools are called {name}; use one of {listed}")
        if self._generation != self._view.generation:
            self._generation, self._found = self._view.generation, {}
        return self._found.setdefault(name, matches[0]) if matches else None

    def _means(self, name: str, key: ToolKey) -> bool:
        if name == key.path:
            return self.gateway.owns_its_name(key)
        return name in (key.tool_id, key.short_id, key.cap_id)

    def _permits(self, capability: Capability) -> bool:
        key = capability.key
        return (
            capability.tool.compat_tier in (MCP_BRIDGE, NATIVE)
            and not capability.tool.governed  # A browser can get no permit of its own.
            and self.rights.may_call(key)
            and (self._by_node.may_call(key) or self.gateway.owns_its_name(key))
        )


def _ignores_names(pattern: str) -> bool:
    return pattern == "*" or pattern.partition("/")[0].isdigit()
