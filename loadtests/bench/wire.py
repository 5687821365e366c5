"""A long, narrow, lossy path within one namespace, for a kernel without netem.

What is sent to FAR comes back from FAR to NEAR, late or not at all. So a client that dials FAR
reaches a server on NEAR. Exchanging the two addresses leaves every checksum right.
"""

import fcntl
import os
import random
import select
import struct
import threading
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from loadtests.bench.processes import output_of

NEAR, FAR = "10.9.0.1", "10.9.0.2"

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


@dataclass(frozen=True)
class Path:
    round_trip: float
    loss: int
    """Percent, each way."""
    mbit: int

    @property
    def queue(self) -> float:
        """Seconds of traffic that wait at the bottleneck: one round trip, as is customary."""
        return self.round_trip

    def __str__(self) -> str:
        return f"{self.mbit} Mbit/s, {self.round_trip * 1000:.0f} ms, {self.loss}% loss"


class Wire:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.counted: Counter[int] = Counter()
        """Bytes carried while `counting`, by the port that sent them."""
        self._counts: Counter[int] = Counter()
        self._servers: set[int] = set()
        self._lanes: tuple[deque[tuple[float, bytes]], ...] = (deque(), deque())
        self._busy_until = [0.0, 0.0]
        self._random = random.Random(0)
        self._is_open = True

    @contextmanager
    def laid(self) -> Iterator["Wire"]:
        with open("/dev/net/tun", "r+b", buffering=0) as device:  # noqa: PTH123
            fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", b"wire", _TUN_WITHOUT_HEADER))
            os.set_blocking(device.fileno(), False)
            output_of("ip", "address", "add", NEAR, "peer", FAR, "dev", "wire")
            output_of("ip", "link", "set", "wire", "txqueuelen", "10000", "up")
            (carrier := threading.Thread(target=self._carry, args=[device])).start()
            try:
                yield self
            finally:
                self._is_open = False
                carrier.join()

    @contextmanager
    def counting(self) -> Iterator[None]:
        self._counts = self.counted
        yield
        self._counts = Counter()

    def _carry(self, device) -> None:
        while self._is_open:
            due = min((lane[0][0] for lane in self._lanes if lane), default=monotonic() + 0.05)
            select.select([device], [], [], max(due - monotonic(), 0))
            while packet := device.read(2048):
                if packet[0] == 0x45:  # IPv4, without options
                    self._take(packet, monotonic())
            for lane in self._lanes:
                while lane and lane[0][0] <= monotonic():
                    device.write(lane.popleft()[1])

    def _take(self, packet: bytes, now: float) -> None:
        source, destination = struct.unpack_from(">HH", packet, 20)
        if not (way := source in self._servers):  # A client speaks first.
            self._servers.add(destination)
        path, starts = self.path, max(now, self._busy_until[way])
        if starts - now <= path.queue and self._random.random() * 100 >= path.loss:
            leaves = self._busy_until[way] = starts + len(packet) * 8 / (path.mbit * 1e6)
            turned = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
            self._lanes[way].append((leaves + path.round_trip / 2, turned))
            self._counts[source] += len(packet)
