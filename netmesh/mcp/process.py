"""The process of a wrapped server: what it inherits, and how it and its descendants end."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from netmesh.base.errors import SdkError

INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
STOP_GRACE = 0.5
"""Seconds that a server gets after its input closes, and again after SIGTERM.

Twice this, and the half second for which a node waits on its last replies, fit a stop of 2 s.
"""
_SHORTEST_SECRET = 6
"""Hiding a value such as `1` or `true` would only garble a message."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str] = field(repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to the few inherited variables. Arguments and values may be secrets."""

    def redact(self, text: str) -> str:
        """Hide the values of `env` in an error of the server's, which may quote a bad key."""
        for value in sorted(self.env.values(), key=len, reverse=True):
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, "<hidden>")
        return text


async def spawn(
    command: Command, stdin: int, stdout: int, stderr: int | None
) -> asyncio.subprocess.Process:
    """Start the server as the leader of its own process group."""
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    try:
        return await asyncio.create_subprocess_exec(
            *command.argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=env | dict(command.env),
            start_new_session=True,
        )
    except OSError as error:
        raise SdkError(f"cannot start {command.argv[0]!r}: {error.strerror}") from None


async def stop_group(process: asyncio.subprocess.Process, patience: float) -> None:
    """Give the server `patience` seconds to exit by itself, then end its whole group."""
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), patience)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STOP_GRACE):
                _signal_group(process, signal.SIGTERM)
                # Descendants are not our children, so there is no exit to wait on.
                while _signal_group(process, 0):
                    await asyncio.sleep(0.02)
    finally:
        _signal_group(process, signal.SIGKILL)
    await process.wait()


def _signal_group(process: asyncio.subprocess.Process, number: int) -> bool:
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
