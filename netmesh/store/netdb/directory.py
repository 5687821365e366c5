"""A store's directory: whose it is, and transactions on the database in it."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from netmesh.base.errors import SdkError, UsageError
from netmesh.store.database import Database, NewerFormat
from netmesh.store.netdb.schema import MIGRATIONS, SHIFT

FILE_NAME = "netdb.sqlite3"


class Directory:
    """Nothing is created before the first transaction that may create it."""

    def __init__(self, path: Path, origin: int, patience: float) -> None:
        self.path = path
        self.origin = origin
        self._patience = patience
        self._database: Database | None = None
        self._opening = threading.Lock()
        self._closed = False
        if path.exists() and not path.is_dir():
            raise UsageError(f"the store {path} is not a directory")
        if (path / "cortex").is_dir():
            raise SdkError(
                f"{path} holds a store of the Rust net-mesh, which has a format of its own. To "
                f"move it, run `netdb snapshot --store {path} --out FILE` with that program, "
                "rename the directory, and run `netdb restore --from FILE --allow-origin-zero "
                f"--store {path}` with this one"
            )

    def close(self) -> None:
        with self._opening:
            self._closed = True
        if self._database:
            self._database.close()

    def exists(self) -> bool:
        return self._database is not None or (self.path / FILE_NAME).exists()

    @contextlib.contextmanager
    def transaction(self, *, write: bool, any_origin: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._opened().transaction(write=write) as db:
                [(bound,)] = db.execute("SELECT origin FROM store")
                if not any_origin and bound not in (None, self.origin - SHIFT):
                    raise SdkError(
                        f"the store {self.path} was restored under origin {bound + SHIFT}, not "
                        f"{self.origin}; pass --origin {bound + SHIFT}"
                    )
                yield db
        except NewerFormat as error:
            raise SdkError(
                f"{error}, or move the data: `netdb snapshot` with the newer program, then "
                "`netdb restore` into another directory with this one"
            ) from None

    def bind_origin(self, db: sqlite3.Connection) -> None:
        db.execute("UPDATE store SET origin = ?", (self.origin - SHIFT,))

    def _opened(self) -> Database:
        with self._opening:
            if self._closed:
                raise SdkError(f"the store {self.path} has been closed")
            self._database = self._database or Database(
                self.path / FILE_NAME,
                "the store",
                MIGRATIONS,
                patience=self._patience,
                concurrent_reads=True,
            )
            return self._database
