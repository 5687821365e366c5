"""The anchor's side of the mesh: one catalogue for all browsers, and connections for each.

The catalogue is fetched as a guest, so it shows only what providers open to this anchor's browsers.
No call leaves on a connection that has the anchor's own rights.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from netmesh.authority.guest import Guest
from netmesh.base.bounded import BoundedDict
from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.contracts.validation import ArgumentCheck
from netmesh.mcp.callbacks import Callbacks
from netmesh.mcp.jsonrpc import Fields
from netmesh.node.mesh import Mesh
from netmesh.rpc.peer import Peer
from netmesh.services import names
from netmesh.services.catalog_index import Capability
from netmesh.services.catalog_view import CatalogView, watch_catalogs
from netmesh.services.discovery import Discovery
from netmesh.services.roster import Provider
from netmesh.wire.status import NOT_OFFERED

_ANY_BROWSER = Guest(b"", "catalogue")
_CHECKS_KEPT = 1024


class _GuestDiscovery(Discovery):
    """The directory is asked as the anchor. Where it is a provider too, it is asked as a guest."""

    def __init__(self, mesh: Mesh) -> None:
        own, vouch = mesh.require_discovery(), mesh.verifier.vouching(_ANY_BROWSER)
        super().__init__(mesh.switchboard, own.directory, mesh.attachment, own.bindings, vouch)
        self.directory_as_guest = Peer(mesh.switchboard, own.directory.contact, vouch)

    @property
    def providers(self) -> list[Provider]:
        self.directory_as_guest.redirect(self.directory.contact)
        return [
            replace(each, peer=self.directory_as_guest) if each.peer is self.directory else each
            for each in super().providers
        ]


class Gateway:
    def __init__(self, mesh: Mesh, view: CatalogView, bindings: names.Bindings) -> None:
        self.mesh, self.view, self._bindings = mesh, view, bindings
        self.callbacks = Callbacks(mesh.gate)
        self._checks: BoundedDict[ToolKey, ArgumentCheck] = BoundedDict(_CHECKS_KEPT)
        self._owners: dict[str, bytes | None] = {}
        """For one turn of the loop: each look reads a file, and a search asks about every tool."""

    @property
    def is_incomplete(self) -> bool:
        """Whether a tool may be missing only because a node does not answer."""
        try:
            self.view.require_directory()
        except NetMeshError:
            return True
        problems = self.view.problems().values()
        return any(getattr(each, "status", None) not in NOT_OFFERED for each in problems)

    def owns_its_name(self, key: ToolKey) -> bool:
        """Any member can announce any server's name. The first that it is used for keeps it."""
        if key.server not in self._owners:
            if not self._owners:
                asyncio.get_running_loop().call_soon(self._owners.clear)
            if self._bindings.get(key.server) is None:
                self.view.peek(key.path)
            self._owners[key.server] = self._bindings.get(key.server)
        return self._owners[key.server] == key.entity_id

    def check_arguments(self, capability: Capability, arguments: Fields) -> None:
        check, schema = self._checks.get(capability.key), capability.tool.input_schema
        if check is None or check.schema is not schema:
            check = self._checks[capability.key] = ArgumentCheck(schema)
        if problem := check.problem(arguments):
            raise UsageError(f"the argument {problem}")


@contextlib.asynccontextmanager
async def open_gateway(mesh: Mesh) -> AsyncIterator[Gateway]:
    discovery = _GuestDiscovery(mesh)
    target = discovery.directory_as_guest if mesh.direct_provider else None
    async with watch_catalogs(discovery, target) as view:
        yield Gateway(mesh, view, discovery.bindings)
