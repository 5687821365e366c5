"""The audit log, and beside it the state that commits change, so that both change or neither.

A row's hash covers the hash before it. Its marks are what the filters search, so a read costs the
same however long the log is.
"""

import contextlib
import sqlite3
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from blake3 import blake3

from netmesh.base.errors import SdkError
from netmesh.store.database import Database

KEPT_ROWS = 1_000_000
_ANYONE = -1
_LAST = 2**63 - 1
_BATCH = 500

_MIGRATIONS = (
    (
        "CREATE TABLE rows (seq INTEGER PRIMARY KEY, body TEXT NOT NULL, hash BLOB NOT NULL)",
        """CREATE TABLE marks (
            operator INTEGER, forced INTEGER, seq INTEGER, at_ms INTEGER NOT NULL,
            PRIMARY KEY (operator, forced, seq)) WITHOUT ROWID""",
        "CREATE INDEX marks_by_time ON marks (operator, forced, at_ms)",
        # The last row that retention has removed, and the last that was written.
        "CREATE TABLE ends (base INTEGER, base_hash BLOB, head INTEGER, head_hash BLOB)",
        "INSERT INTO ends VALUES (0, zeroblob(32), 0, zeroblob(32))",
        "CREATE TABLE state (body BLOB, last_deed BLOB)",
        "INSERT INTO state VALUES (NULL, NULL)",
        "CREATE TABLE used (nonce TEXT PRIMARY KEY, until_ms INTEGER NOT NULL)",
        "CREATE INDEX used_by_time ON used (until_ms)",
    ),
)


class Entry(NamedTuple):
    at_ms: int
    event: dict[str, Any]
    operators: list[int]
    outcome: str | dict[str, dict[str, str]] = "Accepted"
    forced: bool = False


class Row(msgspec.Struct):
    seq: int
    committed_at_ms: int
    event: dict[str, Any]
    operator_ids: list[int]
    outcome: str | dict[str, dict[str, str]]
    forced: bool

    def marks(self) -> list[tuple[int, int, int, int]]:
        operators = {_ANYONE, *map(_signed, self.operator_ids)}
        kinds = {False, self.forced}
        return [(who, kind, self.seq, self.committed_at_ms) for who in operators for kind in kinds]


class Filter(msgspec.Struct, frozen=True):
    since: int = 0
    by_operator: int | None = None
    force_only: bool = False
    start_ms: int | None = None
    end_ms: int | None = None


class Ends(NamedTuple):
    base: int
    base_hash: bytes
    head: int
    head_hash: bytes


class Tampered(SdkError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"the audit log has been tampered with or damaged: {problem}")


_ROW = msgspec.json.Decoder(Row)


class AuditLog:
    def __init__(self, path: Path, kept: int = KEPT_ROWS) -> None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._database = Database(
            path, "the audit log", _MIGRATIONS, patience=2, concurrent_reads=True
        )
        self._kept = kept
        self.transaction = self._database.transaction
        self.close = self._database.close

    def ends(self) -> Ends:
        with self.transaction(write=False) as db:
            if found := db.execute("SELECT * FROM ends").fetchone():
                return Ends(*found)
        raise Tampered("the record of its first and last row is missing")

    def append(
        self,
        at_ms: int,
        event: dict[str, Any],
        operators: list[int],
        outcome: str | dict[str, dict[str, str]] = "Accepted",
        forced: bool = False,
    ) -> int:
        """Return the row's number."""
        return self.extend([Entry(at_ms, event, operators, outcome, forced)])

    def extend(self, entries: Iterable[Entry]) -> int:
        """Return the last row's number."""
        with self.transaction() as db:
            base, _, seq, hash = self.ends()
            rows, marks = [], []
            for entry in entries:
                row = Row(seq := seq + 1, *entry)
                hash = _chained(hash, body := msgspec.json.encode(row))
                rows.append((seq, body.decode(), hash))
                marks += row.marks()
            db.executemany("INSERT INTO rows VALUES (?, ?, ?)", rows)
            db.executemany("INSERT INTO marks VALUES (?, ?, ?, ?)", marks)
            db.execute("UPDATE ends SET head = ?, head_hash = ?", (seq, hash))
            if seq - base > self._kept:
                self._forget_up_to(db, seq - self._kept)
            return seq

    def read(self, wanted: Filter, limit: int, *, newest_first: bool) -> list[dict[str, Any]]:
        by_time = wanted.start_ms is not None or wanted.end_ms is not None
        order, index = "DESC" if newest_first else "ASC", "INDEXED BY marks_by_time"
        query = f"""SELECT seq, CAST(body AS BLOB), hash
            FROM marks {index if by_time else ""} CROSS JOIN rows USING (seq)
            WHERE operator = ? AND forced = ? AND marks.seq > ?
            AND {"" if by_time else "+"}at_ms BETWEEN ? AND ?
            ORDER BY {f"at_ms {order}," if by_time else ""} marks.seq {order} LIMIT ?"""
        who = _ANYONE if wanted.by_operator is None else _signed(wanted.by_operator)
        end = _LAST if wanted.end_ms is None else wanted.end_ms
        numbers = (min(each, _LAST) for each in (wanted.since, wanted.start_ms or 0, end, limit))
        with self.transaction(write=False) as db:
            found = db.execute(query, (who, wanted.force_only, *numbers)).fetchall()
        return [
            msgspec.to_builtins(_decode(seq, body)) | {"chain_pending": False, "hash": hash.hex()}
            for seq, body, hash in found
        ]

    def verify(self, witness: tuple[int, str] | None) -> Generator[Ends, None, None]:
        """Raise Tampered at the first fault. Yields between batches, with what it has checked.

        `witness` is a row's number and hash as noted elsewhere, which a rewritten log lacks.
        """
        base, hash, *_ = ends = self.ends()
        seq = base
        if witness and witness[0] > ends.head:
            raise Tampered(f"it ends at row {ends.head}, and once had row {witness[0]}")
        if witness and witness[0] < base:
            raise SdkError(f"row {witness[0]} is older than the log keeps; give a later one")
        _require_witnessed(witness, seq, hash)
        while seq < ends.head:
            with self.transaction(write=False) as db:
                if (ends := self.ends()).base > seq:  # Retention has overtaken the check.
                    seq, hash = ends.base, ends.base_hash
                for _ in range(min(_BATCH, ends.head - seq)):
                    hash = _checked(db, seq := seq + 1, hash)
                    _require_witnessed(witness, seq, hash)
            yield Ends(base, ends.base_hash, seq, hash)
        with self.transaction(write=False) as db:
            ends = self.ends()
            outside = "SELECT seq FROM rows WHERE seq <= ? OR seq > ? LIMIT 1"
            if stray := db.execute(outside, (ends.base, ends.head)).fetchone():
                raise Tampered(f"row {stray[0]} is no part of the chain")
        if seq == ends.head and hash != ends.head_hash:
            raise Tampered(f"row {seq}, the last, was altered")
        yield Ends(base, ends.base_hash, seq, hash)

    def state(self) -> bytes | None:
        with self.transaction(write=False) as db:
            [(body,)] = db.execute("SELECT body FROM state")
            return None if body is None else bytes(body)

    def save_state(self, body: bytes) -> None:
        with self.transaction() as db:
            db.execute("UPDATE state SET body = ?", (body,))

    def swap_last_deed(self, mark: bytes) -> bytes | None:
        """Note the last of the ledger's deeds that has a row, and return the one before."""
        with self.transaction() as db:
            [(before,)] = db.execute("SELECT last_deed FROM state")
            db.execute("UPDATE state SET last_deed = ?", (mark,))
            return None if before is None else bytes(before)

    def use_once(self, nonce: str, until_ms: int, now_ms: int) -> bool:
        """False if it has been used. It is remembered a day longer, in case a clock is reset."""
        with self.transaction() as db:
            db.execute("DELETE FROM used WHERE until_ms < ?", (now_ms - 86_400_000,))
            added = db.execute("INSERT OR IGNORE INTO used VALUES (?, ?)", (nonce, until_ms))
            return bool(added.rowcount)

    def _forget_up_to(self, db: sqlite3.Connection, last: int) -> None:
        old = "SELECT seq, CAST(body AS BLOB), hash FROM rows WHERE seq <= ? ORDER BY seq"
        for seq, body, hash in db.execute(old, (last,)).fetchall():
            with contextlib.suppress(Tampered):
                marks = [mark[:3] for mark in _decode(seq, body).marks()]
                db.executemany("DELETE FROM marks WHERE (operator, forced, seq) = (?, ?, ?)", marks)
            db.execute("DELETE FROM rows WHERE seq = ?", (seq,))
            db.execute("UPDATE ends SET base = ?, base_hash = ?", (seq, hash))


def _checked(db: sqlite3.Connection, seq: int, before: bytes) -> bytes:
    query = "SELECT CAST(body AS BLOB), hash FROM rows WHERE seq = ?"
    if (found := db.execute(query, (seq,)).fetchone()) is None:
        raise Tampered(f"row {seq} is missing")
    body, hash = found
    if hash != _chained(before, body) or (row := _decode(seq, body)).seq != seq:
        raise Tampered(f"row {seq} was altered")
    marked = "SELECT 1 FROM marks WHERE (operator, forced, seq, at_ms) = (?, ?, ?, ?)"
    if not all(db.execute(marked, mark).fetchone() for mark in row.marks()):
        raise Tampered(f"row {seq} was hidden from the filters")
    return bytes(hash)


def _require_witnessed(witness: tuple[int, str] | None, seq: int, hash: bytes) -> None:
    if witness and witness[0] == seq and witness[1] != hash.hex():
        raise Tampered(f"it was rewritten at or before row {seq}")


def _decode(seq: int, body: bytes) -> Row:
    try:
        return _ROW.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Tampered(f"row {seq} was altered") from None


def _chained(before: bytes, body: bytes) -> bytes:
    return blake3(before + body).digest()


def _signed(operator: int) -> int:
    """SQLite's integers have a sign."""
    return operator % 2**64 - 2**63
