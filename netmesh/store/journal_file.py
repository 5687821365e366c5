"""The newest rows of a node's logs, kept for its next run. They are saved in batches."""

from pathlib import Path

from netmesh.store.database import Database

_MIGRATIONS = [
    ["CREATE TABLE batches (ring TEXT, seq INTEGER, body BLOB NOT NULL, PRIMARY KEY (ring, seq))"]
]


class JournalFile:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, "the journal", _MIGRATIONS, patience=0.2)

    def close(self) -> None:
        self._database.close()

    def load(self, ring: str) -> list[bytes]:
        """Oldest first."""
        with self._database.transaction(write=False) as db:
            found = db.execute("SELECT body FROM batches WHERE ring = ? ORDER BY seq", [ring])
            return [body for (body,) in found]

    def append(self, ring: str, last: int, batch: bytes, keep: int) -> None:
        """Add a batch that ends with the row `last`, and forget any that ends `keep` rows back."""
        with self._database.transaction() as db:
            db.execute("DELETE FROM batches WHERE ring = ? AND seq <= ?", [ring, last - keep])
            db.execute("REPLACE INTO batches VALUES (?, ?, ?)", [ring, last, batch])
