"""Who called what, when, how it ended and how long it took. Never an argument or a result.

Any number of processes append to one file, in batches, so a call pays next to nothing. A full
file replaces the one before it, which bounds the two together. Denied calls have a pair of files of
their own, so no number of them displaces a call that ran.
"""

import asyncio
import contextlib
import errno
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from netmesh.base import files, paths
from netmesh.base.bounded import BoundedDict, TokenBucket
from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.rpc.access import Caller
from netmesh.services.catalog import CATALOG_SERVICE
from netmesh.store.documents import check_version

log = logging.getLogger(__name__)

MAX_FILE = 8 * MIB
BATCH_TIME = 0.25
DENIED = "denied"
_OWN_DENIALS, _ALL_DENIALS = (0.1, 20), (5, 500)
"""How many are kept each second, and at once: of one caller, and of all together."""
_HEADER = b'{"format":"netmesh-calls","version":1}\n'
_LOCK_PATIENCE = 0.05


class Call(NamedTuple):
    time_ms: Annotated[int, msgspec.Meta(ge=0, lt=2**47)]
    """When it began, since 1970."""
    caller: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    member: str
    tool: str
    outcome: str
    duration_us: int
    guest: tuple[str, str] | None = None
    """A browser's key, and the entity id of the anchor that vouched for it."""


def default_path(state_dir: Path | None) -> Path:
    """Providers without a state directory share this user's."""
    return (state_dir or paths.pin_store().parent) / "mcp-calls.jsonl"


class CallLog:
    def __init__(self, path: Path | None) -> None:
        """With no path, nothing is kept."""
        self._path = path
        self._batch: list[Any] = []
        """Five items for each call. Tuples would keep the garbage collector busy."""
        self._timer: asyncio.TimerHandle | None = None
        self._has_warned = False
        self._denials = TokenBucket(*_ALL_DENIALS)
        self._denials_of: BoundedDict[bytes, TokenBucket] = BoundedDict(1024)
        self._denied: CallLog | None = None

    def add(self, caller: Caller, tool: str, outcome: str, began: float) -> None:
        """`began` is a reading of `time.monotonic`."""
        self._batch += (caller, tool, outcome, began, time.monotonic())
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_TIME, self.flush)

    def add_denial(self, caller: Caller, service: str) -> None:
        """Being refused the list of tools counts as being denied `*/*`."""
        kind, _, tool = ("tool/*/*" if service == CATALOG_SERVICE else service).partition("/")
        if kind != "tool" or not self._path:
            return
        if (own := self._denials_of.get(caller.entity_id)) is None:
            own = self._denials_of[caller.entity_id] = TokenBucket(*_OWN_DENIALS)
        if own.take(now := time.monotonic()) and self._denials.take(now):
            self._denied = self._denied or CallLog(_denials_path(self._path))
            self._denied.add(caller, tool, DENIED, now)

    def flush(self) -> None:
        if self._denied:
            self._denied.flush()
        if self._timer:
            self._timer.cancel()
        batch, self._batch, self._timer = self._batch, [], None
        if not batch or not self._path:
            return
        who = {each: (each.entity_id.hex(), each.name) for each in set(batch[::5])}
        epoch = time.time() - time.monotonic()
        rows = (
            (int((epoch + began) * 1e3), *who[caller], tool, outcome, int((ended - began) * 1e6))
            for caller, tool, outcome, began, ended in zip(*[iter(batch)] * 5, strict=True)
        )
        lines: Iterator[tuple[object, ...]] = rows
        if guests := {c: (c.guest.key.hex(), c.anchor.hex()) for c in who if c.guest and c.anchor}:
            lines = ((*row, guests.get(c)) for row, c in zip(rows, batch[::5], strict=True))
        try:
            _append(self._path, msgspec.json.Encoder().encode_lines(lines))
        except OSError as error:
            if not self._has_warned:
                log.warning("calls are missing from the call log: %s", error)
            self._has_warned = True


def _append(path: Path, lines: bytes) -> None:
    if not path.exists():
        with contextlib.suppress(FileExistsError):
            files.write(path, _HEADER, replace=False)
    with files.open_regular(path) as file:
        if file.readline(len(_HEADER)) != _HEADER:
            raise OSError(errno.EINVAL, "not a call log of this version", str(path))
    with open(os.open(path, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as log_file:  # noqa: PTH123
        log_file.write(lines)
        is_full = log_file.tell() > MAX_FILE
    if is_full:
        with files.lock(path, timeout=_LOCK_PATIENCE):
            if path.exists() and path.stat().st_size > MAX_FILE:  # Unless another process did.
                path.replace(older_path(path))


def older_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")


def _denials_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.denied")


def files_of(path: Path) -> list[Path]:
    return [each for own in (path, _denials_path(path)) for each in (older_path(own), own)]


def read_calls(path: Path) -> Iterator[Call]:
    """A line that a crash cut short is passed over."""
    decoder = msgspec.json.Decoder(Call)
    for each in files_of(path):
        with contextlib.suppress(FileNotFoundError), files.open_regular(each) as file:
            _check_header(each, file.readline(4096))
            for line in file:
                with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                    yield decoder.decode(line)


def _check_header(path: Path, line: bytes) -> None:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):
        header = msgspec.json.decode(line, type=dict[str, str | int])
        if header.get("format") == "netmesh-calls":
            check_version(header)
            return
    raise UsageError(f"{path} is not a call log; name the file that --call-log wrote")
