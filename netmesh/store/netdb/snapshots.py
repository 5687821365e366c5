"""Snapshot files, written and read through temporary files so that memory stays bounded."""

import contextlib
import marshal
import mmap
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import cast

from netmesh.base import files
from netmesh.base.errors import SdkError
from netmesh.base.limits import MIB
from netmesh.store.netdb.schema import MEMORIES, SHIFT, TASKS, Model, Record
from netmesh.store.netdb.snapshot_format import Reader, framing
from netmesh.store.netdb.table import Table
from netmesh.wire.leb128 import Malformed

_CACHE_KIB = 32_768
"""A load appends to the index of every tag in turn, and so keeps a page of each in use."""


def section(table: Table[Record], encode: Callable[[Record], bytes]) -> Iterator[bytes]:
    # Lengths come before the records, and are known only after them.
    with tempfile.TemporaryFile() as spool:
        count = 0
        for record in table.all():
            spool.write(encode(record))
            count += 1
        head, tail = framing(table.next_seq, count, spool.tell())
        spool.seek(0)
        yield head
        yield from iter(partial(spool.read, MIB), b"")
        yield tail


class Staged:
    """A snapshot that has been checked to its last byte, and sorted by id.

    The original writes records in any order, and the text index is built quickly only in order.
    """

    def __init__(self, path: Path) -> None:
        self._next_seqs: dict[str, int] = {}
        self._db = sqlite3.connect("")
        try:
            with _mapped(path) as data:
                self.size = len(data)
                reader = Reader(data)
                self._stage(TASKS, reader, reader.task)
                self._stage(MEMORIES, reader, reader.memory)
                if not reader.at_end:
                    raise Malformed("more data follows its end")
        except BaseException as error:
            self.close()
            if isinstance(error, ValueError):
                raise SdkError(f"{path} is damaged, or is no NetDB snapshot: {error}") from None
            if isinstance(error, sqlite3.Error):
                raise SdkError(f"cannot sort {path} in the temporary directory: {error}") from None
            raise

    def close(self) -> None:
        self._db.close()

    def apply(self, db: sqlite3.Connection, model: Model[Record]) -> None:
        table = Table(db, model)
        db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        in_order = self._db.execute(f"SELECT row FROM {model.table} ORDER BY key")
        rows = (marshal.loads(row) for (row,) in in_order)
        if table.is_empty():
            table.load(rows)
        else:
            for record in map(model.from_row, rows):
                table.put(record, table.get(record.id))
        table.next_seq = max(table.next_seq, self._next_seqs[model.table])

    def _stage(self, model: Model[Record], reader: Reader, record: Callable[[], Record]) -> None:
        name = model.table
        rows = map(model.to_row, reader.section(record))
        self._db.execute(f"CREATE TABLE {name} (key, row)")
        self._db.executemany(
            f"INSERT INTO {name} VALUES (?, ?)", ((row[0], marshal.dumps(row)) for row in rows)
        )
        self._db.execute(f"CREATE INDEX {name}_in_order ON {name} (key, row)")
        query = f"SELECT key FROM {name} GROUP BY key HAVING count(*) > 1"
        if twice := self._db.execute(query).fetchone():
            raise Malformed(f"it holds {model.noun} {twice[0] + SHIFT} twice")
        self._next_seqs[name] = reader.next_seq


@contextlib.contextmanager
def _mapped(path: Path) -> Iterator[bytes]:
    with files.open_regular(path) as file:
        if not os.fstat(file.fileno()).st_size:
            raise Malformed("it is empty")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield cast(bytes, data)
