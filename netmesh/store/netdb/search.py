"""One page of a filtered list, in order of key.

Each filter has an index in that order. The sparsest one is walked and the others are checked for
each of its entries, so that the cost follows the rarest filter and not the size of the store.
"""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from netmesh.base.limits import MIB
from netmesh.store.netdb.schema import SHIFT, Row, folded

PAGE_ROWS = 500
_PAGE_TEXT = MIB
_SAMPLE = 64
"""How many entries of an index are looked at to judge how sparse it is."""
_MOST_TRIGRAMS = 24
_MOST_ALTERNATIVES = 200
_IN_NO_TEXT = "XXX"


class _Index(NamedTuple):
    """A source of candidates. Its SQL calls it `walked`."""

    table: str
    key: str
    condition: str


class Search:
    def __init__(self, table: str, labels: Iterable[str], text: str) -> None:
        self._table = table
        self._values: dict[str, object] = {}
        self._indexes: list[_Index] = []
        self._checks: list[str] = []
        for number, label in enumerate(labels):
            self._values[f"label{number}"] = label
            self._indexes.append(_Index(f"{table}_labels", "key", f"label = :label{number}"))
            self._checks.append(
                f"EXISTS (SELECT 1 FROM {table}_labels "
                f"WHERE label = :label{number} AND key = walked.{{key}})"
            )
        self._text = self._values["text"] = folded(text)
        if text:
            self._checks.append(
                f"(SELECT instr(folded, :text) FROM {table}_text WHERE rowid = walked.{{key}})"
            )

    def page(self, db: sqlite3.Connection, start: int, most: int) -> tuple[list[Row], bool]:
        """Rows from the key `start` on, and whether more may follow."""
        values = self._values | {"start": start}
        indexes = self._indexes.copy()
        if self._text and (trigrams := self._trigram_query(db)):
            values["trigrams"] = trigrams
            name = f"{self._table}_text"
            indexes.append(_Index(name, "rowid", f"{name} MATCH :trigrams"))
        index = _sparsest(db, indexes, values) if indexes else _Index(self._table, "key", "1")
        checks = "".join(f" AND {check.format(key=index.key)}" for check in self._checks)
        query = (
            f"SELECT record.* FROM {index.table} AS walked "
            f"CROSS JOIN {self._table} AS record ON record.key = walked.{index.key} "
            f"WHERE {_from_start(index)}{checks} ORDER BY walked.{index.key} LIMIT :most"
        )
        rows, size = [], 0
        with contextlib.closing(db.execute(query, values | {"most": most})) as cursor:
            for row in cursor:
                rows.append(row)
                size += sum(len(cell) for cell in row if type(cell) is str)
                if size >= _PAGE_TEXT:
                    return rows, True
        return rows, len(rows) == most

    def _trigram_query(self, db: sqlite3.Connection) -> str | None:
        """Matches at least every record that holds the text. None if it is too common to help."""
        text = self._text
        if len(text) >= 3:
            starts = range(0, len(text) - 2, len(text) // _MOST_TRIGRAMS + 1)
            return _joined(" AND ", {text[start : start + 3] for start in starts})
        found = list(islice(self._trigrams_beginning(db, text), _MOST_ALTERNATIVES + 1))
        if len(found) > _MOST_ALTERNATIVES:
            return None
        return _joined(" OR ", found or [_IN_NO_TEXT])

    def _trigrams_beginning(self, db: sqlite3.Connection, prefix: str) -> Iterator[str]:
        # A savepoint flushes this transaction's own writes, which a seek would otherwise miss.
        db.execute("SAVEPOINT flush")
        db.execute("RELEASE flush")
        query = f"SELECT term FROM {self._table}_trigrams WHERE term >= ? LIMIT 1"
        least = prefix
        while (row := db.execute(query, (least,)).fetchone()) and row[0].startswith(prefix):
            yield row[0]
            least = row[0] + "\x01"


def _sparsest(db: sqlite3.Connection, indexes: list[_Index], values: dict[str, object]) -> _Index:
    def reach(index: _Index) -> int:
        query = (
            f"SELECT walked.{index.key} FROM {index.table} AS walked "
            f"WHERE {_from_start(index)} ORDER BY 1 LIMIT 1 OFFSET {_SAMPLE}"
        )
        row = db.execute(query, values).fetchone()
        return int(row[0]) if row else SHIFT

    return max(indexes, key=reach) if len(indexes) > 1 else indexes[0]


def _from_start(index: _Index) -> str:
    return f"{index.condition} AND walked.{index.key} >= :start"


def _joined(operator: str, trigrams: Iterable[str]) -> str:
    """The quotes keep a user's text from being read as syntax."""
    return operator.join('"' + each.replace('"', '""') + '"' for each in sorted(trigrams))
