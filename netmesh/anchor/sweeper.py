"""Returns the memory of pages that have gone.

Their sockets and mesh connections are cycles, which an idle process would never collect.
"""

import asyncio
import gc

DELAY = 5.0
"""Seconds in which a page's connections finish closing."""
_SHARE = 8
"""A collection visits every page that stays, so it waits until an eighth as many have gone."""


class Sweeper:
    def __init__(self) -> None:
        self._gone = 0
        self._due = asyncio.Event()

    def note_departure(self, staying: int) -> None:
        self._gone += 1
        if self._gone * _SHARE >= staying:
            self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            self._gone = 0
            await asyncio.sleep(DELAY)
            gc.collect()
