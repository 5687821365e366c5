"""Calls in both directions over one connection."""

import asyncio
import logging
from collections.abc import Callable
from contextvars import Context
from math import inf
from typing import Protocol

from netmesh.base.address import HostPort
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import ProtocolError
from netmesh.protocol.connection import Connection
from netmesh.rpc.access import Caller
from netmesh.rpc.batcher import Batcher
from netmesh.rpc.calls import Calls
from netmesh.rpc.errors import RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.handlers import Handlers
from netmesh.rpc.meters import Meters
from netmesh.rpc.waiting_room import WaitingRoom
from netmesh.transport.driver import Driver
from netmesh.wire import frames
from netmesh.wire.status import Status

_log = logging.getLogger(__name__)

_RETRY_PAUSE = 0.25


class Watcher(Protocol):
    """The peer that dialed a link."""

    def link_changed(self) -> None:
        """It has answered a probe, or closed."""

    def redial(self) -> None: ...


class Link:
    def __init__(
        self,
        connection: Connection,
        driver: Driver,
        gate: Gate,
        room: WaitingRoom,
        meters: Meters | None,
        context: Context,
        release: Callable[["Link"], None],
    ) -> None:
        self.connection = connection
        self.watcher: Watcher | None = None
        self._release = release
        self._router = driver.router
        self.is_member = connection.session.peer.realm is driver.endpoint.realms[0]
        self._answers = Changes()
        self.caller = Caller(connection.entity_id, self, driver.network.wall_clock)
        self.shows_wallet = False
        """It carries this node's own credentials, which are shown again when they change."""
        self._parity = 0 if connection.dialed else 1
        self.batcher = Batcher(connection)
        self.collect = self.batcher.collect
        self.calls = Calls(driver, self.batcher, self._parity)
        self.handlers = Handlers(driver, self.batcher, gate, room, meters, self.caller, context)
        _log.info("connected: %r", self.caller)

    @property
    def credential(self) -> bytes:
        return self.connection.session.peer.credential

    @property
    def address(self) -> HostPort:
        return self._router.describe(self.connection.path.address)

    @property
    def path(self) -> str:
        return self._router.path_kind(self.connection.path.address)

    async def answers(self, timeout: float) -> bool:
        if not self.connection.is_closed:
            self.connection.probe()
            return (
                await wait_for_event(self._answers.next, timeout) and not self.connection.is_closed
            )
        return False

    async def call(self, service: str, request: bytes) -> bytes:
        """Call on this very connection, whichever end dialed it."""
        if self.connection.is_closed:
            raise RpcError(Status.UNREACHABLE, "the connection has ended", may_have_run=False)
        return await self.calls.call(service, request, inf)[1]

    async def insist(self, service: str, request: bytes) -> bytes:
        """Call, and wait out a peer that sheds load. For news that nothing else would repeat."""
        while True:
            try:
                return await self.call(service, request)
            except RpcError as error:
                if error.status != Status.BACKPRESSURE:
                    raise
            await asyncio.sleep(_RETRY_PAUSE)

    def admit(self, head: bytes, size: int) -> bool:
        if not head:
            if size > frames.MAX_BATCH:
                raise ProtocolError("a batch of frames is too large")
            return True
        frame = frames.decode_head(head)
        return (self.calls if frame.call & 1 == self._parity else self.handlers).admit(frame, size)

    def deliver(self, head: bytes, body: bytes) -> None:
        if head:
            batch = [frames.decode_head(head)]
            batch[0].body = body
        else:
            batch = frames.decode_batch(body)
        parity, connection = self._parity, self.connection
        for frame in batch:
            if connection.is_closed:  # by a handler earlier in the batch
                return
            if frame.call & 1 == parity:
                self.calls.receive(frame)
            else:
                self.handlers.receive(frame)

    def is_busy(self) -> bool:
        calls, handlers = self.calls, self.handlers
        return bool(calls.replies or calls.streams or handlers.running or handlers.waiting)

    def answered(self) -> None:
        self._answers.notify()
        if self.watcher:
            self.watcher.link_changed()

    def moved(self) -> None:
        _log.info("moved: %r", self.caller)
        self.caller.note_move()

    def needs_handshake(self) -> None:
        if self.watcher:
            self.watcher.redial()

    def closed(self, reason: str) -> None:
        _log.info("disconnected: %r: %s", self.caller, reason)
        if self.connection.was_expelled:
            self.calls.close(Status.UNAUTHORIZED, "this device was removed from the mesh")
        else:
            self.calls.close(Status.UNREACHABLE, f"the connection ended: {reason}")
        self.handlers.stop_all()
        self._release(self)
        self.answered()
