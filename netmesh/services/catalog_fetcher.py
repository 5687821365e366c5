"""Fetches the catalogues of listed providers, a few at a time, and then hangs up on them.

A fetch gives up its turn after a moment even if it has no answer, and providers that have failed
queue behind the others. So dead providers cannot starve live ones.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from netmesh.services.catalog_feed import ListedFeed

TURNS = 64
TURN_LENGTH = 0.25
REST_AFTER = 3.0
"""Seconds for which a connection is kept, since a call often follows a fetch."""


class Fetcher:
    def __init__(self, start: Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]) -> None:
        self._start = start
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[ListedFeed, None] = {}
        self._waiting_again: dict[ListedFeed, None] = {}
        self._running: dict[ListedFeed, asyncio.Task[None]] = {}
        self._turns: dict[ListedFeed, asyncio.TimerHandle] = {}
        self._rests: dict[ListedFeed, asyncio.TimerHandle] = {}

    def is_waiting(self, feed: object) -> bool:
        """For its first turn since it last answered."""
        return feed in self._waiting

    def request(self, feed: ListedFeed, *, at_once: bool = False) -> None:
        if feed in self._running:
            return
        self._dequeue(feed)
        feed.asked_at = self._loop.time()
        if at_once:
            self._launch(feed)
        else:
            (self._waiting_again if feed.failure else self._waiting)[feed] = None
            self._advance()

    def drop(self, feed: ListedFeed) -> None:
        self._dequeue(feed)
        if task := self._running.pop(feed, None):
            task.cancel()
        self._end_turn(feed)

    def close(self) -> None:
        self._waiting.clear()
        self._waiting_again.clear()
        for feed in list(self._running):
            self.drop(feed)

    def _dequeue(self, feed: ListedFeed) -> None:
        self._waiting.pop(feed, None)
        self._waiting_again.pop(feed, None)

    def _advance(self) -> None:
        while len(self._turns) < TURNS and (queue := self._waiting or self._waiting_again):
            feed = next(iter(queue))
            del queue[feed]
            if queue is self._waiting:
                feed.asked_at = self._loop.time()
            self._launch(feed)

    def _launch(self, feed: ListedFeed) -> None:
        if rest := self._rests.pop(feed, None):
            rest.cancel()
        self._turns[feed] = self._loop.call_later(TURN_LENGTH, self._end_turn, feed)
        self._running[feed] = self._start(self._fetch(feed))

    async def _fetch(self, feed: ListedFeed) -> None:
        try:
            await feed.fetch()
        finally:
            self._rests[feed] = self._loop.call_later(REST_AFTER, self._rest, feed)
        del self._running[feed]
        self._end_turn(feed)
        if feed.is_stale:
            self.request(feed)

    def _end_turn(self, feed: ListedFeed) -> None:
        if timer := self._turns.pop(feed, None):
            timer.cancel()
            self._advance()

    def _rest(self, feed: ListedFeed) -> None:
        del self._rests[feed]
        if not feed.peer.is_closed:
            feed.peer.rest()
