"""The process of a wrapped server: what it inherits, and how it and its descendants end."""

import asyncio
import contextlib
import functools
import itertools
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from netmesh.base.errors import SdkError, explain
from netmesh.mcp.upstream import warden

INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
STOP_GRACE = 0.5
"""Seconds that a server gets after its input closes, and again after SIGTERM.

Twice this, and the half second for which a node waits on its last replies, fit a stop of 2 s.
"""
_SHORTEST_SECRET = 6
"""Hiding a value such as `1` or `true` would only garble a message."""
_SECRET_FLAG = re.compile(r"--?[\w-]*(token|key|secret|passw|auth|credential)[\w-]*", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    argv: Sequence[str] = field(repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to the few inherited variables. Arguments and values may be secrets."""
    cwd: str | None = None
    filled_in: tuple[str, ...] = field(default=(), repr=False)
    """What references put into `argv` and `env`."""

    @property
    def secrets(self) -> list[str]:
        """Its variables' values, and the arguments that follow a flag such as `--api-key`."""
        spaced = (
            value for flag, value in itertools.pairwise(self.argv) if _SECRET_FLAG.fullmatch(flag)
        )
        parted = (word.partition("=") for word in self.argv)
        joined = (value for flag, _, value in parted if _SECRET_FLAG.fullmatch(flag))
        return [*self.env.values(), *self.filled_in, *spaced, *joined]

    def redact(self, text: str) -> str:
        """Hide the secrets in an error of the server's, which may quote a bad key."""
        return hide(self.secrets, text)


def hide(secrets: Iterable[str], text: str) -> str:
    """Each as it is, and as Python and JSON would quote it."""
    values = [value for value in secrets if len(value) >= _SHORTEST_SECRET]
    quoted = [quote(value)[1:-1] for value in values for quote in (repr, json.dumps)]
    for spelling in sorted({*values, *quoted}, key=len, reverse=True):
        text = text.replace(spelling, "<hidden>")
    return text


class _Warden:
    """A process that outlives this one by just long enough to end its servers."""

    def __init__(self) -> None:
        self._mark = os.urandom(8).hex()
        self._numbers = itertools.count()
        reading, self._lifeline = os.pipe()
        argv = [sys.executable, "-I", "-S", warden.__file__]
        quiet = subprocess.DEVNULL
        subprocess.run(
            [*argv, self._mark], stdin=reading, stdout=quiet, start_new_session=True, check=True
        )
        os.close(reading)

    def new_mark(self) -> str:
        return f"{self._mark}.{next(self._numbers)}."

    def note(self, group: int) -> None:
        """A negative number takes a group off the list."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._lifeline, b"%d\n" % group)


_warden = functools.cache(_Warden)


class Family(NamedTuple):
    process: asyncio.subprocess.Process
    mark: str
    """In the environment of every descendant, even one that leaves the process group."""


async def spawn(command: Command, stdin: int, stdout: int, stderr: int | None) -> Family:
    """Start the server as the leader of its own process group."""
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    mark = _warden().new_mark()
    if command.cwd and not Path(command.cwd).is_dir():
        raise SdkError(f"cannot start {command.argv[0]!r}: {command.cwd} is not a directory")
    try:
        process = await asyncio.create_subprocess_exec(
            *command.argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=env | dict(command.env) | {warden.VARIABLE: mark},
            cwd=command.cwd,
            start_new_session=True,
        )
    except OSError as error:
        raise SdkError(f"cannot start {command.argv[0]!r}: {explain(error)}") from None
    _warden().note(process.pid)
    return Family(process, mark)


async def stop_family(family: Family, patience: float) -> None:
    """Give the server `patience` seconds to exit by itself, then end all that it started."""
    process = family.process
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
        warden.kill_marked(family.mark)
        _warden().note(-process.pid)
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
