"""The operations on tasks and on memories."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from netmesh.base.errors import UsageError
from netmesh.store.netdb.directory import Directory
from netmesh.store.netdb.records import (
    MAX_FILTER_TAGS,
    STATUSES,
    Change,
    Memory,
    RecordExists,
    Task,
    UnknownRecord,
    checked_number,
    checked_tags,
    checked_text,
)
from netmesh.store.netdb.schema import SHIFT, Model, Record, pin_label, tag_label
from netmesh.store.netdb.search import PAGE_ROWS, Search
from netmesh.store.netdb.table import Table


class _Collection(Generic[Record]):
    def __init__(self, directory: Directory, model: Model[Record]) -> None:
        self._directory = directory
        self._model: Model[Record] = model

    def get(self, id: int) -> Record:
        """Raises `UnknownRecord`, as does every change to an id that is not there."""
        self._require_store(id)
        with self._directory.transaction(write=False) as db:
            return self._known(id, Table(db, self._model).get(id))

    def delete(self, id: int) -> Change:
        self._require_store(id)

        def nothing(old: Record | None, now: int) -> None:
            self._known(id, old)

        return self._write("deleted", id, nothing)

    def _update(self, verb: str, id: int, **fields: Any) -> Change:
        self._require_store(id)
        return self._write(
            verb, id, lambda old, now: self._known(id, old)._replace(updated_ns=now, **fields)
        )

    def _write(
        self, verb: str, id: int, change: Callable[[Record | None, int], Record | None]
    ) -> Change:
        """Replace a record by what `change` makes of it and of the time."""
        checked_number(id, "an id")
        with self._directory.transaction(write=True) as db:
            table = Table(db, self._model)
            old = table.get(id)
            if new := change(old, time.time_ns()):
                table.put(new, old)
            elif old:
                table.remove(old)
            seq = table.next_seq
            table.next_seq = seq + 1
        return Change(f"{self._model.noun}_{verb}", id, seq)

    def _list(
        self, labels: Iterable[str], text: str, after: int | None, limit: int | None
    ) -> Iterator[Record]:
        search = Search(self._model.table, labels, checked_text(text, "the text"))
        first = 0 if after is None else checked_number(after, "after") + 1
        most = 2**64 if limit is None else checked_number(limit, "the limit")
        return self._pages(search, first - SHIFT, most)

    def _pages(self, search: Search, start: int, left: int) -> Iterator[Record]:
        # No transaction stays open between pages, so the caller may write, or never finish.
        more = self._directory.exists()
        while more and left and start < SHIFT:
            with self._directory.transaction(write=False) as db:
                rows, more = search.page(db, start, min(left, PAGE_ROWS))
            yield from map(self._model.from_row, rows)
            if more:
                start, left = rows[-1][0] + 1, left - len(rows)

    def _require_store(self, id: int) -> None:
        checked_number(id, "an id")
        if not self._directory.exists():
            self._known(id, None)

    def _known(self, id: int, record: Record | None) -> Record:
        if record is None:
            raise UnknownRecord(f"the store {self._directory.path} has no {self._model.noun} {id}")
        return record


class Tasks(_Collection[Task]):
    def create(self, id: int, title: str, *, replace: bool = False) -> Change:
        """Raises `RecordExists` if the id is taken, unless `replace` starts that task afresh."""
        checked_text(title, "the title")

        def created(old: Task | None, now: int) -> Task:
            if old and not replace:
                raise RecordExists(f"task {id} exists; rename it, or pass --force to replace it")
            return Task(id, title, "Pending", now, now)

        return self._write("created", id, created)

    def rename(self, id: int, title: str) -> Change:
        return self._update("renamed", id, title=checked_text(title, "the title"))

    def complete(self, id: int) -> Change:
        return self._update("completed", id, status="Completed")

    def list(
        self,
        *,
        status: str | None = None,
        text: str = "",
        after: int | None = None,
        limit: int | None = None,
    ) -> Iterator[Task]:
        """The tasks that pass every filter, by id. `text` is part of the title, in any case."""
        labels = [] if status is None else [checked_text(status, "the status").strip().title()]
        if not set(labels) <= set(STATUSES):
            raise UsageError(f"the status must be pending or completed, not {status!r}")
        return self._list(labels, text, after, limit)


class Memories(_Collection[Memory]):
    def store(
        self, id: int, content: str, *, tags: Iterable[str] = (), source: str = "sdk"
    ) -> Change:
        """Storing under an id again keeps only its `created_ns` and `pinned`."""
        checked_text(content, "the content")
        checked_text(source, "the source")
        kept_tags = checked_tags(tags)

        def stored(old: Memory | None, now: int) -> Memory:
            created, pinned = (old.created_ns, old.pinned) if old else (now, False)
            return Memory(id, content, kept_tags, source, created, now, pinned)

        return self._write("stored", id, stored)

    def retag(self, id: int, tags: Iterable[str]) -> Change:
        return self._update("retagged", id, tags=checked_tags(tags))

    def pin(self, id: int) -> Change:
        return self._update("pinned", id, pinned=True)

    def unpin(self, id: int) -> Change:
        return self._update("unpinned", id, pinned=False)

    def list(
        self,
        *,
        tags: Iterable[str] = (),
        pinned: bool | None = None,
        text: str = "",
        after: int | None = None,
        limit: int | None = None,
    ) -> Iterator[Memory]:
        """The memories that pass every filter, by id. `text` is part of the content."""
        labels = [tag_label(tag) for tag in checked_tags(tags, MAX_FILTER_TAGS)]
        if pinned is not None:
            labels.append(pin_label(pinned))
        return self._list(labels, text, after, limit)
