"""Messages on their way in. Each is delivered once, whole, as soon as it is complete."""

import io
from bisect import bisect_left, bisect_right
from collections.abc import Callable

from netmesh.base.errors import ProtocolError
from netmesh.protocol import flow
from netmesh.wire.record import Chunk

_MAX_GAPS = 16_384


class _Partial:
    __slots__ = ("_buffer", "_edges", "head", "size")

    def __init__(self, head: bytes, size: int) -> None:
        self.head = head
        self.size = size
        # BytesIO adopts these bytes and hands them back without a copy.
        self._buffer = io.BytesIO(bytes(size))
        self._edges: list[int] = []
        """The start and end of each run of bytes received, ascending."""

    def write(self, start: int, data: memoryview) -> bytes | None:
        """Store some bytes. Return the body once all of it is there."""
        end = start + len(data)
        if end > self.size or len(self._edges) > 2 * _MAX_GAPS:
            raise ProtocolError("a chunk does not fit its message")
        self._buffer.seek(start)
        self._buffer.write(data)
        edges = self._edges
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        # An odd position lies within a run, whose own edge then stands.
        edges[first:last] = [start, end][first % 2 : 2 - last % 2]
        return self._buffer.getvalue() if edges == [0, self.size] else None


class Inbox:
    """`admit(head, size)` is asked before a byte is buffered. A refused message is discarded."""

    def __init__(
        self, admit: Callable[[bytes, int], bool], deliver: Callable[[bytes, bytes], None]
    ) -> None:
        self._admit = admit
        self._deliver = deliver
        self._next_id = 0
        self._open: dict[int, _Partial | None] = {}
        """Every message below `_next_id` that is not finished; None if nothing of it has come."""
        self._open_bytes = 0

    def receive(self, chunk: Chunk) -> None:
        message, size, offset, head, data = chunk
        if message == self._next_id:
            self._next_id += 1
            partial = None
        elif message > self._next_id:
            self._skip_to(message)
            partial = None
        elif message in self._open:
            partial = self._open.pop(message)
        else:
            return

        if partial is None:
            if not size or not self._admit(head, size):
                return
            if len(data) == size:
                self._deliver(head, bytes(data))
                return
            partial = self._reserve(head, size)

        body = partial.write(offset, data) if size else None
        if size and body is None:
            self._open[message] = partial
            return
        self._open_bytes -= partial.size
        if body is not None:
            self._deliver(partial.head, body)

    def _skip_to(self, message: int) -> None:
        if len(self._open) + message - self._next_id > flow.MAX_OPEN_MESSAGES:
            raise ProtocolError("too many messages are unfinished")
        self._open.update(dict.fromkeys(range(self._next_id, message)))
        self._next_id = message + 1

    def _reserve(self, head: bytes, size: int) -> _Partial:
        self._open_bytes += size
        if self._open_bytes > flow.MAX_OPEN_BYTES or len(self._open) > flow.MAX_OPEN_MESSAGES:
            raise ProtocolError("unfinished messages exceed the flow-control budget")
        return _Partial(head, size)
