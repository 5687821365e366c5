"""The ledger's changes on their way to the audit log, which is another file.

A deed is written in the transaction of its change, so a crash can delay its row but not lose it.
"""

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from netmesh.store.database import Database

TABLE = """CREATE TABLE deeds (
    number INTEGER PRIMARY KEY AUTOINCREMENT, mark BLOB NOT NULL, at_ms INTEGER NOT NULL,
    by_owner INTEGER NOT NULL, event BLOB NOT NULL)"""


class Deed(NamedTuple):
    number: int
    mark: bytes
    """Unlike its number, this is not used again by a ledger that is restored from a backup."""
    at_ms: int
    by_owner: bool
    event: dict[str, Any]


class Deeds:
    def __init__(self, database: Database) -> None:
        self.wall_clock: Callable[[], float] = time.time
        self.on_stored: Callable[[], None] = lambda: None
        self.audited = 0
        """The last number that the audit log has. The next write deletes up to it."""
        self._database, self._is_news = database, False

    def add(self, kind: str, *, by_owner: bool = True, **details: object) -> None:
        event, at_ms = msgspec.json.encode({"kind": kind, **details}), int(self.wall_clock() * 1000)
        with self._database.transaction() as db:
            self.forget_audited()
            query = "INSERT INTO deeds VALUES (NULL, ?, ?, ?, ?)"
            db.execute(query, (os.urandom(16), at_ms, by_owner, event))
        self._is_news = True

    def announce(self) -> None:
        """After a transaction has ended well."""
        if self._is_news:
            self._is_news = False
            self.on_stored()

    def waiting(self) -> list[Deed]:
        with self._database.transaction(write=False) as db:
            query = "SELECT * FROM deeds WHERE number > ? ORDER BY number"
            rows = db.execute(query, (self.audited,)).fetchall()
        return [Deed._make((*head, msgspec.json.decode(event))) for *head, event in rows]

    def forget_audited(self) -> None:
        if self.audited:
            with self._database.transaction() as db:
                db.execute("DELETE FROM deeds WHERE number <= ?", (self.audited,))
