"""Lodgers: the `wrap` and `serve` processes of a member. A drain of their node withdraws them too.

Each keeps a stream of its own to the hub, since its node need not run `up`.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Protocol

import msgspec

from netmesh.base.background import background
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import NetMeshError
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services.attachment import RETRY_PAUSE, Attachment
from netmesh.services.operations.model import LODGE, Lodging, Maintenance, Stay
from netmesh.store.record_file import RecordFile

log = logging.getLogger(__name__)

_FIRST_WORD = 1.0
_STEP = 0.02


class Offering(Protocol):
    running: int

    def set_paused(self, paused: bool) -> None: ...


class _Saved(msgspec.Struct):
    drained_by: int | None
    """The hub's node id."""


class Lodger:
    def __init__(
        self, name: str, offering: Offering, hub: Peer, attachment: Attachment, path: Path
    ) -> None:
        """`path` keeps a drain for a start at which the hub is down."""
        self._name, self._offering, self._hub, self._attachment = name, offering, hub, attachment
        self._file, self._has_heard = RecordFile(path, _Saved), asyncio.Event()
        saved = self._file.read()
        self._is_drained = saved is not None and saved.drained_by == hub.contact.node_id

    def maintenance(self) -> Maintenance:
        if not self._is_drained:
            return "Active"
        return "EnteringMaintenance" if self._offering.running else "Maintenance"

    @contextlib.asynccontextmanager
    async def obeying(self) -> AsyncIterator[None]:
        self._offering.set_paused(self._is_drained)
        async with background(self._run()):
            if self._attachment.is_attached:
                await wait_for_event(self._has_heard, _FIRST_WORD)
            if self._is_drained:
                log.warning("this node is drained, so nothing is published until it is let back")
            yield

    async def _run(self) -> None:
        while not self._hub.is_closed:
            await self._attachment.until_attached()
            try:
                await self._attend()
            except (RpcError, msgspec.DecodeError) as error:
                log.debug("no orders from the operator's node: %s", error)
            self._has_heard.set()
            await asyncio.sleep(RETRY_PAUSE)

    async def _attend(self) -> None:
        async with self._hub.stream(LODGE) as stream, contextlib.AsyncExitStack() as reporting:
            async for item in stream:
                await reporting.aclose()
                self._obey(stay := msgspec.msgpack.decode(item, type=Stay))
                await reporting.enter_async_context(background(self._report(stay, stream.send)))

    def _obey(self, stay: Stay) -> None:
        if stay.is_drained != self._is_drained:
            self._is_drained = stay.is_drained
            self._offering.set_paused(stay.is_drained)
            log.info("%s maintenance", "entering" if stay.is_drained else "leaving")
            try:
                self._file.write(_Saved(self._hub.contact.node_id if stay.is_drained else None))
            except (NetMeshError, OSError) as error:
                log.error("the node's orders are in force but could not be saved: %s", error)
        self._has_heard.set()

    async def _report(self, stay: Stay, send: Callable[[bytes], Awaitable[None]]) -> None:
        if stay.is_drained and self._offering.running:
            await send(msgspec.msgpack.encode(Lodging(self._name, stay.commit, is_out=False)))
            while self._offering.running:
                await asyncio.sleep(_STEP)
        await self._attachment.listed()
        await send(msgspec.msgpack.encode(Lodging(self._name, stay.commit, stay.is_drained)))
