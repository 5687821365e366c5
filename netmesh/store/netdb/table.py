"""One kind of record within a transaction. A write keeps the table and its indexes in step."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Generic

from netmesh.store.netdb.schema import SHIFT, Model, Record, Row, indexed


class Table(Generic[Record]):
    def __init__(self, db: sqlite3.Connection, model: Model[Record]) -> None:
        self._db = db
        self._model: Model[Record] = model
        self._name = model.table

    def get(self, id: int) -> Record | None:
        query = f"SELECT * FROM {self._name} WHERE key = ?"
        row = self._db.execute(query, (id - SHIFT,)).fetchone()
        return None if row is None else self._model.from_row(row)

    def all(self) -> Iterator[Record]:
        rows = self._db.execute(f"SELECT * FROM {self._name} ORDER BY key")
        return map(self._model.from_row, rows)

    def is_empty(self) -> bool:
        return not self._db.execute(f"SELECT 1 FROM {self._name} LIMIT 1").fetchone()

    def put(self, record: Record, old: Record | None) -> None:
        """`old` is what `get` returns for the id."""
        row = self._model.to_row(record)
        key, text = row[:2]
        marks = ",".join("?" * len(row))
        self._db.execute(f"INSERT OR REPLACE INTO {self._name} VALUES ({marks})", row)
        self._relabel(key, old, record)
        if old is None or self._model.to_row(old)[1] != text:
            self._db.execute(
                f"INSERT OR REPLACE INTO {self._name}_text (rowid, folded) VALUES (?, ?)",
                (key, indexed(text)),
            )

    def remove(self, old: Record) -> None:
        key = old.id - SHIFT
        self._db.execute(f"DELETE FROM {self._name} WHERE key = ?", (key,))
        self._db.execute(f"DELETE FROM {self._name}_text WHERE rowid = ?", (key,))
        self._relabel(key, old, None)

    def clear(self) -> None:
        for table in (self._name, f"{self._name}_labels", f"{self._name}_text"):
            # Deleting from the text index would take each record's text apart again.
            [(definition,)] = self._db.execute(
                "SELECT sql FROM sqlite_master WHERE name = ?", (table,)
            )
            self._db.execute(f"DROP TABLE {table}")
            self._db.execute(definition)
        self.next_seq = 0

    def load(self, rows: Iterable[Row]) -> None:
        """Fill an empty table, from rows in order of key, far more quickly than `put` would."""
        db, name = self._db, self._name
        marks = ",".join("?" * len(db.execute(f"SELECT * FROM {name}").description))
        db.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
        labels = (
            (label, record.id - SHIFT)
            for record in self.all()
            for label in self._model.labels(record)
        )
        db.executemany(f"INSERT INTO {name}_labels VALUES (?, ?)", labels)
        texts = ((row[0], indexed(row[1])) for row in db.execute(f"SELECT * FROM {name}"))
        db.executemany(f"INSERT INTO {name}_text (rowid, folded) VALUES (?, ?)", texts)
        # One run in the text index, so that later writes inherit no merging.
        db.execute(f"INSERT INTO {name}_text ({name}_text) VALUES ('optimize')")

    @property
    def next_seq(self) -> int:
        [(seq,)] = self._db.execute("SELECT next FROM sequences WHERE name = ?", (self._name,))
        return int(seq)

    @next_seq.setter
    def next_seq(self, seq: int) -> None:
        self._db.execute("UPDATE sequences SET next = ? WHERE name = ?", (seq, self._name))

    def _relabel(self, key: int, old: Record | None, new: Record | None) -> None:
        before = self._model.labels(old) if old else set()
        after = self._model.labels(new) if new else set()
        for label in before - after:
            query = f"DELETE FROM {self._name}_labels WHERE label = ? AND key = ?"
            self._db.execute(query, (label, key))
        for label in after - before:
            self._db.execute(f"INSERT INTO {self._name}_labels VALUES (?, ?)", (label, key))
