"""Fetches chunks in batches, verifies each, and changes holder when one fails.

It knows nothing of where chunks go, so it fills a destination or a store alike.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

import msgspec

from netmesh.base import ids
from netmesh.base.errors import SdkError
from netmesh.base.tasks import stop_tasks
from netmesh.contracts import transfer as wire
from netmesh.contracts.content_ref import CHUNK_SIZE, Chunk, digest
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services.transfer.search import Failures, Search, may_pass
from netmesh.wire.status import NOT_OFFERED, Status

log = logging.getLogger(__name__)

Pieces = list[tuple[Chunk, memoryview]]

CONCURRENCY = 4
PATIENCE = 120.0
"""Seconds for which a transfer that has lost its holder waits for it, or for another."""
STALLED_AFTER = 20.0
"""Seconds without a reply after which a holder that is alive is left, if there is another."""
LONGEST_STALL = 600.0
"""The same if there is none. It leaves time for one reply on a link of 7 kB/s."""
_LOOK_EVERY = 5.0
_PAUSE = 0.25
_FAREWELL = 0.5


class TransferCancelled(SdkError):
    """Someone cancelled the transfer at its holder."""


class Fetcher:
    def __init__(self, search: Search, content: bytes, concurrency: int = CONCURRENCY) -> None:
        self.transfer_id = secrets.randbits(48)  # Every reader of JSON keeps this many bits.
        self.received = self.total = 0
        """What holders are told of the progress. The user of the fetcher keeps these."""
        self.fetched = 0
        self.suppliers: dict[Peer, None] = {}
        """The holders that have supplied something, the latest last."""
        self._search = search
        self._content = content
        self._concurrency = concurrency
        self._clock = asyncio.get_running_loop().time
        self._holder: Peer | None = None
        self._choosing = asyncio.Lock()
        self._lost_at: float | None = None
        self._losses: Failures = {}
        self._stalled: Failures = {}
        """Never turned to in a stall, or a slow link would have two holders take turns for ever."""
        self._answered_at: dict[Peer, float] = {}

    async def size_of(self, hash: bytes) -> int:
        """As a holder claims. The chunk's hash will bear it out or not."""
        self._holder, size = await self._find(hash, {})
        return size

    async def fetch(
        self, chunks: Iterable[Chunk], keep: Callable[[Pieces], Awaitable[None]]
    ) -> None:
        """Pass every chunk to `keep`, verified, in batches and in any order."""
        queue = batches(chunks)

        async def work() -> None:
            for batch in queue:
                await keep(await self._fetch_batch(batch))

        workers = [asyncio.create_task(work()) for _ in range(self._concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            await stop_tasks(workers)

    async def end(self) -> None:
        """Take the transfer off the list of its holder, which otherwise forgets it in time."""
        if self._holder:
            with contextlib.suppress(RpcError):
                await self._holder.call(wire.FETCH, self._request([]), timeout=_FAREWELL)

    async def _fetch_batch(self, batch: list[Chunk]) -> Pieces:
        refusals: Failures = {}
        while True:
            async with self._choosing:
                if self._holder is None or self._holder in refusals:
                    self._holder, _ = await self._find(batch[0].hash, refusals)
                holder = self._holder
            try:
                if (reply := await self._ask(holder, batch, refusals)) is None:
                    continue
                pieces = _verified(
                    batch, reply
                )  # Here, while the reply is in the processor's cache.
            except RpcError as error:
                await self._note_failure(holder, error, refusals)
                continue
            self.fetched += len(reply)
            self.suppliers.pop(holder, None)
            self.suppliers[holder] = self._lost_at = None
            self._losses.clear()
            return pieces

    async def _ask(self, holder: Peer, batch: list[Chunk], refusals: Failures) -> bytes | None:
        """The reply, or None if the holder has stalled and another has been chosen."""
        asked_at = self._clock()
        call = asyncio.create_task(holder.call(wire.FETCH, self._request(batch)))
        try:
            while not (await asyncio.wait([call], timeout=_LOOK_EVERY))[0]:
                # Replies come one after another, so a request may wait its turn for long.
                quiet = self._clock() - max(asked_at, self._answered_at.get(holder, asked_at))
                if quiet < STALLED_AFTER:
                    continue
                stall = RpcError(Status.TIMEOUT, f"it has sent no chunk for {quiet:.0f} s")
                self._stalled[holder] = stall
                if await self._choose_other(batch[0].hash, refusals) and not call.done():
                    log.info("leaving the holder %s: %s", _name(holder), stall.message)
                    return None
                if quiet > LONGEST_STALL and not call.done():
                    raise self._search.explain({holder: stall})
            self._answered_at[holder] = self._clock()
            return call.result()
        finally:
            await stop_tasks([call])
            if not call.cancelled():
                call.exception()  # Retrieved, so that asyncio does not log it.

    async def _choose_other(self, hash: bytes, refusals: Failures) -> bool:
        async with self._choosing:
            avoided = refusals | self._stalled
            if self._holder is None or self._holder in avoided:
                if not (found := await self._search.find(hash, avoided)):
                    return False
                self._holder, _ = found
            return True

    async def _note_failure(self, holder: Peer, error: RpcError, refusals: Failures) -> None:
        name = _name(holder)
        if error.status == wire.CANCELLED:
            raise TransferCancelled(f"the transfer was cancelled at its holder, {name}")
        log.info("the holder %s failed: %s", name, error.message)
        if not self._may_recover(holder, error):
            refusals[holder] = error
            return
        if self._holder is holder:
            self._holder = None
        self._losses[holder] = error
        self._lost_at = self._lost_at or self._clock()
        if self._has_waited_enough():
            raise self._search.explain(self._losses)
        await asyncio.sleep(_PAUSE)

    async def _find(self, hash: bytes, refusals: Failures) -> tuple[Peer, int]:
        """Waits only for a holder that was there before: a wrong ref must fail at once."""
        while True:
            failures = refusals.copy()
            if found := await self._search.find(hash, failures):
                return found
            refusals |= {
                p: error for p, error in failures.items() if not self._may_recover(p, error)
            }
            # A reply that was still on its way may have cleared the loss of its sender.
            known = self._losses | {p: e for p, e in failures.items() if p in self.suppliers}
            if lost := {peer: error for peer, error in known.items() if peer not in refusals}:
                self._lost_at = self._lost_at or self._clock()
            if not lost or self._has_waited_enough():
                raise self._search.explain(lost | failures)
            await asyncio.sleep(_PAUSE)

    def _may_recover(self, holder: Peer, error: RpcError) -> bool:
        """A holder that is restarting has its socket open a little before it serves its store."""
        is_unserved = error.status in NOT_OFFERED
        return may_pass(error) or (is_unserved and holder in self.suppliers)

    def _has_waited_enough(self) -> bool:
        return self._lost_at is not None and self._clock() - self._lost_at > PATIENCE

    def _request(self, batch: Sequence[Chunk]) -> bytes:
        hashes = [chunk.hash for chunk in batch]
        fetch = wire.Fetch(self.transfer_id, self._content, self.received, self.total, hashes)
        return msgspec.msgpack.encode(fetch)


def batches(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    batch: list[Chunk] = []
    size = 0
    for chunk in chunks:
        if size + chunk.size > CHUNK_SIZE or len(batch) == wire.MAX_BATCH:
            yield batch
            batch, size = [], 0
        batch.append(chunk)
        size += chunk.size
    if batch:
        yield batch


def _name(holder: Peer) -> str:
    return ids.format_id(holder.contact.node_id)


def _verified(batch: list[Chunk], reply: bytes) -> Pieces:
    pieces, rest = [], memoryview(reply)
    for chunk in batch:
        data, rest = rest[: chunk.size], rest[chunk.size :]
        if len(data) != chunk.size or digest(data) != chunk.hash:
            raise RpcError(
                Status.INTERNAL,
                f"its chunk {chunk.hash.hex()[:16]} is corrupt; staging it there again mends it",
            )
        pieces.append((chunk, data))
    return pieces
