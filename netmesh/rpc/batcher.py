"""Turns frames into messages: small ones together, once a loop turn; large ones alone."""

from netmesh.base.limits import MAX_SERVICE_NAME
from netmesh.protocol.connection import Connection
from netmesh.wire import frames
from netmesh.wire.frames import MAX_BATCH, MAX_INLINE_BODY, Frame

_FRAME_COST = frames.FRAME_OVERHEAD + MAX_SERVICE_NAME
_FULL = MAX_BATCH - MAX_INLINE_BODY - 2 * _FRAME_COST


class Batcher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outbox = connection.sender.outbox
        self._frames: list[Frame] = []
        self._size = 0

    @property
    def held(self) -> int:
        """Bytes that the peer has yet to acknowledge."""
        return self._outbox.held + self._size

    def send(self, frame: Frame) -> None:
        size = len(frame.body)
        if size > MAX_INLINE_BODY:
            body, frame.body = frame.body, b""
            self._outbox.add(frames.encode(frame), body, frame.call)
            self._connection.wake()
            return
        if not self._frames:
            self._connection.wake()
        self._frames.append(frame)
        self._size += size + _FRAME_COST
        if self._size > _FULL:
            self.collect()

    def withdraw(self, call: int) -> None:
        """Stop sending a call's large frames."""
        self._outbox.withdraw(call)
        self._connection.wake()

    def collect(self) -> None:
        if self._frames:
            self._outbox.add(b"", frames.encode(self._frames))
            self._frames.clear()
            self._size = 0
