"""The part of a node that serves and calls typed tools. It loads pydantic, so it is made late."""

from functools import cached_property
from typing import TYPE_CHECKING

from netmesh.base.threads import Workers
from netmesh.rpc.peer import Peer
from netmesh.services.catalog_view import CatalogView
from netmesh.services.native import NativeTools
from netmesh.services.org_client import OrgClient
from netmesh.services.tool_calls import Tools
from netmesh.services.tool_lookup import MeshLookup, PeerLookup
from netmesh.store.org_files import OrgCredentials
from netmesh.transport.contact import Contact

if TYPE_CHECKING:
    from netmesh.node.mesh import Mesh


class ToolDesk:
    def __init__(self, mesh: "Mesh", workers: Workers) -> None:
        self._mesh = mesh
        self._workers = workers
        self._of_peers: dict[Peer, Tools] = {}
        self._of_orgs: dict[OrgCredentials, OrgClient] = {}

    @cached_property
    def served(self) -> NativeTools:
        return NativeTools(self._mesh.catalog, self._mesh.attachment, self._workers)

    @cached_property
    def listed(self) -> Tools:
        discovery = self._mesh.require_discovery()
        view = CatalogView(discovery, self._mesh.direct_provider)
        self._mesh.switchboard.start(view.follow())
        lookup = MeshLookup(view, discovery.bindings)
        return Tools(lookup.known.get, lookup.find, self._mesh.petition)

    def of(self, peer: Peer) -> Tools:
        if peer not in self._of_peers:
            lookup = PeerLookup(peer)
            self._of_peers[peer] = Tools(lookup.known.get, lookup.find, self._mesh.petition)
            following = self._mesh.switchboard.start(lookup.feed.run())
            following.add_done_callback(lambda _: self._of_peers.pop(peer))
        return self._of_peers[peer]

    def acting_with(self, credentials: OrgCredentials) -> OrgClient:
        mesh = self._mesh

        def directory() -> tuple[Contact, bool]:
            return mesh.require_discovery().directory.contact, mesh.direct_provider is not None

        if credentials not in self._of_orgs:
            self._of_orgs[credentials] = OrgClient(
                mesh.switchboard, mesh.verifier, mesh.attachment, credentials, directory
            )
        return self._of_orgs[credentials]
