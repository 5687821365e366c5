"""Reading one channel. It resumes where it left off, and reports whatever it could not get."""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from itertools import count, repeat
from math import inf
from typing import Literal, Self

import msgspec

from netmesh.authority.channel import ChannelRights
from netmesh.base.changes import Changes
from netmesh.contracts import channels as wire
from netmesh.contracts.channels import Batch, Cursor, Skipped, Welcome
from netmesh.rpc.errors import RpcError
from netmesh.rpc.stream import Stream
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.channels.codec import decode, encode
from netmesh.services.channels.names import subscribe_service
from netmesh.services.channels.route import Route
from netmesh.wire.status import NOT_OFFERED, Status

log = logging.getLogger(__name__)

_READ_AHEAD = 256
"""Messages. More stay in the stream, whose window then stops the serving node."""
_RETRY_PAUSE = 0.25
_TIME_TO_SERVE = 10.0
"""A node that has just restarted may refuse a channel that it is about to serve again."""
_PASSING = (Status.UNREACHABLE, Status.TIMEOUT, Status.CANCELLED, Status.BACKPRESSURE)


class ChannelMessage(msgspec.Struct, frozen=True, gc=False):
    data: bytes
    publisher: bytes
    """The entity id that the serving node verified."""
    name: str
    """The name that the publisher joined under, if it is a device."""
    sequence: int
    """Its place in the channel. The count begins again at a `restarted` gap."""


class ChannelGap(msgspec.Struct, frozen=True):
    """Messages are missing here, or after a restart of the serving node, may be."""

    reason: Literal["behind", "restarted"]
    missed: int | None
    """None if the number is unknown."""


Event = ChannelMessage | ChannelGap


class Subscription:
    """Use as `async with`, which waits to be admitted, and iterate.

    Iteration raises RpcError once this node may no longer subscribe.
    """

    def __init__(self, route: Route, switchboard: Switchboard) -> None:
        self.is_admitted = False
        self.admissions = 0
        self.problem: Exception | None = None
        """Why it is not admitted now."""
        self.changes = Changes()
        self._route = route
        self._switchboard = switchboard
        self._cursor = Cursor()
        self._events: deque[Event] = deque()
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if self._task and not self._task.done():
            raise RuntimeError("the subscription is open already")
        before = self.admissions
        self._task = task = self._switchboard.start(self._stay_subscribed())
        task.add_done_callback(self._note_end)
        try:
            while self.admissions == before:
                self._raise_if_over()
                await self.changes.next.wait()
        except BaseException:
            task.cancel()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._task
        self._task.cancel()
        await asyncio.wait([self._task])

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._events:
            await self._until_any()
        return self._events.popleft()

    async def receive(self) -> Sequence[Event]:
        """All that has arrived, and at least one."""
        await self._until_any()
        events, self._events = self._events, deque()
        return events

    async def _until_any(self) -> None:
        while not self._events:
            self._raise_if_over()
            self._taken.set()
            self._arrived.clear()
            await self._arrived.wait()

    def _raise_if_over(self) -> None:
        if self._task is None:
            raise RuntimeError("the subscription is not open; use it inside `async with`")
        if self._task.cancelled():
            raise RpcError(Status.CANCELLED, "the subscription or its Mesh has closed")
        if self._task.done():
            assert self.problem
            raise self.problem.with_traceback(None)

    def _note_end(self, _: object) -> None:
        self.is_admitted = False
        self._arrived.set()
        self.changes.notify()

    async def _stay_subscribed(self) -> None:
        try:
            await self._resubscribe()
        except Exception as error:  # Whoever reads is told.
            self.problem = error

    async def _resubscribe(self) -> None:
        route, network = self._route, self._switchboard.driver.network
        before, tolerant_until = self.admissions, -inf
        while True:
            try:
                peer = await route.peer()
                async with peer.stream(subscribe_service(route.channel)) as stream:
                    await self._read(stream)
            except RpcError as error:
                problem = route.explained(error, ChannelRights.SUBSCRIBE)
                if error.status in _PASSING:
                    tolerant_until = inf
                elif error.status in NOT_OFFERED and not self.is_admitted:
                    tolerant_until = min(tolerant_until, network.clock() + _TIME_TO_SERVE)
                else:
                    tolerant_until = -inf
                if network.clock() >= tolerant_until or self.admissions == before:
                    raise problem from None
                if self.is_admitted:
                    log.warning("resubscribing to %r: %s", route.channel, error.message)
                self.is_admitted, self.problem = False, problem
                self.changes.notify()
            await asyncio.sleep(_RETRY_PAUSE * (0.5 + network.jitter()))

    async def _read(self, stream: Stream) -> None:
        await stream.send(encode(self._cursor))
        async for data in stream:
            item = decode(data, Welcome | Skipped | Batch)
            if isinstance(item, Batch):
                self._take(item)
                if item.confirm:
                    await stream.send(encode(item.number))
            elif isinstance(item, Skipped):
                self._events.append(ChannelGap("behind", item.missed))
                self._cursor = item.cursor
            else:
                self._welcome(item.cursor)
            self._arrived.set()
            if len(self._events) >= _READ_AHEAD:
                self._taken.clear()
                await self._taken.wait()
        raise RpcError(Status.UNREACHABLE, "the serving node ended the subscription")

    def _take(self, batch: Batch) -> None:
        messages = decode(batch.messages, wire.Messages)
        senders = repeat(batch.publisher), repeat(batch.name), count(batch.sequence)
        self._events.extend(map(ChannelMessage, messages, *senders))
        self._cursor = Cursor(self._cursor.epoch, batch.number + 1, batch.sequence + len(messages))

    def _welcome(self, cursor: Cursor) -> None:
        if self._cursor.epoch not in (b"", cursor.epoch):
            self._events.append(ChannelGap("restarted", None))
        self._cursor, self.is_admitted, self.problem = cursor, True, None
        self.admissions += 1
        self.changes.notify()
