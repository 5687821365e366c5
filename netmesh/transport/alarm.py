"""One loop timer that stands for many deadlines."""

import asyncio
from collections.abc import Callable
from math import inf

_RESOLUTION = 0.001
"""uvloop rounds a shorter delay down to nothing, and would spin until the deadline."""


class Alarm:
    """Rings no later than the earliest time asked for, perhaps sooner, and then is unset."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, clock: Callable[[], float], ring: Callable[[], None]
    ) -> None:
        self._loop = loop
        self._clock = clock
        self._ring = ring
        self._handle: asyncio.TimerHandle | None = None
        self.set_for = inf

    def ring_by(self, when: float) -> None:
        if when < self.set_for:
            self.cancel()
            self.set_for = when
            self._handle = self._loop.call_later(max(when - self._clock(), _RESOLUTION), self._fire)

    def cancel(self) -> None:
        if self._handle is not None:
            self._handle.cancel()
        self._handle, self.set_for = None, inf

    def _fire(self) -> None:
        self._handle, self.set_for = None, inf
        self._ring()
