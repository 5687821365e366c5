"""One deadline for each of many things."""

import heapq
from collections.abc import Hashable
from itertools import count
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Timers(Generic[T]):
    """A timer only ever moves earlier. Firing too soon is cheaper than moving it on every send."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int]] = []
        self._armed: dict[T, tuple[float, int]] = {}
        self._owners: dict[int, T] = {}
        self._serials = count()
        self.deadline = inf

    def fire_by(self, owner: T, when: float) -> None:
        armed = self._armed.get(owner)
        if when < (armed[0] if armed else inf):
            self.cancel(owner)
            entry = self._armed[owner] = (when, next(self._serials))
            self._owners[entry[1]] = owner
            heapq.heappush(self._heap, entry)
            self.deadline = self._heap[0][0]

    def cancel(self, owner: T) -> None:
        if armed := self._armed.pop(owner, None):
            del self._owners[armed[1]]

    def take_due(self, now: float) -> list[T]:
        due: list[T] = []
        heap = self._heap
        while heap and (heap[0][0] <= now or heap[0][1] not in self._owners):
            owner = self._owners.get(heapq.heappop(heap)[1])
            if owner is not None:
                self.cancel(owner)
                due.append(owner)
        self.deadline = heap[0][0] if heap else inf
        return due
