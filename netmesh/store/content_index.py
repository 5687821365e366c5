"""The SQLite file of a content store: what is staged, which chunks it uses, and the small ones."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from netmesh.base import files
from netmesh.base.errors import SdkError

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
    """Any thread may use it. It is opened on first use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
                self._db = None

    @contextlib.contextmanager
    def transaction(
        self, *, write: bool = False, durable: bool = False
    ) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                db = self._db = self._db or self._open()
                if write:
                    db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                with db:
                    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield db
        except sqlite3.Error as error:
            raise SdkError(f"the store {self.path.parent} cannot be used: {error}") from None

    def _open(self) -> sqlite3.Connection:
        with files.lock(self.path), contextlib.ExitStack() as failure:
            if not self.path.exists():
                os.close(os.open(self.path, os.O_RDWR | os.O_CREAT, files.PRIVATE))
            db = sqlite3.connect(
                self.path, timeout=60, isolation_level=None, check_same_thread=False
            )
            failure.callback(db.close)
            [(version,)] = db.execute("PRAGMA user_version")
            if version > len(_MIGRATIONS):
                raise SdkError(f"{self.path} has format version {version}; upgrade net-mesh")
            if not version:
                db.execute("PRAGMA auto_vacuum = FULL")
                db.execute("PRAGMA journal_mode = WAL")
            for number, statements in enumerate(_MIGRATIONS[version:], version + 1):
                script = ("BEGIN", *statements, f"PRAGMA user_version = {number}", "COMMIT")
                db.executescript(";".join(script))
            failure.pop_all()
        return db
