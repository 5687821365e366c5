"""Bounds on tables and rates."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(OrderedDict[K, V]):
    """A table that forgets its oldest entry to make room for a new one."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity = capacity

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        if len(self) > self._capacity:
            self.popitem(last=False)


class TokenBucket:
    """Allows `rate` events a second, and `burst` at once."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate = rate
        self._burst = burst
        self._full_at = float("-inf")

    def take(self, now: float) -> bool:
        full_at = max(self._full_at, now) + 1 / self._rate
        if (full_at - now) * self._rate > self._burst + 1e-6:
            return False
        self._full_at = full_at
        return True
