"""Where the pre-shared key comes from. It is read only when a plan is executed."""

import os
import select
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from netmesh.base.errors import UsageError
from netmesh.base.ids import parse_hex
from netmesh.cli.invocation import Invocation
from netmesh.store.psk_file import load_psk

_MAX_LINE = 1024


@dataclass(frozen=True)
class PskSource:
    origin: str
    read: Callable[[], bytes] = field(repr=False)
    """May be called again, so a command that needs the rest of stdin can take the key first."""


def choose_psk(
    invocation: Invocation, hex_flag: str | None, source: str | None
) -> PskSource | None:
    """`--psk-hex` or `--psk-from`, else the profile's `psk_hex`."""
    if hex_flag is not None and source is not None:
        raise UsageError("give --psk-hex or --psk-from, not both")
    if hex_flag is not None:
        typed = parse_hex(hex_flag, "--psk-hex")
        return PskSource("flag", lambda: typed)
    if source is None:
        stored = invocation.profile.psk_hex
        return None if stored is None else PskSource("profile", lambda: stored)
    kind, _, path = source.strip().partition(":")
    if kind.lower() == "stdin" and not path:
        return PskSource("stdin", cache(lambda: _from_stdin(invocation)))
    if kind.lower() == "file" and path:
        return PskSource("file", lambda: load_psk(path))
    raise UsageError("--psk-from must be file:PATH or stdin")


def _from_stdin(invocation: Invocation) -> bytes:
    """Read one line, a byte at a time, because the rest of stdin belongs to the command."""
    line = bytearray()
    while len(line) < _MAX_LINE and not line.endswith(b"\n"):
        left = invocation.time_left()
        if not select.select([0], [], [], None if left is None else min(left, 1e9))[0]:
            raise invocation.timed_out("while waiting for the PSK on stdin")
        if not (byte := os.read(0, 1)):
            break
        line += byte
    return parse_hex(line.decode("utf-8-sig", "replace"), "the PSK on the first line of stdin")
