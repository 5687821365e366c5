"""A node: one identity on one UDP socket, serving and calling."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Self

from netmesh.authority.membership import Membership
from netmesh.base.address import HostPort
from netmesh.crypto.identity import Identity
from netmesh.protocol.handshake import Credentials
from netmesh.rpc.access import Access
from netmesh.rpc.gate import Gate
from netmesh.rpc.meters import Meters
from netmesh.rpc.peer import Peer
from netmesh.rpc.switchboard import Switchboard
from netmesh.services import directory
from netmesh.transport.contact import Contact
from netmesh.transport.network import Network
from netmesh.transport.udp import UdpNetwork


@dataclass(frozen=True)
class Stats:
    connections: int
    handshakes: int
    """Completed since the start, rekeying included."""
    drops: dict[str, int]
    """Datagrams thrown away, by reason."""
    refusals: dict[int, int]
    """Calls that the gate turned away, by status."""


class Mesh:
    """Use as `async with Mesh(psk=...) as mesh`.

    `bind` is `HOST:PORT`; without it the node takes any port on every interface.
    `identity` defaults to a new one. `network` puts the node on a simulated host.
    `metrics_addr` is a `HOST:PORT` at which to serve /metrics, /healthz and /readyz.
    """

    def __init__(
        self,
        *,
        psk: bytes,
        bind: str | None = None,
        identity: Identity | None = None,
        network: Network | None = None,
        metrics_addr: str | None = None,
    ) -> None:
        self.identity = identity or Identity.generate()
        self.gate = Gate(self.identity.entity_id)
        self.serve = self.gate.serve
        self.serve_stream = self.gate.serve_stream
        self.withdraw = self.gate.withdraw
        self._membership = Membership.from_psk(psk, self.identity.entity_id)
        self._bind = None if bind is None else HostPort.parse(bind, "the bind address")
        self._network = network or UdpNetwork()
        self.metrics_address = (
            HostPort.parse(metrics_addr, "the metrics address") if metrics_addr else None
        )
        """Once the node is open, this has the port that was bound."""
        self.unready: str | None = None
        """While this gives a reason, /readyz fails with it."""
        self._switchboard: Switchboard | None = None
        directory.Directory(self.gate)

    async def __aenter__(self) -> Self:
        if self._switchboard is not None:
            raise RuntimeError("a Mesh can be opened only once")
        member = self._membership
        credentials = Credentials(
            self.identity, member.transport_key, member.certificate, member.check
        )
        meters = Meters() if self.metrics_address else None
        async with AsyncExitStack() as cleanup:
            board = Switchboard(self._network, self._bind, credentials, self.gate, meters)
            self._switchboard = board
            cleanup.push_async_callback(board.close)
            if self.metrics_address and meters:
                from netmesh.node.metrics import node_metrics
                from netmesh.node.monitor import Monitor

                monitor = Monitor(
                    partial(node_metrics, board, meters), lambda: self.unready or self.gate.unready
                )
                serving = monitor.serving(self.metrics_address)
                self.metrics_address = await cleanup.enter_async_context(serving)
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._switchboard is not None and not self._switchboard.is_closed:
            await self._cleanup.aclose()

    @property
    def contact(self) -> Contact:
        """What a caller needs besides the PSK. Replace a wildcard host before sending it away."""
        address = self._running.driver.socket.local
        return Contact(address, self.identity.node_id, self.identity.noise_key)

    @property
    def stats(self) -> Stats:
        endpoint = self._running.driver.endpoint
        drops = {str(reason): count for reason, count in endpoint.drops.items()}
        return Stats(
            len(endpoint.connections), endpoint.handshakes, drops, dict(self.gate.refusals)
        )

    async def connect(self, contact: Contact | str) -> Peer:
        """Make a handshake with a node, or raise ConnectError saying what to check."""
        peer = Peer(self._running, Contact.parse(contact) if isinstance(contact, str) else contact)
        await peer.connect()
        return peer

    async def announce(self, peer: Peer, access: Access = Access.OWNER) -> None:
        """List this node at `peer`, for the callers that `access` admits, until either closes."""
        listed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running.start(directory.stay_listed(peer, self.identity, access, listed))
        await listed

    def providers(self, peer: Peer) -> AsyncIterator[list[Peer]]:
        """Yield `peer` and the nodes listed at it that admit us, now and at each change."""
        return directory.watch(peer, partial(Peer, self._running))

    @property
    def _running(self) -> Switchboard:
        if self._switchboard is None or self._switchboard.is_closed:
            raise RuntimeError("the Mesh is not open; use it inside `async with`")
        return self._switchboard
