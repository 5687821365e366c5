"""Runs an endpoint on the event loop: one socket, one timer, and one flush for each loop turn."""

import asyncio
from collections.abc import Callable
from math import inf

from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError, explain
from netmesh.protocol.connection import Application, Connection
from netmesh.protocol.endpoint import Endpoint
from netmesh.protocol.handshake import Credentials
from netmesh.protocol.path import Address
from netmesh.transport.alarm import Alarm
from netmesh.transport.network import Network
from netmesh.transport.router import Router

_TRAINS_PER_FLUSH = 8


class Driver:
    def __init__(
        self,
        network: Network,
        bind: HostPort | None,
        credentials: Credentials,
        accept: Callable[[Connection], Application],
    ) -> None:
        self.network = network
        self.clock = network.clock
        self.loop = asyncio.get_running_loop()
        try:
            self.router = router = Router(network, bind, self._receive)
        except OSError as error:
            raise ConnectError(f"cannot bind {bind or 'a UDP port'}: {explain(error)}") from None
        self.socket = router.socket
        self.endpoint = Endpoint(credentials, self, router.send, router, accept)
        self._alarm = Alarm(self.loop, self.clock, self._expire)
        self._flush_coming = self._is_receiving = False
        self._unflushed = 0
        """Trains received since the last flush."""

    def flush(self) -> None:
        self._unflushed = 0
        endpoint = self.endpoint
        endpoint.flush(self.clock())
        if endpoint.timers.deadline < self._alarm.set_for:
            self._alarm.ring_by(endpoint.timers.deadline)

    def close(self, reason: str) -> None:
        for connection in list(self.endpoint.connections.values()):
            connection.close(reason, self.clock())
        self.endpoint.timers.take_due(inf)
        self._alarm.cancel()
        for link in self.router.relays.values():
            link.close()
        self.socket.close()

    def request_flush(self) -> None:
        if self._is_receiving:
            self._unflushed = _TRAINS_PER_FLUSH
        elif not self._flush_coming:
            self._flush_coming = True
            self.loop.call_soon(self._flush_as_asked)

    def _flush_as_asked(self) -> None:
        self._flush_coming = False
        self.flush()

    def _receive(self, train: bytes, size: int, address: Address) -> None:
        """An answer goes at once. A bare acknowledgement waits for the rest of the loop's turn."""
        self._is_receiving = True
        try:
            self.endpoint.receive(train, size, address, self.clock())
        finally:
            self._is_receiving = False
            self._unflushed += 1
            if self._unflushed >= _TRAINS_PER_FLUSH:
                self.flush()
            else:
                self.request_flush()

    def _expire(self) -> None:
        try:
            self.endpoint.expire(self.clock())
        finally:
            self.flush()
