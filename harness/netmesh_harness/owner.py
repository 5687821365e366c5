"""Marks that say which process made something, so that a later run can tell it was abandoned."""

import hashlib
import os
import socket
from pathlib import Path


def stamp(pid: int) -> str | None:
    """Names a live process, and no later one with the same id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, started = fields[0], fields[19]
    return None if state in "ZX" else f"{pid}.{started}"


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
