"""Hosts, NATs and the faulty wire between them. The same seed gives the same run."""

import asyncio
import errno
import random
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from itertools import count
from math import inf
from typing import Any, TypeVar

from netmesh.base.address import HostPort
from netmesh.protocol.path import Address
from netmesh.transport.network import Receive
from netmesh.transport.simulator.loop import VirtualLoop

T = TypeVar("T")


@dataclass
class Faults:
    """What happens to each datagram, in either direction. Change it at any time."""

    delay: float = 0.001
    jitter: float = 0.0
    """Up to this many seconds more, which reorders datagrams."""
    loss: float = 0.0
    duplication: float = 0.0
    mtu: int = 1500
    """Larger IP packets vanish, with no fragments and no ICMP."""
    rate: float = inf
    """Bytes a second into each host."""
    queue: float = 0.05
    """Seconds of traffic that wait at that bottleneck before it drops."""


class Simulator:
    def __init__(self, seed: int = 0, faults: Faults | None = None) -> None:
        self.faults = faults or Faults()
        self.random = random.Random(seed)
        self.loop = VirtualLoop()
        self.names: dict[str, list[str]] = {}
        """The DNS."""
        self.counts: Counter[str] = Counter()
        """Datagrams by what became of them, to show that a fault took effect."""
        self.observer: Callable[[bytes, Address, Address], None] | None = None
        """Sees each datagram as it is sent, with its source and destination."""
        self._nodes: dict[str, Host | Nat] = {}
        self._cuts: set[tuple[str, str]] = set()
        self._busy_until: dict[str, float] = {}

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine in virtual time. A simulator runs once."""
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            return runner.run(main)

    def host(self, ip: str, *, behind: "Nat | None" = None) -> "Host":
        """A machine. Pass it to `Mesh` as `network`."""
        return Host(self, ip, behind)

    def nat(self, ip: str) -> "Nat":
        nat = self._nodes[ip] = Nat(ip)
        return nat

    def partition(self, one: str, other: str, *, one_way: bool = False) -> None:
        self._cuts.add((one, other))
        if not one_way:
            self._cuts.add((other, one))

    def heal(self) -> None:
        self._cuts.clear()

    def send(self, datagram: bytes, source: Address, destination: Address) -> None:
        """Put a datagram on the wire, from any address."""
        faults, now, ip = self.faults, self.loop.time(), destination[0]
        self.counts["sent"] += 1
        if self.observer:
            self.observer(datagram, source, destination)
        size = len(datagram) + (48 if ":" in ip else 28)
        starts = max(now, self._busy_until.get(ip, now))
        if (source[0], ip) in self._cuts:
            self.counts["partitioned"] += 1
        elif size > faults.mtu:
            self.counts["too_large"] += 1
        elif self.random.random() < faults.loss:
            self.counts["lost"] += 1
        elif starts - now > faults.queue:
            self.counts["overflowed"] += 1
        else:
            leaves = self._busy_until[ip] = starts + size / faults.rate
            duplicate = self.random.random() < faults.duplication
            self.counts["duplicated"] += duplicate
            for _ in range(1 + duplicate):
                arrives = leaves + faults.delay + self.random.random() * faults.jitter
                # The loop does not keep timers of one instant in order.
                arrives += self.counts["sent"] % 10**7 * 1e-11
                self.loop.call_at(arrives, self._deliver, datagram, source, destination)

    def _deliver(self, datagram: bytes, source: Address, destination: Address) -> None:
        node = self._nodes.get(destination[0])
        taken = node is not None and node.take(datagram, source, destination[1])
        self.counts["delivered" if taken else "unreachable"] += 1


class Nat:
    """Gives each flow a port of its own, and lets only answers in."""

    def __init__(self, ip: str) -> None:
        self.ip = ip
        self._ports = count(20_000)
        self._outward: dict[tuple[_Socket, Address], int] = {}
        self._inward: dict[tuple[int, Address], _Socket] = {}

    def forget(self) -> None:
        """Lose every mapping, as a router does when it restarts."""
        self._outward.clear()
        self._inward.clear()

    def translate(self, socket: "_Socket", destination: Address) -> Address:
        port = self._outward.get((socket, destination))
        if port is None:
            port = self._outward[socket, destination] = next(self._ports)
            self._inward[port, destination] = socket
        return (self.ip, port)

    def take(self, datagram: bytes, source: Address, port: int) -> bool:
        socket = self._inward.get((port, source))
        return socket is not None and socket.host.take(datagram, source, socket.local.port)


class Host:
    def __init__(self, simulator: Simulator, ip: str, nat: Nat | None) -> None:
        self.simulator = simulator
        self.clock: Callable[[], float] = simulator.loop.time
        self.nat = nat
        self.sockets: dict[int, _Socket] = {}
        self._ports = count(40_000)
        self.ip = ip
        self.move(ip)

    def move(self, ip: str) -> None:
        """Change address. Open sockets carry on from the new one."""
        if self.nat is None:
            self.simulator._nodes.pop(self.ip, None)
            self.simulator._nodes[ip] = self
        self.ip = ip

    def kill(self) -> None:
        """Silence every socket for good and free its port, as SIGKILL would."""
        self.sockets.clear()

    def open(self, bind: HostPort | None, receive: Receive) -> "_Socket":
        port = bind.port if bind and bind.port else next(self._ports)
        if port in self.sockets:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        socket = self.sockets[port] = _Socket(self, port, receive)
        return socket

    async def resolve(self, name: str) -> list[str]:
        await asyncio.sleep(2 * self.simulator.faults.delay)
        if name not in self.simulator.names:
            raise OSError("no such name")
        return self.simulator.names[name]

    def jitter(self) -> float:
        return self.simulator.random.random()

    def take(self, datagram: bytes, source: Address, port: int) -> bool:
        socket = self.sockets.get(port)
        if socket is not None:
            socket.receive(datagram, len(datagram), source)
        return socket is not None


class _Socket:
    backlog = 0

    def __init__(self, host: Host, port: int, receive: Receive) -> None:
        self.host = host
        self.local = HostPort(host.ip, port)
        self.receive = receive

    def send(self, train: bytes | bytearray, size: int, address: Address) -> None:
        host = self.host
        if host.sockets.get(self.local.port) is self:
            source = host.nat.translate(self, address) if host.nat else (host.ip, self.local.port)
            for start in range(0, len(train), size):
                host.simulator.send(bytes(train[start : start + size]), source, address)

    def route(self, remote: HostPort) -> Address | None:
        return tuple(remote) if (":" in remote.host) == (":" in self.host.ip) else None

    def describe(self, address: Address) -> HostPort:
        return HostPort(*address)

    def close(self) -> None:
        if self.host.sockets.get(self.local.port) is self:
            del self.host.sockets[self.local.port]
