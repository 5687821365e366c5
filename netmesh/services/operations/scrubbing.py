"""Reading a node's replicas again, to find damage while there is a copy to mend it from."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from math import inf

from netmesh.base.changes import wait_for_event
from netmesh.base.errors import NetMeshError
from netmesh.base.log_marks import marks
from netmesh.contracts.content_ref import digest
from netmesh.services.transfer.offload import in_thread
from netmesh.store.content import ContentStore

log = logging.getLogger(__name__)

INTERVAL = 6 * 3600.0
_INTERVAL_IF_DAMAGED = 60.0
"""Its owner may stage it again."""
_REST = 9
"""Times as long as the work took, so that checking takes a tenth of the time."""
_CHUNKS_AT_ONCE = 16


class Scrubber:
    def __init__(self, store: Callable[[], ContentStore], on_change: Callable[[], None]) -> None:
        self.damaged: set[bytes] = set()
        self._store, self._on_change = store, on_change
        self._due: dict[bytes, float] = {}
        self._news = asyncio.Event()
        self._clock = asyncio.get_running_loop().time

    def watch(self, contents: Iterable[bytes]) -> None:
        """Exactly these. One that is new is checked at once."""
        if (due := {each: self._due.get(each, -inf) for each in contents}) != self._due:
            self._due = due
            self.damaged &= due.keys()
            self._news.set()

    def suspect(self, content: bytes) -> None:
        if content in self._due:
            self._due[content] = -inf
            self._news.set()

    def trust(self, content: bytes) -> None:
        """It has just been written, and was checked on the way."""
        self.damaged.discard(content)
        self._due[content] = self._clock() + INTERVAL
        self._news.set()

    async def run(self) -> None:
        while True:
            self._news.clear()
            first = min(self._due, key=self._due.__getitem__, default=None)
            if first and self._due[first] <= self._clock():
                await self._check(first)
            else:
                await wait_for_event(
                    self._news, self._due[first] - self._clock() if first else None
                )

    async def _check(self, content: bytes) -> None:
        self._due[content] = due = self._clock() + INTERVAL
        fault = await self._fault_in(content)
        if self._due.get(content) not in (due, -inf):
            return  # It has been written again, or let go.
        if fault:
            self._due[content] = self._clock() + _INTERVAL_IF_DAMAGED
        if bool(fault) != (content in self.damaged):
            self.damaged ^= {content}
            self._on_change()
            if fault:
                words = "the replica of %s is damaged, and no longer counts: %s"
                log.warning(words, content.hex()[:16], fault, extra=marks(failure="replica"))

    async def _fault_in(self, content: bytes) -> str | None:
        try:
            hashes = await in_thread((store := self._store()).chunks_of, content)
            for start in range(0, len(hashes), _CHUNKS_AT_ONCE):
                began, some = self._clock(), hashes[start : start + _CHUNKS_AT_ONCE]
                if altered := await in_thread(_altered, store, some):
                    return f"the chunk {altered.hex()[:16]} does not match its hash"
                await asyncio.sleep(_REST * (self._clock() - began))
        except (NetMeshError, OSError) as error:
            return str(error)
        return None


def _altered(store: ContentStore, hashes: list[bytes]) -> bytes | None:
    return next((hash for hash in hashes if digest(store.read([hash])) != hash), None)
