"""A SQLite file with numbered migrations. Its format version is the number that it has had.

A transaction is on disk when its block ends. Threads may share a `Database`, and processes may
share the file. Every failure of SQLite's is an `SdkError` that names the file.
"""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from netmesh.base import files
from netmesh.base.errors import SdkError

Migrations = Sequence[Sequence[str]]

_WAIT_STEP = 0.1
"""SQLite waits for a lock without seeing signals, so it is let wait only this long at a time."""
_KEPT_LOG = 8 << 20
_UNVERSIONED_TABLE = "SELECT 1 FROM sqlite_master, pragma_user_version WHERE user_version = 0"
"""One statement, since another process may be making the first migration."""


class NewerFormat(SdkError):
    """The file has had a migration that this program does not know."""


class Database:
    def __init__(
        self,
        path: Path,
        what: str,
        migrations: Migrations,
        *,
        patience: float,
        concurrent_reads: bool = False,
    ) -> None:
        """Open or create the file. `what` names it in errors.

        `patience` is how many seconds to wait for another writer. With `concurrent_reads`, readers
        and a writer do not wait for each other, at the price of two more files while it is open.
        """
        self.path = path
        self._name = f"{what} {path}"
        self._migrations = migrations
        self._patience = patience
        self._lock = threading.RLock()
        self._nested = False
        if not path.exists():
            # Never by opening the path: closing it would drop this process's locks on the file.
            with contextlib.suppress(FileExistsError):
                files.write(path, b"", replace=False)
        with self._explained(), contextlib.ExitStack() as on_failure:
            self._db = sqlite3.connect(
                path.absolute(), isolation_level=None, timeout=_WAIT_STEP, check_same_thread=False
            )
            on_failure.callback(self.close)
            version = self._version()
            if not version and self._when_free(_UNVERSIONED_TABLE):
                raise SdkError(f"{self._name} is another program's database; choose another place")
            self._when_free("PRAGMA synchronous = FULL")
            if concurrent_reads:
                self._when_free("PRAGMA journal_mode = WAL")
                self._when_free(f"PRAGMA journal_size_limit = {_KEPT_LOG}")
            if version < len(migrations):
                self._migrate()
            on_failure.pop_all()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """All or nothing. One that begins inside another is part of it."""
        with self._lock, self._explained():
            if self._nested:
                self._require_alive()
                try:
                    yield self._db
                except sqlite3.Error:
                    # The outer block may catch this, and must not then commit half a change.
                    self._db.rollback()
                    raise
                return
            try:
                self._nested = True
                self._when_free("BEGIN IMMEDIATE" if write else "BEGIN")
                self._version()  # A newer program may have migrated the file since it was opened.
                yield self._db
                self._require_alive()
                self._when_free("COMMIT")
            finally:
                self._nested = False
                self._db.rollback()

    def _require_alive(self) -> None:
        if not self._db.in_transaction:
            raise SdkError(f"a transaction on {self._name} was undone by an earlier failure")

    def _migrate(self) -> None:
        with self.transaction() as db:
            version = self._version()
            for number, statements in enumerate(self._migrations[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    db.execute(statement)

    def _version(self) -> int:
        [(version,)] = self._when_free("PRAGMA user_version")
        if not 0 <= version <= len(self._migrations):
            raise NewerFormat(
                f"{self._name} has format version {version}, and this net-mesh reads up to "
                f"{len(self._migrations)}; upgrade net-mesh"
            )
        return int(version)

    def _when_free(self, statement: str) -> list[tuple[int]]:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._db.execute(statement).fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() >= deadline:
                raise SdkError(
                    f"{self._name} cannot be used: another process has held it for "
                    f"{self._patience:g} s"
                )
            time.sleep(0.001)  # Some refusals come without any wait.

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise SdkError(f"{self._name} cannot be used: {error}") from None
