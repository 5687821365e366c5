"""Publishing to one channel. One post is under way at a time, which keeps the order.

Messages that come meanwhile gather into the next post. Nothing is sent twice.
"""

import asyncio
from typing import Self

import msgspec

from netmesh.authority.channel import ChannelRights
from netmesh.base.changes import Changes
from netmesh.contracts import channels as wire
from netmesh.contracts.channels import MAX_DATA, MESSAGE_COST, Post, Receipt
from netmesh.rpc.errors import RpcError
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.channels.codec import decode, encode
from netmesh.services.channels.names import publish_service
from netmesh.services.channels.route import Route
from netmesh.wire.status import Status

_FULL = wire.MAX_POST - 2 * MAX_DATA


class Publisher:
    """Use as `async with`, which flushes at the end.

    After a failure every use raises it, so that no message follows one that was lost.
    """

    def __init__(self, route: Route, switchboard: Switchboard) -> None:
        self.failure: Exception | None = None
        self._route = route
        self._switchboard = switchboard
        self._waiting: list[bytes] = []
        self._size = self._posted = self._accepted = 0
        self._line, self._in_line = asyncio.Lock(), 0
        self._progress = Changes()
        self._pump: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        if kind is None:
            await self.flush()

    async def send(self, data: bytes) -> None:
        """Queue a message. This waits only while a full post is waiting for its turn."""
        if type(data) is not bytes or len(data) > MAX_DATA:
            data = wire.checked_data(data)
        if self._size >= _FULL or self._in_line:
            await self._wait_for_room()
        if self.failure:
            raise self.failure.with_traceback(None)
        self._waiting.append(data)
        self._size += len(data) + MESSAGE_COST
        if self._pump is None:
            self._pump = self._switchboard.start(self._post_waiting())
            self._pump.add_done_callback(self._note_end)

    async def flush(self) -> None:
        """Wait until the serving node has taken all that was sent so far, or raise RpcError."""
        wanted = self._posted + len(self._waiting)
        while self._accepted < wanted:
            if self.failure:
                raise self.failure.with_traceback(None)
            await self._progress.next.wait()

    async def send_confirmed(self, data: bytes) -> Receipt:
        """Publish a message after those queued, and wait briefly for subscribers to confirm it."""
        data = wire.checked_data(data)
        await self.flush()
        receipt: Receipt = decode(await self._post([data], confirm=True), Receipt)
        return receipt

    async def _wait_for_room(self) -> None:
        """In line, since a newcomer could otherwise take the room before a waiter wakes."""
        self._in_line += 1
        try:
            async with self._line:
                while self._size >= _FULL and not self.failure:
                    await self._progress.next.wait()
        finally:
            self._in_line -= 1

    async def _post_waiting(self) -> None:
        try:
            while messages := self._waiting:
                self._waiting, self._size = [], 0
                self._posted += len(messages)
                self._progress.notify()
                await self._post(messages)
                self._accepted = self._posted
        except Exception as error:  # Whoever sends or flushes is told.
            self.failure = error
        self._pump = None
        self._progress.notify()

    def _note_end(self, pump: asyncio.Task[None]) -> None:
        if pump.cancelled():
            self.failure = RpcError(Status.CANCELLED, "the Mesh has closed")
            self._progress.notify()

    async def _post(self, messages: list[bytes], *, confirm: bool = False) -> bytes:
        route, request = self._route, encode(Post(msgspec.Raw(encode(messages)), confirm))
        try:
            return await (await route.peer()).call(publish_service(route.channel), request)
        except RpcError as error:
            raise route.explained(error, ChannelRights.PUBLISH) from None
