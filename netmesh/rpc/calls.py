"""The calls that this side has made on one connection. Each gets exactly one outcome."""

import asyncio
from math import ceil, inf

from netmesh.base.limits import MAX_MESSAGE
from netmesh.rpc.batcher import Batcher
from netmesh.rpc.deadlines import Deadlines
from netmesh.rpc.errors import RpcError
from netmesh.rpc.stream import Stream
from netmesh.transport.driver import Driver
from netmesh.wire.frames import Call, Cancel, Credit, End, Frame, Item, Open, Refusal, Reply
from netmesh.wire.status import Status

_LONGEST_TIMEOUT_MS = 2**53
_SMALLEST_HALF = 12
"""Fewer calls than this do not repay a datagram of their own."""


class Calls:
    def __init__(self, driver: Driver, batcher: Batcher, first_id: int) -> None:
        self.replies: dict[int, asyncio.Future[bytes]] = {}
        self.streams: dict[int, Stream] = {}
        self._next_id = first_id
        self._batcher = batcher
        self._most_open = self._half = 0
        self._create_future = driver.loop.create_future
        self._deadlines = Deadlines(driver, self._expire)

    def call(
        self, service: str, request: bytes, timeout: float
    ) -> tuple[int, asyncio.Future[bytes]]:
        call = self._next_id = self._next_id + 2
        reply = self.replies[call] = self._create_future()
        timeout_ms = 0 if timeout == inf else self._time(call, timeout)
        self._batcher.send(Call(call, request, service, timeout_ms))
        # Calls that go out in one batch come back in one, and the two ends would take turns for
        # ever. So half of such a burst goes ahead, and both ends work at once.
        open_calls = len(self.replies)
        if open_calls == 1:
            if self._most_open == 1:  # One at a time: there is nothing to wait for.
                self._batcher.connection.hurry()
            self._half, self._most_open = self._most_open // 2, 1
        elif open_calls > self._most_open:
            self._most_open = open_calls
            if open_calls == self._half >= _SMALLEST_HALF:
                self._batcher.connection.hurry()
        return call, reply

    def open(self, service: str, timeout: float) -> tuple[int, Stream]:
        call = self._next_id = self._next_id + 2
        stream = self.streams[call] = Stream(call, self._batcher, credit=0)
        timeout_ms = 0 if timeout == inf else self._time(call, timeout)
        self._batcher.send(Open(call, b"", service, timeout_ms))
        return call, stream

    def cancel(self, call: int, error: RpcError | None = None) -> None:
        """Give a call up, if it is still in progress, and tell the provider."""
        if call in self.replies or call in self.streams:
            self._batcher.send(Cancel(call, b""))
            self._fail(call, error or RpcError(Status.CANCELLED, "the call was cancelled"))

    def admit(self, head: Frame, size: int) -> bool:
        if size > MAX_MESSAGE:
            self.cancel(head.call, RpcError.too_large("reply", size, may_have_run=True))
        return head.call in self.replies or head.call in self.streams

    def receive(self, frame: Frame) -> None:
        call = frame.call
        if type(frame) is Reply and not frame.status and call in self.replies:
            self._deadlines.discard(call)
            reply = self.replies.pop(call)
            if not reply.done():
                reply.set_result(frame.body)
        elif (stream := self.streams.get(call)) is not None and not isinstance(frame, Refusal):
            self._receive_for_stream(stream, frame)
        elif isinstance(frame, Reply | Refusal):
            self._fail(call, RpcError.from_frame(frame))

    def close(self, status: Status, message: str) -> None:
        for call in [*self.replies, *self.streams]:
            self._fail(call, RpcError(status, message))
        self._deadlines.close()

    def _receive_for_stream(self, stream: Stream, frame: Frame) -> None:
        if isinstance(frame, Reply):
            stream.conclude(RpcError.from_frame(frame) if frame.status else None, frame.offset)
            self._batcher.withdraw(frame.call)
        elif isinstance(frame, Item | End | Credit):
            stream.receive(frame)
        if stream.is_complete:  # The outcome may have overtaken some items.
            self._deadlines.discard(frame.call)
            del self.streams[frame.call]

    def _time(self, call: int, timeout: float) -> int:
        self._deadlines.add(call, timeout)
        return min(ceil(timeout * 1000), _LONGEST_TIMEOUT_MS)

    def _expire(self, call: int) -> None:
        self.cancel(call, RpcError(Status.TIMEOUT, "the deadline passed"))

    def _fail(self, call: int, error: RpcError) -> None:
        self._deadlines.discard(call)
        self._batcher.withdraw(call)
        if (stream := self.streams.pop(call, None)) is not None:
            stream.conclude(error)
        elif (reply := self.replies.pop(call, None)) is not None and not reply.done():
            reply.set_exception(error)
