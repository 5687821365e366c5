"""Trains of datagrams over a stream: on TCP where UDP is blocked, or inside one process."""

import asyncio
from typing import Protocol, cast

from netmesh.base.address import HostPort
from netmesh.base.limits import MIB
from netmesh.wire.datagram import MAX_PIECES
from netmesh.wire.relay import STREAM_FRAME

_MAX_UNSENT = MIB


class Pipe(Protocol):
    remote: HostPort

    def send(self, train: bytes | bytearray, size: int) -> None:
        """What a slow reader has no room for is lost, as a datagram would be."""

    def close(self) -> None: ...


class PipeUser(Protocol):
    def opened(self, pipe: Pipe) -> None: ...

    def received(self, train: bytes, size: int, pipe: Pipe) -> None: ...

    def lost(self, pipe: Pipe) -> None: ...


class TcpPipe(asyncio.Protocol):
    def __init__(self, user: PipeUser) -> None:
        self._user = user
        self._buffer = bytearray()
        self._is_open = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.remote = HostPort(*(transport.get_extra_info("peername") or ("", 0))[:2])
        self._is_open = True
        self._user.opened(self)

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= STREAM_FRAME.size and not self._transport.is_closing():
            length, size = STREAM_FRAME.unpack_from(buffer)
            end = STREAM_FRAME.size + length
            if not 0 < length <= size * MAX_PIECES:
                self.close()
            elif len(buffer) < end:
                return
            else:
                train = bytes(buffer[STREAM_FRAME.size : end])
                del buffer[:end]
                self._user.received(train, size, self)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._is_open:
            self._is_open = False
            self._user.lost(self)

    def send(self, train: bytes | bytearray, size: int) -> None:
        transport = self._transport
        is_usable = self._is_open and not transport.is_closing()
        if is_usable and transport.get_write_buffer_size() < _MAX_UNSENT:
            transport.write(STREAM_FRAME.pack(len(train), size) + train)

    def close(self) -> None:
        if self._transport.get_write_buffer_size():
            self._transport.abort()
        else:
            self._transport.close()


class LocalPipe:
    """Joins an operator to the relay that it runs itself."""

    remote = HostPort("local", 0)

    def __init__(self, user: PipeUser) -> None:
        self._user = user
        self._other: LocalPipe | None = None
        self._soon = asyncio.get_running_loop().call_soon

    @classmethod
    def join(cls, one: PipeUser, other: PipeUser) -> None:
        near, far = cls(one), cls(other)
        near._other, far._other = far, near
        other.opened(far)
        one.opened(near)

    def send(self, train: bytes | bytearray, size: int) -> None:
        if self._other:
            self._soon(self._other._take, bytes(train), size)

    def close(self) -> None:
        if other := self._other:
            for end in (self, other):
                end._other = None
                self._soon(end._user.lost, end)

    def _take(self, train: bytes, size: int) -> None:
        if self._other:
            self._user.received(train, size, self)
