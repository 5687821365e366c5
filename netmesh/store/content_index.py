"""The SQLite file of a content store: what is staged, which chunks it uses, and the small ones."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from netmesh.base import files
from netmesh.store.database import Database

_MIGRATIONS = (
    (
        # A row without an id is being staged, or was when its process died.
        """CREATE TABLE contents (
            row INTEGER PRIMARY KEY AUTOINCREMENT, id BLOB, kind TEXT, ref BLOB, name BLOB,
            size INTEGER, staged_at INTEGER, UNIQUE (id, kind))""",
        """CREATE TABLE uses (
            content INTEGER NOT NULL, hash BLOB NOT NULL, PRIMARY KEY (content, hash))
            WITHOUT ROWID""",
        "CREATE INDEX uses_by_hash ON uses (hash)",
        # A chunk without data is a file.
        "CREATE TABLE chunks (hash BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, data BLOB)",
    ),
)


class ContentIndex:
    """Opened on first use, and again if the store has been deleted and made anew."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database: Database | None = None
        self._inode = 0
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
                self._database = None

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, self._current().transaction(write=write) as db:
            yield db

    def _current(self) -> Database:
        if not self.path.exists():
            with contextlib.suppress(FileExistsError):
                files.write(self.path, _shrinking_database(), replace=False)
        if (inode := self.path.stat().st_ino) != self._inode or self._database is None:
            self.close()
            self._database = Database(
                self.path, "the store", _MIGRATIONS, patience=60, concurrent_reads=True
            )
            self._inode = inode
        return self._database


def _shrinking_database() -> bytes:
    """An empty one that gives freed space back, which can be chosen only before its first use."""
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.execute("PRAGMA auto_vacuum = FULL")
        return db.serialize()
