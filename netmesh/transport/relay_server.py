"""Runs a relay on a UDP socket and on the TCP port of the same number."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Collection
from math import inf
from typing import NamedTuple

from netmesh.authority.passes import Role, check_proof
from netmesh.base.address import HostPort
from netmesh.base.background import background
from netmesh.base.errors import ConnectError, CredentialError, explain
from netmesh.protocol.path import Address
from netmesh.protocol.registry import Quotas, Ticket
from netmesh.protocol.relay import Relay
from netmesh.transport.network import Network, Socket
from netmesh.transport.pipes import Pipe
from netmesh.wire.relay import Refusal, relay_id

_SWEEP_INTERVAL = 10.0
_MAX_STRANGERS = 1024
"""TCP clients that have yet to register. The oldest gives way."""


class _Piped(NamedTuple):
    host: str
    port: int
    pipe: Pipe


class RelayServer:
    """Feed `receive` from the socket, which a node may be using too."""

    def __init__(
        self, network: Network, socket: Socket, issuers: Collection[bytes], quotas: Quotas
    ) -> None:
        """With no `issuers`, any mesh is served."""
        self.relay = Relay(self._transmit, self._verify, self._describe, quotas)
        self.socket = socket
        self.tunnels: Counter[str] = Counter()
        """TCP connections `opened`, and the `bytes` received on them."""
        self._network = network
        self._clock = network.clock
        self._issuers = frozenset(issuers)
        self._pipes: dict[Pipe, _Piped] = {}
        self._strangers: dict[Pipe, None] = {}

    @property
    def open_tunnels(self) -> int:
        return len(self._pipes)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Listen on TCP, or raise OSError."""
        stop_listening = await self._network.listen(self.socket.local, self)
        try:
            async with background(self._sweep()):
                yield
        finally:
            stop_listening()
            for pipe in list(self._pipes):
                pipe.close()
            await asyncio.sleep(0)

    def receive(self, train: bytes, size: int, address: Address) -> None:
        self.relay.receive(train, size, address, self._clock())

    def opened(self, pipe: Pipe) -> None:
        self._pipes[pipe] = _Piped(*pipe.remote, pipe)
        self._strangers[pipe] = None
        self.tunnels["opened"] += 1
        if len(self._strangers) > _MAX_STRANGERS:
            oldest = next(iter(self._strangers))
            del self._strangers[oldest]
            oldest.close()

    def received(self, train: bytes, size: int, pipe: Pipe) -> None:
        address = self._pipes[pipe]
        self.tunnels["bytes"] += len(train)
        self.relay.receive(train, size, address, self._clock())
        if pipe in self._strangers and address in self.relay.registry.by_address:
            del self._strangers[pipe]

    def lost(self, pipe: Pipe) -> None:
        self._strangers.pop(pipe, None)
        registry = self.relay.registry
        registry.remove(registry.by_address.get(self._pipes.pop(pipe)))

    async def _sweep(self) -> None:
        registry = self.relay.registry
        idle: set[Pipe] = set()
        while True:
            await asyncio.sleep(_SWEEP_INTERVAL)
            registry.sweep(self._clock())
            was_idle = idle
            idle = {pipe for pipe, at in self._pipes.items() if at not in registry.by_address}
            for pipe in idle & was_idle:
                pipe.close()

    def _transmit(self, train: bytes | bytearray, size: int, address: Address) -> None:
        if type(address) is _Piped:
            address.pipe.send(train, size)
        else:
            self.socket.send(train, size, address)

    def _describe(self, address: Address) -> str:
        return "tcp" if type(address) is _Piped else str(self.socket.describe(address))

    def _verify(self, signed: bytes, cookie: bytes) -> Ticket | Refusal:
        try:
            issuer, held, proof = check_proof(signed, cookie)
        except CredentialError:
            return Refusal.BAD_PROOF
        if self._issuers and issuer not in self._issuers:
            return Refusal.WRONG_MESH
        life = held.not_after - self._network.wall_clock() if held.not_after else inf
        if life <= 0:
            return Refusal.EXPIRED
        names = (relay_id(held.holder, name) for name in (proof.incarnation, proof.endpoint))
        run, alias = names
        is_guest, is_operator = held.role == Role.GUEST, held.role == Role.OPERATOR
        return Ticket(issuer, held.holder, run, alias, is_guest, is_operator, life)


@contextlib.asynccontextmanager
async def serve_relay(
    network: Network, bind: HostPort, issuers: Collection[bytes], quotas: Quotas
) -> AsyncIterator[RelayServer]:
    """A relay on a socket of its own, or ConnectError."""

    def receive(train: bytes, size: int, address: Address) -> None:
        server.receive(train, size, address)

    async with contextlib.AsyncExitStack() as cleanup:
        try:
            socket = network.open(
                bind._replace(port=bind.port or network.free_port(bind.host)), receive
            )
            cleanup.callback(socket.close)
            server = RelayServer(network, socket, issuers, quotas)
            await cleanup.enter_async_context(server.serving())
        except OSError as error:
            raise ConnectError(f"cannot bind {bind}: {explain(error)}") from None
        yield server
