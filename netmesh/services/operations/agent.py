"""A node's side of supervision: it obeys the hub's orders and reports how it stands.

The last orders are stored, so a node that was drained stays so through a restart, hub or no hub.
"""

import asyncio
import logging
from collections.abc import Callable, Collection
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from netmesh.base.background import background
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import NetMeshError
from netmesh.base.log_marks import marks
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.rpc.stream import Stream
from netmesh.services.attachment import Attachment
from netmesh.services.operations.model import (
    ATTEND,
    MAX_DAEMONS,
    MAX_TEXT,
    Daemon,
    Dispatch,
    Maintenance,
    Orders,
    Report,
)
from netmesh.services.operations.replicas import Replicas
from netmesh.store.record_file import RecordFile

log = logging.getLogger(__name__)

_LOOK_EVERY = 4.0
"""While there are replicas, which anyone may delete, or a daemon is unwell."""
_PAUSE, _RETRY_PAUSE = 0.05, 0.5


class Daemons(Protocol):
    def report(self) -> list[dict[str, Any]]: ...

    def started_at(self, name: str) -> float: ...

    def set_paused(self, paused: bool) -> None: ...

    def restart(self, names: Collection[str]) -> None: ...


class SavedOrders(msgspec.Struct):
    hub: int
    orders: Orders
    skew_ms: int
    """By how much the hub's clock is ahead."""


class Agent:
    def __init__(
        self,
        hub: Peer,
        file: RecordFile[SavedOrders],
        replicas: Replicas,
        wall: Callable[[], float],
    ) -> None:
        saved = file.read()
        if saved is None or saved.hub != hub.contact.node_id:
            saved = SavedOrders(hub.contact.node_id, Orders(), 0)
        self.orders, self._skew_ms = saved.orders, saved.skew_ms
        self.report = Report()
        self.daemons: Daemons | None = None
        self.on_orders: Callable[[Orders], None] = lambda _: None
        self.has_heard = asyncio.Event()
        """Set once the hub has answered, or has failed to."""
        self._hub, self._file, self._replicas, self._wall = hub, file, replicas, wall
        self._news, self._reported = asyncio.Event(), Changes()
        self._has_looked = asyncio.Event()
        self._is_returning = False
        self.look_again = replicas.on_change = self._news.set

    @property
    def is_drained(self) -> bool:
        return self.orders.state.drain_by_ms is not None

    def now_ms(self) -> int:
        return int(self._wall() * 1000) + self._skew_ms

    async def run(self, attachment: Attachment) -> None:
        try:
            async with background(self._obey(), self._replicas.scrubber.run()):
                await self._has_looked.wait()
                while not self._hub.is_closed:
                    await attachment.until_attached()
                    await self._attend()
                    self.has_heard.set()
                    await asyncio.sleep(_RETRY_PAUSE)
        finally:
            await self._replicas.close()

    async def _attend(self) -> None:
        try:
            async with self._hub.stream(ATTEND) as stream, background(self._send_reports(stream)):
                async for item in stream:
                    self._take(msgspec.msgpack.decode(item, type=Dispatch))
        except (RpcError, msgspec.DecodeError) as error:
            log.debug("no orders from the operator's node: %s", error)

    async def _send_reports(self, stream: Stream) -> None:
        while True:
            changed = self._reported.next
            await stream.send(msgspec.msgpack.encode(self.report))
            await changed.wait()

    def _take(self, dispatch: Dispatch) -> None:
        old, new = self.orders, dispatch.orders
        self.orders, self._skew_ms = new, dispatch.now_ms - int(self._wall() * 1000)
        lasting = [replace(each, release={}, lend=(), fetch=()) for each in (old, new)]
        if lasting[0] != lasting[1]:
            try:
                self._file.write(SavedOrders(self._hub.contact.node_id, lasting[1], self._skew_ms))
            except (NetMeshError, OSError) as error:
                log.error("the node's orders are in force but could not be saved: %s", error)
        if (old.state.drain_by_ms is not None) != self.is_drained:
            log.info("%s maintenance", "entering" if self.is_drained else "leaving")
            self._is_returning = not self.is_drained
        if self.daemons:
            self.daemons.set_paused(self.is_drained)
            self.daemons.restart(dict(new.state.restarts.items() - old.state.restarts.items()))
        self.on_orders(new)
        self.has_heard.set()
        self.look_again()

    async def _obey(self) -> None:
        while True:
            self._news.clear()
            await self._replicas.obey(orders := self.orders)
            if (report := self._observe(orders)) != self.report:
                if report.maintenance == "DrainFailed" != self.report.maintenance:
                    log.warning(
                        "the drain failed: %s", report.problem, extra=marks(failure="drain")
                    )
                self.report = report
                self._reported.notify()
            self._has_looked.set()
            await asyncio.sleep(_PAUSE)
            await wait_for_event(self._news, self._next_look(orders))

    def _next_look(self, orders: Orders) -> float | None:
        if self.report.maintenance == "EnteringMaintenance" and orders.state.drain_by_ms:
            return min(max(orders.state.drain_by_ms - self.now_ms(), 0) / 1000, _LOOK_EVERY)
        is_unwell = any(each.state in ("crash_loop", "restarting") for each in self.report.daemons)
        return _LOOK_EVERY if orders.hold or orders.release or is_unwell else None

    def _observe(self, orders: Orders) -> Report:
        replicas, daemons = self._replicas, tuple(self._daemons()[:MAX_DAEMONS])
        maintenance, problem = self._maintenance(orders, daemons)
        return Report(
            orders.state.commit,
            maintenance,
            problem and problem[:MAX_TEXT],
            daemons,
            replicas.held,
            replicas.released,
            frozenset(replicas.lending),
            dict(replicas.copied),
            dict(replicas.failed),
        )

    def _daemons(self) -> list[Daemon]:
        if not (daemons := self.daemons):
            return []
        return [
            Daemon(
                *(_text(row["name"]), row["state"], row["tools"], row["restarts"]),
                row["error"] and _text(row["error"]),
                int(daemons.started_at(row["name"]) * 1000) + round(self._skew_ms, -3),
            )
            for row in daemons.report()
        ]

    def _maintenance(
        self, orders: Orders, daemons: tuple[Daemon, ...]
    ) -> tuple[Maintenance, str | None]:
        def named(*states: str) -> str:
            return ", ".join(each.name for each in daemons if each.state in states)

        if orders.state.drain_by_ms is None:
            self._is_returning &= bool(named("starting", "stopping", "stopped"))
            broken = named("failed", "crash_loop")
            state: Maintenance = "ExitingMaintenance" if self._is_returning else "Active"
            return state, f"{broken} did not start" if broken else None
        left = []
        if busy := named("starting", "running", "restarting", "crash_loop", "stopping"):
            left.append(f"calls are still running on {busy}")
        if held := len(self._replicas.held):
            left.append(f"{held} replica(s) have no other node to go to yet")
        if not left:
            return "Maintenance", None
        is_late = self.now_ms() >= orders.state.drain_by_ms
        return "DrainFailed" if is_late else "EnteringMaintenance", " and ".join(left)


def _text(text: str) -> str:
    return text[:MAX_TEXT].encode(errors="replace").decode()
