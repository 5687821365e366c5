"""What devices and operators share: a state directory, relays, and the operator as directory."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack

from netmesh.authority.invitation import Grant
from netmesh.authority.membership import Membership, Removals
from netmesh.base import files
from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError, CredentialError, NetMeshError, explain
from netmesh.contracts.announcement import parse_service_name
from netmesh.crypto.identity import Identity
from netmesh.node.mesh import Mesh
from netmesh.node.relays import Relays, operator_contact
from netmesh.rpc.peer import Peer
from netmesh.services.listing import Listing
from netmesh.store.state_dir import (
    SavedPort,
    SavedProviders,
    SavedRemovals,
    Slot,
    Standing,
    StateDir,
)
from netmesh.transport.contact import Contact
from netmesh.transport.network import Network
from netmesh.transport.pipes import PipeUser

log = logging.getLogger(__name__)

_SAVE_PAUSE_PER_ENTRY = 0.002
"""A short list is saved as it changes. A long one costs more to write, so changes gather."""


class ManagedMesh(Mesh):
    standing: Standing
    grant: Grant

    def __init__(
        self,
        state: StateDir,
        identity: Identity,
        membership: Membership,
        *,
        endpoint: str | None,
        bind: str | None,
        public_addr: HostPort | None,
        relays: Sequence[HostPort],
        network: Network | None,
        metrics_addr: str | None,
    ) -> None:
        super().__init__(
            psk=membership, bind=bind, identity=identity, network=network, metrics_addr=metrics_addr
        )
        self.state = state
        self._label = endpoint and parse_service_name(endpoint)
        self._slot: Slot | None = None
        self._saved_port: SavedPort | None = None
        self._public_addr = public_addr
        self._further_relays = relays
        self._saved_revision = 0

    @property
    def direct_provider(self) -> None:
        """The operator lists its own tools like any other's."""

    def _choose_bind(self, cleanup: AsyncExitStack) -> HostPort | None:
        if not self._label:
            return self._bind
        self.state.make()
        self._slot = cleanup.enter_context(self.state.slot(self._label))
        self.attachment.endpoint = self._slot.endpoint
        self._saved_port = self._slot.port.read()
        bind = self._bind or HostPort(self.network.any_host, 0)
        try:
            return bind._replace(port=bind.port or self._choose_port(bind.host))
        except OSError as error:
            raise ConnectError(f"cannot bind {bind}: {explain(error)}") from None

    def _choose_port(self, host: str) -> int:
        return self.network.free_port(host, self._saved_port.port if self._saved_port else 0)

    def _begin(
        self, standing: Standing, cleanup: AsyncExitStack, own_relay: PipeUser | None = None
    ) -> None:
        board, attachment = self.switchboard, self.attachment
        port = SavedPort(board.driver.socket.local.port)
        if self._slot and port != self._saved_port:
            self._slot.port.write(port)
        if self._public_addr and self._public_addr.ip:
            board.driver.router.advertised.append(self._public_addr)
        if removals := self.state.removals.read():
            with contextlib.suppress(CredentialError):  # from another mesh, or an earlier PSK
                self.admission.learn(removals.signed)
        self.verifier.use(self.state.authority)
        self._relays = Relays(
            board, self.identity, attachment.incarnation, attachment.endpoint, own_relay
        )
        self.standing = standing
        discovery = self.attach(Peer(board, operator_contact(standing.door)), self.state.names)
        self._adopt(standing)
        with contextlib.suppress(NetMeshError, OSError):  # It is only a cache.
            saved = self.state.providers.read()
            if saved and saved.issuer == self.grant.issuer:
                discovery.listing.add(saved.entries)
                discovery.listing.forget(self.admission.removals.members)
        self._saved_revision = discovery.listing.revision
        board.start(self._keep_providers(discovery.listing))
        cleanup.callback(self._save_providers, discovery.listing)

    def _adopt(self, standing: Standing) -> None:
        """Run with this grant from now on."""
        assert standing.grant
        self.standing, self.grant = standing, standing.grant
        member, driver = self.grant.membership, self.switchboard.driver
        self._credentials.replace(member.transport_key, member.certificate)
        if self.admission.renew(member):
            driver.endpoint.expel(lambda _: True, "the mesh's PSK has changed", driver.clock())
            self.require_discovery().directory.abandon_dial()
        self._relays.use(standing.door, self.grant.relay_pass, self._further_relays)
        self.require_discovery().directory.redirect(operator_contact(standing.door))

    def _is_on_loopback(self, directory: Contact) -> bool:
        standing = self.standing
        assert standing.grant
        door = standing.grant.door if standing.state == "operator" else standing.door
        return any(HostPort.parse(each).is_loopback for each in (*door.addresses, *door.relays))

    def _end(self, error: NetMeshError) -> None:
        super()._end(error)
        self._relays.leave()

    def _keep_removals(self, signed: bytes) -> None:
        super()._keep_removals(signed)
        with self._saving("the list of removed members"), files.lock(self.state.removals.path):
            saved = self.state.removals.read()
            (root, new), old = Removals.peek(signed), saved and Removals.peek(saved.signed)
            if not old or old[0] != root or old[1].serial < new.serial:
                self.state.removals.write(SavedRemovals(signed))

    async def _keep_providers(self, listing: Listing) -> None:
        """So that a later process finds its providers while the operator is down."""
        while True:
            changed = listing.changes.next
            self._save_providers(listing)
            await asyncio.sleep(_SAVE_PAUSE_PER_ENTRY * len(listing.entries))
            await changed.wait()

    def _save_providers(self, listing: Listing) -> None:
        if listing.revision != self._saved_revision and not self.ended:
            self._saved_revision = listing.revision
            with self._saving("the list of providers"):
                entries = list(listing.entries.values())
                self.state.providers.write(SavedProviders(self.grant.issuer, entries))

    @contextlib.contextmanager
    def _saving(self, what: str) -> Iterator[None]:
        """A full disk must not stop a node from acting on what it has learnt."""
        try:
            yield
        except (OSError, NetMeshError) as error:
            log.warning("%s is in force but could not be saved: %s", what, error)
