"""A node: one identity on one UDP socket, serving and calling."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from netmesh.authority.membership import Admission, Membership
from netmesh.base.address import HostPort
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.base.threads import Workers
from netmesh.contracts.announcement import parse_service_name
from netmesh.crypto.identity import Identity
from netmesh.protocol.handshake import Credentials
from netmesh.rpc.access import Access
from netmesh.rpc.gate import Gate
from netmesh.rpc.meters import Meters
from netmesh.rpc.peer import Peer
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.attachment import Attachment
from netmesh.services.attestor import Attestor
from netmesh.services.directory import Directory
from netmesh.services.discovery import Discovery
from netmesh.services.names import Bindings
from netmesh.services.removals import RemovalGossip
from netmesh.services.roster import Provider
from netmesh.services.verifier import Verifier
from netmesh.services.vitals import VitalsService
from netmesh.transport.contact import Contact
from netmesh.transport.network import Network
from netmesh.transport.udp import UdpNetwork

if TYPE_CHECKING:
    from prometheus_client.metrics_core import Metric


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stats:
    connections: int
    handshakes: int
    """Completed since the start, rekeying included."""
    drops: dict[str, int]
    """Datagrams thrown away, by reason."""
    refusals: dict[int, int]
    """Calls that the gate turned away, by status."""


class Node:
    """Programs use `Mesh`, which adds tools, credentials and channels to this."""

    def __init__(
        self,
        *,
        psk: bytes | Membership,
        bind: str | None = None,
        identity: Identity | None = None,
        network: Network | None = None,
        metrics_addr: str | None = None,
    ) -> None:
        self.identity = identity or Identity.generate()
        self.network = network or UdpNetwork()
        self.gate = Gate(self.identity.entity_id)
        self.serve = self.gate.serve
        self.serve_stream = self.gate.serve_stream
        self.withdraw = self.gate.withdraw
        if not isinstance(psk, Membership):
            psk = Membership.from_psk(psk, self.identity.entity_id)
        self.admission = Admission(psk, self.network.wall_clock)
        self.directory = Directory(self.gate)
        self.attachment = Attachment(self.identity)
        self.discovery: Discovery | None = None
        """Set once the node has a directory."""
        self.workers = Workers()
        """The threads of blocking handlers."""
        self.metrics_address = (
            HostPort.parse(metrics_addr, "the metrics address") if metrics_addr else None
        )
        """Once the node is open, this has the port that was bound."""
        self.metric_sources: list[Callable[[], Iterable[Metric]]] = []
        self.unready: str | None = None
        """While this gives a reason, /readyz fails with it."""
        self.gate.is_starting = lambda: self.unready == "starting"
        self.ended: NetMeshError | None = None
        """Why this node is out of the mesh for good, as after its removal."""
        self._has_ended = asyncio.Event()
        self._bind = None if bind is None else HostPort.parse(bind, "the bind address")
        self._switchboard: Switchboard | None = None
        self._vital: list[asyncio.Task[None]] = []
        self._chains: list[bytes] = []
        self._is_open = False

    async def __aenter__(self) -> Self:
        if self._switchboard is not None:
            raise RuntimeError("a Mesh can be opened only once")
        member = self.admission.membership
        self._credentials = credentials = Credentials(
            self.identity, member.transport_key, member.certificate, self.admission.check
        )
        meters = Meters() if self.metrics_address else None
        async with AsyncExitStack() as cleanup:
            cleanup.callback(self.workers.shutdown, wait=False, cancel_futures=True)
            bind = self._choose_bind(cleanup)
            # Entered here so that it ends last: peers hear the goodbye through what it holds.
            services = await cleanup.enter_async_context(AsyncExitStack())
            self._switchboard = board = Switchboard(
                self.network, bind, credentials, self.gate, meters
            )
            cleanup.push_async_callback(board.close)
            self.removals = RemovalGossip(board, self.admission, self._keep_removals)
            self.verifier = Verifier(board, self.identity.entity_id, self._chains)
            self.attestor = Attestor(board, self.verifier, self.identity)
            self.vitals = VitalsService(board)
            if self.metrics_address and meters:
                await self._serve_metrics(self.metrics_address, meters, cleanup)
            await self._start(services)
            self._cleanup = cleanup.pop_all()
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._is_open:
            self._is_open = False
            try:
                await self._cleanup.aclose()
            finally:
                self._release_waiters(NetMeshError("the Mesh has closed"))

    @property
    def switchboard(self) -> Switchboard:
        if self._switchboard is None or self._switchboard.is_closed:
            raise RuntimeError("the Mesh is not open; use it inside `async with`")
        return self._switchboard

    @property
    def contact(self) -> Contact:
        """What a caller needs besides the PSK. Replace a wildcard host before sending it away."""
        address = self.switchboard.driver.socket.local
        return Contact(address, self.identity.node_id, self.identity.noise_key)

    @property
    def stats(self) -> Stats:
        endpoint = self.switchboard.driver.endpoint
        drops = {str(reason): count for reason, count in endpoint.drops.items()}
        return Stats(
            len(endpoint.connections), endpoint.handshakes, drops, dict(self.gate.refusals)
        )

    async def connect(self, contact: Contact | str) -> Peer:
        """Make a handshake with a node, or raise ConnectError saying what to check."""
        contact = Contact.parse(contact) if isinstance(contact, str) else contact
        peer = Peer(self.switchboard, contact)
        await peer.connect()
        return peer

    def attach(self, directory: Peer, bindings: Bindings | None = None) -> Discovery:
        """Announce at this peer and find providers through it. A joined node has its operator."""
        if self.discovery:
            raise UsageError("this node has a directory already")
        board = self.switchboard
        router = board.driver.router
        router.trusts_loopback |= self._is_on_loopback(directory.contact)
        self.discovery = Discovery(
            board, directory, self.attachment, {} if bindings is None else bindings
        )
        self._run_vital(self.attachment.run(directory, router, self._catch_up))
        return self.discovery

    async def announce(self, name: str, access: Access = Access.OWNER, revision: int = 0) -> None:
        """Let the callers that `access` admits find this node by `name`.

        It stays announced, through any outage of the directory, until `unannounce`.
        """
        self.require_discovery()
        self.attachment.announce(name := parse_service_name(name), access, revision, openly=True)
        try:
            await self.attachment.listed()
        except NetMeshError:
            self.attachment.withdraw(name)
            raise

    def unannounce(self, name: str) -> None:
        self.attachment.withdraw(parse_service_name(name))

    async def find(self, name: str) -> Peer:
        """The provider that announces `name` to this node. The first one found keeps the name."""
        return await self.require_discovery().find(name)

    def providers(self) -> AsyncIterator[list[Provider]]:
        """Yield the endpoints that announce something to this node, now and at each change."""
        return self.require_discovery().follow()

    async def until_ended(self) -> None:
        """Wait until this node is removed, has left or is found to be a clone; then raise that."""
        await self._has_ended.wait()
        assert self.ended
        raise self.ended

    def _choose_bind(self, cleanup: AsyncExitStack) -> HostPort | None:
        return self._bind

    async def _start(self, cleanup: AsyncExitStack) -> None:
        """What a kind of node does once its socket is open."""

    def _keep_removals(self, signed: bytes) -> None:
        if self.discovery:
            self.discovery.listing.forget(self.admission.removals.members)

    def _is_on_loopback(self, directory: Contact) -> bool:
        """A node that is its own directory reaches itself on loopback wherever its peers are."""
        own = self.contact
        is_self = (directory.node_id, directory.address.port) == (own.node_id, own.address.port)
        return not is_self and any(p.is_loopback or p.is_wildcard for p in directory.places)

    def require_discovery(self) -> Discovery:
        if self.discovery is None:
            raise UsageError("this node has no directory; call attach(peer), or use Mesh.joined")
        return self.discovery

    async def _catch_up(self, directory: Peer) -> None:
        link = await directory.link()
        await asyncio.gather(self.removals.compare(link.call), self.verifier.facts.compare(link))

    def _run_vital(self, work: Coroutine[Any, Any, None]) -> None:
        """Run background work whose NetMeshError puts this node out of the mesh."""

        async def run() -> None:
            try:
                await work
            except NetMeshError as error:
                self._end(error)

        self._vital.append(task := self.switchboard.start(run()))
        task.add_done_callback(lambda _: work.close())

    def _end(self, error: NetMeshError) -> None:
        log.info("out of the mesh: %s", error)
        self.ended = self.ended or error
        self.admission.is_open = False
        self._release_waiters(error)
        driver = self.switchboard.driver
        driver.endpoint.expel(lambda _: True, "it is no longer in the mesh", driver.clock())
        for task in self._vital:
            task.cancel()
        self._has_ended.set()

    def _release_waiters(self, error: NetMeshError) -> None:
        if self.discovery:
            self.discovery.end(error)
        self.attachment.give_up()

    async def _serve_metrics(
        self, address: HostPort, meters: Meters, cleanup: AsyncExitStack
    ) -> None:
        from netmesh.node.metrics import node_metrics
        from netmesh.node.monitor import Monitor

        def unready() -> str | None:
            if self.ended or not self._is_open:
                return "out of the mesh" if self.ended else self.unready or "starting or stopping"
            return self.unready or self.gate.unready

        self.metric_sources.append(partial(node_metrics, self.switchboard, meters))
        monitor = Monitor(lambda: [m for source in self.metric_sources for m in source()], unready)
        self.metrics_address = await cleanup.enter_async_context(monitor.serving(address))
