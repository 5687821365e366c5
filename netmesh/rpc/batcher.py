"""Turns frames into messages: small ones together, once a loop turn; large ones alone.

The items of streams, which can be megabytes ahead of their readers, queue apart from calls.
"""

import asyncio

from netmesh.base.limits import MAX_HELD_BYTES, MAX_SERVICE_NAME
from netmesh.protocol.connection import Connection
from netmesh.wire import frames
from netmesh.wire.frames import MAX_BATCH, MAX_INLINE_BODY, Frame, Item

_FRAME_COST = frames.FRAME_OVERHEAD + MAX_SERVICE_NAME
_FULL = MAX_BATCH - MAX_INLINE_BODY - 2 * _FRAME_COST
_BACKED_UP = MAX_HELD_BYTES // 2


class Batcher:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._outbox = connection.sender.outbox
        self._frames: list[Frame] = []
        self._items: list[Frame] = []
        self._size = 0
        self._stalled: set[asyncio.Event] = set()

    @property
    def held(self) -> int:
        """Bytes that the peer has yet to acknowledge."""
        return self._outbox.held + self._size

    def has_room(self, changed: asyncio.Event) -> bool:
        """Whether a writer that can wait should go on. If not, `changed` is set once it should."""
        if self._outbox.held < _BACKED_UP:
            return True
        self._stalled.add(changed)
        return False

    def send(self, frame: Frame) -> None:
        size = len(frame.body)
        if size > MAX_INLINE_BODY:
            body, frame.body = frame.body, b""
            self._outbox.add(frames.encode(frame), body, frame.call, bulk=True)
            self.connection.wake()
            return
        if not self._size:
            self.connection.wake()
        (self._items if type(frame) is Item else self._frames).append(frame)
        self._size += size + _FRAME_COST
        if self._size > _FULL:
            self.collect()

    def withdraw(self, call: int) -> None:
        """Stop sending a call's large frames."""
        self._outbox.withdraw(call)
        self.connection.wake()

    def collect(self) -> None:
        while self._stalled and self._outbox.held < _BACKED_UP:
            self._stalled.pop().set()
        if self._frames:
            self._outbox.add(b"", frames.encode(self._frames))
            self._frames.clear()
        if self._items:
            self._outbox.add(b"", frames.encode(self._items), bulk=True)
            self._items.clear()
        self._size = 0
