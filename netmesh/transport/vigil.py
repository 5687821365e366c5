"""Keeps the event loop from sleeping between datagrams that come in quick succession.

Waking an idle core can take a quarter of a round trip on one machine or a fast LAN. The loop polls
only after a streak of gaps shorter than the window, and for one window, so sparse traffic costs
nothing. It yields the core at each turn to whatever else wants it.
"""

import asyncio
import os
from time import monotonic

_WINDOW = 0.0004
_STREAK = 4


class Vigil:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._soon = loop.call_soon
        self._idle_since = self._until = 0.0
        self._streak = 0

    def note_work(self, began: float) -> None:
        """Some input that arrived at `began` has now been dealt with."""
        now = monotonic()
        self._streak = self._streak + 1 if began - self._idle_since < _WINDOW else 0
        if self._streak >= _STREAK:
            if not self._until:
                self._soon(self._turn)
            self._until = now + _WINDOW
        self._idle_since = now

    def _turn(self) -> None:
        if monotonic() < self._until:
            os.sched_yield()
            self._soon(self._turn)
        else:
            self._until = 0.0
