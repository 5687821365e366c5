"""Simulated TCP: ordered, delayed and lossless, but silent across a partition."""

from collections import deque
from typing import TYPE_CHECKING

from netmesh.base.address import HostPort
from netmesh.transport.pipes import PipeUser

if TYPE_CHECKING:
    from netmesh.transport.simulator.hosts import Host

_End = tuple["Host", PipeUser, HostPort]


def connect(dialer: _End, listener: _End) -> None:
    near, far = Stream(*dialer), Stream(*listener)
    near.other, far.other = far, near
    listener[1].opened(far)
    dialer[1].opened(near)


class Stream:
    other: "Stream"

    def __init__(self, host: "Host", user: PipeUser, remote: HostPort) -> None:
        self.remote = remote
        self.is_dead = False
        self._host = host
        self._user = user
        self._is_closed = False
        self._arriving: deque[tuple[bytes, int] | None] = deque()
        host.streams.add(self)

    def send(self, train: bytes | bytearray, size: int) -> None:
        self._post((bytes(train), size))

    def close(self) -> None:
        if not self._is_closed:
            self._post(None)
            self._is_closed = True
            self._host.streams.discard(self)
            self._host.simulator.loop.call_soon(self._user.lost, self)

    def _post(self, item: tuple[bytes, int] | None) -> None:
        simulator = self._host.simulator
        if not (self.is_dead or self._is_closed) and self._host.reaches(self.other._host):
            simulator.counts["streamed"] += 1
            self.other._arriving.append(item)
            simulator.loop.call_later(simulator.faults.delay, self.other._take)

    def _take(self) -> None:
        item = self._arriving.popleft()
        if self.is_dead or self._is_closed:
            return
        if item is None:
            self.close()
        else:
            self._user.received(*item, self)
