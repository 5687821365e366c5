"""The faulty wire between hosts. The same seed gives the same run."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

from netmesh.protocol.path import Address
from netmesh.transport.simulator.hosts import Host, Nat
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
        self.nodes: dict[str, Host | Nat] = {}
        self._cuts: set[tuple[str, str]] = set()
        self._busy_until: dict[str, float] = {}

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine in virtual time. A simulator runs once."""
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            return runner.run(main)

    def host(self, ip: str, *, behind: Nat | None = None) -> Host:
        """A machine. Pass it to `Mesh` as `network`."""
        return Host(self, ip, behind)

    def nat(self, ip: str, *, keeps_ports: bool = False) -> Nat:
        """A NAT that picks a new port for each destination, or keeps the sender's."""
        nat = self.nodes[ip] = Nat(ip, keeps_ports)
        return nat

    def partition(self, one: str, other: str, *, one_way: bool = False) -> None:
        self._cuts.add((one, other))
        if not one_way:
            self._cuts.add((other, one))

    def is_cut(self, one: str, other: str) -> bool:
        return (one, other) in self._cuts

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
        if self.is_cut(source[0], ip):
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
        node = self.nodes.get(destination[0])
        taken = node is not None and node.take(datagram, source, destination[1])
        self.counts["delivered" if taken else "unreachable"] += 1
