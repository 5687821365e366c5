"""A channel's latest batches, encoded once and shared by all of its subscribers.

Each subscriber has only a place in it. So one that is slow or away costs no further memory, and
what it has missed can be counted.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from netmesh.base.changes import Changes
from netmesh.base.limits import MIB
from netmesh.contracts.channels import Cursor

MAX_BYTES = 16 * MIB
MAX_AGE = 120.0

_ENTRY_COST = 512


class Entry(NamedTuple):
    item: bytes
    messages: int
    origin: frozenset[int]
    """The subnets that its publisher was in."""
    added_at: float


class Backlog:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.start = self.end = Cursor(os.urandom(8))
        self.size = 0
        self.changes = Changes()
        self._entries: dict[int, Entry] = {}
        self._clock = clock

    def add(self, item: bytes, messages: int, origin: frozenset[int]) -> None:
        self._entries[self.end.batch] = entry = Entry(item, messages, origin, self._clock())
        self.end = after(self.end, entry)
        self.size += len(item) + _ENTRY_COST
        self.trim()
        self.changes.notify()

    def at(self, cursor: Cursor) -> Entry | None:
        return self._entries.get(cursor.batch)

    def trim(self) -> None:
        too_old = self._clock() - MAX_AGE
        while (entry := self.at(self.start)) and (
            self.size > MAX_BYTES or entry.added_at < too_old
        ):
            del self._entries[self.start.batch]
            self.start = after(self.start, entry)
            self.size -= len(entry.item) + _ENTRY_COST


def after(cursor: Cursor, entry: Entry) -> Cursor:
    return Cursor(cursor.epoch, cursor.batch + 1, cursor.sequence + entry.messages)
