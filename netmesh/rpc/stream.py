"""A stream: ordered items in both directions, each direction under its own credit.

A reader grants credit as it reads, so one that falls behind stops its own writer and nothing else.
"""

import asyncio
from collections.abc import Callable
from typing import Self

from netmesh.base.errors import ProtocolError
from netmesh.base.limits import MAX_MESSAGE, MIB
from netmesh.rpc.batcher import Batcher
from netmesh.rpc.errors import RpcError, checked_body
from netmesh.wire.frames import Credit, End, Item
from netmesh.wire.status import Status

WINDOW = 4 * MIB
ITEM_COST = 128
"""Added to each item's length, so that the window bounds their number too."""


class Stream:
    """Iterate to read. `send` writes, and waits while the other side is behind."""

    def __init__(self, call: int, batcher: Batcher, *, credit: int) -> None:
        self._call = call
        self._batcher = batcher
        self._send = batcher.send
        self._changed = asyncio.Event()
        self._items: dict[int, bytes] = {}
        self.buffered = 0
        self._read = 0
        self._granted = WINDOW
        self._end: int | None = None
        self._credit = credit
        self._ended = False
        self._over = False
        self._error: RpcError | None = None
        self.written = 0
        self.wrote_last = False
        """Whether an item was sent after the last one was read."""

    async def send(self, item: bytes) -> None:
        item = checked_body(item, "item", may_have_run=True)
        if not self._may_send():
            await self._until(self._may_send)
        if self._over:
            raise self._error or RpcError(Status.CANCELLED, "the stream's handler has returned")
        if self._ended:
            raise RuntimeError("send() after end()")
        self._send(Item(self._call, item, self.written))
        self.written += len(item) + ITEM_COST
        self.wrote_last = True

    def end(self) -> None:
        """Send no more. The other side's iteration stops after the last item."""
        if not self._ended and not self._over:
            self._ended = True
            self._send(End(self._call, b"", self.written))

    async def finish(self) -> None:
        """For the caller: `end`, drop unread items, and wait for the handler's outcome."""
        self.end()
        async for _ in self:
            pass
        await self._until(lambda: self._over)
        if self._error:
            raise self._error

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        self.wrote_last = False
        while (item := self._items.pop(self._read, None)) is None:
            if self._end is not None and self._read >= self._end:
                if self._error:
                    raise self._error
                raise StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        self._read += len(item) + ITEM_COST
        self.buffered -= len(item) + ITEM_COST
        if self._granted - self._read <= WINDOW * 3 // 4 and not self._over:
            self._granted = self._read + WINDOW
            self._send(Credit(self._call, b"", self._granted))
        return item

    async def accepted(self) -> None:
        """Wait until the provider's gate has passed the stream, or raise its refusal."""
        await self._until(lambda: self._credit > 0 or self._over)
        if self._error and not self._credit and not self._items and not self._end:
            raise self._error

    def receive(self, frame: Item | End | Credit) -> None:
        if isinstance(frame, Item):
            self.buffered += len(frame.body) + ITEM_COST
            if frame.offset >= self._granted or self.buffered > WINDOW + MAX_MESSAGE + ITEM_COST:
                raise ProtocolError("a stream's items exceed its credit")
            self._items[frame.offset] = frame.body
        elif isinstance(frame, Credit):
            if frame.offset > self.written + WINDOW:
                raise ProtocolError("a stream's reader claims items that were never sent")
            self._credit = max(self._credit, frame.offset)
        else:
            self._end = frame.offset
        self._changed.set()

    def conclude(self, error: RpcError | None, end: int | None = None) -> None:
        """Record the outcome. The reader meets it at `end`, or after the items that it has."""
        if end is None:
            end = self._read
            while end in self._items:
                end += len(self._items[end]) + ITEM_COST
        self._end = end
        self._over = True
        self._error = error
        self._changed.set()

    @property
    def is_complete(self) -> bool:
        """The outcome is known and every item before it has arrived."""
        return self._over and self._read + self.buffered >= (self._end or 0)

    def _may_send(self) -> bool:
        return self._over or (self.written < self._credit and self._batcher.has_room(self._changed))

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()
