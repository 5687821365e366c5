"""A node's recent log rows and failures, numbered so that a reader can resume.

Writers never wait, and readers hold nothing in the node. A row is shown only once it has been
offered to the disk, so that no number is given out twice, however a run ends. Every text in a row
is one printable line.
"""

import asyncio
import contextlib
import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from netmesh.authority.invitation import TOKEN_PREFIX
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import NetMeshError
from netmesh.base.log_marks import marks
from netmesh.base.text import printable
from netmesh.contracts.daemons import daemon_id
from netmesh.store.journal_file import JournalFile

log = logging.getLogger(__name__)

LOG_ROWS, FAILURE_ROWS = 4096, 1024
MAX_TEXT = 2048

_SAVE_PAUSE = 0.1
_STOPPED = "the node has stopped"
_CREDENTIAL = re.compile(
    rf"({TOKEN_PREFIX}|net-bootstrap:|[Bb]earer |[Aa]uthorization: Basic )[\w.~+/=-]{{12,}}"
    r"|(://[^\s/:@]{0,256}:)[^\s/]{1,256}(?=@)"
)


class Row(msgspec.Struct):
    seq: int


class LogRow(Row):
    ts_ms: int
    level: str
    daemon_id: int | None
    node_id: int
    message: str
    chain_pending: bool = False
    daemon: str | None = None


class FailureRow(Row):
    source: str
    reason: str
    recorded_at_ms: int


R = TypeVar("R", bound=Row)


class Ring(Generic[R]):
    def __init__(self, name: str, kind: type[R], length: int) -> None:
        self.name, self.length = name, length
        self.rows: deque[R] = deque(maxlen=length)
        self.changes = Changes()
        self.inherited = 0
        """The last number that an earlier run gave out."""
        self._decoder = msgspec.json.Decoder(kind)
        self._waiting: deque[R] = deque(maxlen=length)
        self._numbered = 0
        self._lock = threading.Lock()

    @property
    def last(self) -> int:
        return self.rows[-1].seq if self.rows else 0

    def recent(self, count: int) -> list[dict[str, Any]]:
        """As JSON data, oldest first."""
        newest = islice(self.rows, max(len(self.rows) - count, 0), None)
        return [msgspec.structs.asdict(row) for row in newest]

    def after(self, since: int, wanted: Callable[[R], bool], most: int) -> tuple[list[R], int, int]:
        """The next wanted rows, the number to go on from, and how many on the way are gone."""
        rows, missed = [], 0
        for row in self.rows:
            if row.seq > since:
                missed, since = missed + row.seq - since - 1, row.seq
                if wanted(row):
                    rows.append(row)
                    if len(rows) == most:
                        break
        return rows, since, missed

    def add(self, row: R) -> None:
        """Number a row. Any thread may."""
        with self._lock:
            row.seq = self._numbered = self._numbered + 1
            self._waiting.append(row)

    def load(self, file: JournalFile) -> None:
        for batch in file.load(self.name):
            self.rows.extend(self._decoder.decode_lines(batch))
            self.inherited = self._numbered = self.last

    async def publish(self, file: JournalFile | None) -> None:
        """Save the rows that wait, and show them even if that fails."""
        with self._lock:
            rows = list(self._waiting)
            self._waiting.clear()
        try:
            if rows and file:
                batch = msgspec.json.Encoder().encode_lines(rows)
                await asyncio.to_thread(file.append, self.name, rows[-1].seq, batch, self.length)
        finally:
            if rows:
                self.rows.extend(rows)
                self.changes.notify()


class Journal:
    def __init__(self, node_id: int) -> None:
        self.logs = Ring("logs", LogRow, LOG_ROWS)
        self.failures = Ring("failures", FailureRow, FAILURE_ROWS)
        self.node_id = node_id
        self.run = os.urandom(8).hex()
        self._loop = asyncio.get_running_loop()
        self._has_news = asyncio.Event()
        self._closing = asyncio.Event()
        self._is_woken = False
        self._problem: str | None = None

    def note(self, level: str, *messages: str, daemon: str | None = None) -> None:
        source = None if daemon is None else daemon_id(self.node_id, daemon)
        now = _now_ms()
        for text in map(_clean, messages):
            self.logs.add(LogRow(0, now, level, source, self.node_id, text, daemon=daemon))
        self._wake()

    def fail(self, source: str, reason: str) -> None:
        self.failures.add(FailureRow(0, _clean(source), _clean(reason), _now_ms()))
        self._wake()

    @contextlib.asynccontextmanager
    async def kept_in(self, path: Path) -> AsyncIterator[None]:
        """Go on from the rows in this file. One that cannot be used is left as it is."""
        with contextlib.ExitStack() as closing:
            try:
                file = closing.enter_context(contextlib.closing(JournalFile(path)))
                self.logs.load(file)
                self.failures.load(file)
            except (NetMeshError, OSError, msgspec.DecodeError) as error:
                file = None
                self._complain(error)
            if (rows := self.logs.rows) and (rows[-1].message, rows[-1].daemon) != (_STOPPED, None):
                abrupt = "the last run did not stop in order, so its last rows may be missing"
                self.note("Warn", abrupt)
                self.fail("node", abrupt)
            writer = asyncio.create_task(self._write(file))
            try:
                yield
            finally:
                self._closing.set()
                self._has_news.set()
                await writer

    def _wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            self._loop.call_soon_threadsafe(self._has_news.set)

    async def _write(self, file: JournalFile | None) -> None:
        while not self._closing.is_set():
            await self._has_news.wait()
            self._has_news.clear()
            self._is_woken = False
            await self._publish(file)
            await wait_for_event(self._closing, _SAVE_PAUSE)
        self.note("Info", _STOPPED)
        await self._publish(file)

    async def _publish(self, file: JournalFile | None) -> None:
        for ring in (self.logs, self.failures):
            try:
                await ring.publish(file)
            except NetMeshError as error:
                self._complain(error)

    def _complain(self, error: Exception) -> None:
        if self._problem != str(error):
            self._problem = str(error)
            text = "log rows will not outlast this run: %s"
            log.warning(text, error, extra=marks(failure="journal"))


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _hidden(credential: re.Match[str]) -> str:
    return f"{credential[1] or credential[2]}<hidden>"


def _clean(text: str) -> str:
    text = printable(_CREDENTIAL.sub(_hidden, text[: 2 * MAX_TEXT]))
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 6]} [...]"
