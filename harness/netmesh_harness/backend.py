"""What a back end provides. Hosts are named by their names in the topology."""

import enum
import select
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

SLOW_LANE = 1_000_000
"""Bits per second, for the datagrams that are to be overtaken."""
ASK_TIMEOUT = 3


def burst(bits_per_second: float) -> int:
    """The bytes that an idle link of limited bandwidth lets through at once."""
    return max(int(bits_per_second) // 8 // 100, 1600)


def feed(descriptor: int, send: Callable[[bytes], object], data: bytes, timeout: float) -> None:
    """Send in pieces so small that none blocks once the descriptor has room."""
    deadline, room = time.monotonic() + timeout, select.poll()
    room.register(descriptor, select.POLLOUT)
    for start in range(0, len(data), select.PIPE_BUF):
        left = deadline - time.monotonic()
        if left < 0 or not room.poll(left * 1000):
            raise TimeoutError
        send(data[start : start + select.PIPE_BUF])


class NotAFile(OSError):
    def __init__(self, host: str, path: str) -> None:
        super().__init__(f"{path} on {host} is not a regular file")


class Effect(enum.Enum):
    PARTITION = "partition"
    BLOCK_UDP = "blocked UDP"
    LOSS = "loss"
    DUPLICATION = "duplication"
    REORDERING = "reordering"
    BANDWIDTH = "bandwidth"
    DELAY = "delay"
    MTU = "MTU"
    DROP_FRAGMENTS = "dropped fragments"
    COUNT = "count"


@dataclass(frozen=True, eq=False)
class Rule:
    """What happens to the packets of some (sender, receiver) pairs, whatever NAT is between."""

    effect: Effect
    pairs: frozenset[tuple[str, str]]
    amount: float = 0
    """Percent, bits per second, seconds, or bytes of an IP packet."""

    def stage(self) -> int:
        """Later stages see only what earlier ones let through."""
        return {Effect.DELAY: -1, Effect.DUPLICATION: 1, Effect.COUNT: 2}.get(self.effect, 0)


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]
    stdout: Path
    stderr: Path


class Handle(Protocol):
    def write(self, data: bytes, timeout: float) -> None:
        """Raise TimeoutError if the process does not take it all in time."""

    def close_input(self) -> None: ...
    def signal(self, number: int) -> None: ...

    def poll(self) -> int | None:
        """The exit status as a shell gives it, once all output is in the launch's files."""


class Hosts(Protocol):
    def home(self, host: str) -> str: ...
    def launch(self, host: str, launch: Launch) -> Handle: ...

    def read(self, host: str, path: str) -> bytes | None:
        """Follow links. None if nothing is there, and NotAFile if something else is."""

    def destination(self, path: str) -> str:
        """Where a write would land, as far as links could lead it off the host."""

    def kill(self, host: str) -> None:
        """Send SIGKILL to every process."""

    def freeze(self, host: str, frozen: bool) -> None:
        """Return once the change is seen to have happened."""

    def close(self) -> None: ...


class Wires(Protocol):
    def ip(self, host: str) -> str: ...
    def public_ip(self, host: str) -> str: ...
    def bind_ip(self, host: str) -> str: ...
    def namespace(self, host: str) -> str: ...

    def expose(self, host: str, port: int) -> None:
        """Make sure that what is sent to this port of `ip(host)` gets there."""

    def move(self, host: str) -> None: ...

    def ask(self, host: str, port: int, request: str) -> str:
        """One TCP exchange within the host, past all faults. Empty if nothing answers."""

    def add(self, rule: Rule) -> None: ...
    def hits(self, rule: Rule) -> int: ...
    def remove(self, rule: Rule) -> None: ...
    def describe(self) -> str: ...
