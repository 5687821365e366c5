"""Marks that say which process made something, so that a later run can tell it was abandoned."""

import hashlib
import os
import socket
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    """A row of the process table."""

    pid: int
    parent: int
    session: int
    started: int
    ended: bool

    @property
    def stamp(self) -> str:
        return f"{self.pid}.{self.started}"


def entry(pid: int) -> Entry | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    return Entry(pid, int(fields[1]), int(fields[3]), int(fields[19]), fields[0] in b"ZX")


def stamp(pid: int) -> str | None:
    """Names a live process, and no later one with the same id."""
    found = entry(pid)
    return found.stamp if found and not found.ended else None


def live_pid(stamped: str) -> int | None:
    pid = stamped.partition(".")[0]
    return int(pid) if pid.isdecimal() and stamp(int(pid)) == stamped else None


def mark() -> str:
    return f"{_scope()}.{stamp(os.getpid())}"


def is_abandoned(marked: str) -> bool:
    """False for a mark from another machine, user or container, whose processes we cannot see."""
    scope, _, stamped = marked.partition(".")
    return scope == _scope() and live_pid(stamped) is None


def _scope() -> str:
    place = f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    return hashlib.sha256(place.encode()).hexdigest()[:8]
