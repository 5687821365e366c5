"""The newest rows of a node's logs, kept for its next run. Each named ring has a length."""

from collections.abc import Sequence
from pathlib import Path

from netmesh.store.database import Database

_MIGRATIONS = [
    ["CREATE TABLE rows (ring TEXT, seq INTEGER, body BLOB NOT NULL, PRIMARY KEY (ring, seq))"]
]


class JournalFile:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, "the journal", _MIGRATIONS, patience=0.2)

    def close(self) -> None:
        self._database.close()

    def load(self, ring: str) -> list[bytes]:
        """Oldest first."""
        with self._database.transaction(write=False) as db:
            found = db.execute("SELECT body FROM rows WHERE ring = ? ORDER BY seq", [ring])
            return [body for (body,) in found]

    def append(self, ring: str, rows: Sequence[tuple[int, bytes]], keep: int) -> None:
        """Add rows, each with its number, and forget those `keep` or more behind the last."""
        with self._database.transaction() as db:
            db.execute("DELETE FROM rows WHERE ring = ? AND seq <= ?", [ring, rows[-1][0] - keep])
            db.executemany("REPLACE INTO rows VALUES (?, ?, ?)", ((ring, *row) for row in rows))
