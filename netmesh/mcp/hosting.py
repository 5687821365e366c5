"""Running the servers of a services file on one node. Each starts, fails and ends on its own."""

import asyncio
import contextlib
import functools
import itertools
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from pathlib import Path

from netmesh.base.background import background
from netmesh.base.errors import NetMeshError
from netmesh.base.log_marks import marks
from netmesh.base.tasks import stop_tasks
from netmesh.contracts.tool import JsonObject
from netmesh.mcp.call_log import CallLog, default_path
from netmesh.mcp.provider.native_publisher import NativePublisher
from netmesh.mcp.provider.publisher import OnEvent, Publisher
from netmesh.mcp.provider.service import NativeService, Service
from netmesh.mcp.services_file import BrokenService, load_services
from netmesh.mcp.upstream.process import describe_exit
from netmesh.mcp.upstream.supervisor import pause_after
from netmesh.node.mesh import Mesh

log = logging.getLogger(__name__)

FIRST_SERVER_WAIT = 5.0
"""Seconds for which consumers are kept waiting while no server has started."""
FINISH_TIME = 10.0
"""Seconds that calls get to finish on a server that a reload changes or removes."""
_SLOW_START = 3
"""Steps of the pause that a server which has never started skips: it is not about to."""

Entry = Service | NativeService | BrokenService


def publisher_of(
    mesh: Mesh, service: Service | NativeService, calls: CallLog, on_event: OnEvent
) -> Publisher | NativePublisher:
    if isinstance(service, NativeService):
        return NativePublisher(mesh, service, calls)
    return Publisher(mesh, service, calls, on_event)


@contextlib.contextmanager
def observed(
    mesh: Mesh, report: Callable[[], list[JsonObject]], call_log: Path | None
) -> Iterator[CallLog]:
    """Keep a call log, and put the servers that `report` lists in the node's metrics."""
    if mesh.metrics_address:
        from netmesh.mcp.provider.health import server_metrics

        mesh.metric_sources.append(functools.partial(server_metrics, report))
    calls = CallLog(call_log)
    mesh.gate.on_denial = calls.add_denial
    try:
        yield calls
    finally:
        mesh.gate.on_denial = None
        calls.flush()


class _Hosted:
    def __init__(self, service: Entry, on_event: OnEvent) -> None:
        self.service = service
        self.task: asyncio.Task[None] | None = None
        self.started_at = time.time()
        self.is_held = False
        """Stopped, or never started, because the node is drained."""
        self._on_event = on_event
        self._marks = marks(daemon=service.name, failure="daemon")
        self._publisher: Publisher | NativePublisher | None = None
        self._state: str | None = "starting"
        """None while the publisher knows better."""
        self._error: str | None = None

    @property
    def is_over(self) -> bool:
        return self._state in ("failed", "exited")

    def row(self) -> JsonObject:
        row = {"name": self.service.name, "state": self._state, "tools": 0, "restarts": 0}
        if self._state is None and self._publisher:
            return row | {"tools": len(self._publisher.shelf.ids())} | self._publisher.health()
        return row | {"error": self._error}

    def fail(self, problem: str) -> None:
        is_news = (self._state, self._error) != ("failed", problem)
        self._state, self._error = "failed", problem
        if is_news:
            name = self.service.name
            log.warning("the service %s is not published: %s", name, problem, extra=self._marks)
            self._tell({"event": "service_failed", "error": problem})

    async def run(self, mesh: Mesh, service: Service | NativeService, calls: CallLog) -> None:
        for failures in itertools.count(1):
            self._publisher = publisher = publisher_of(mesh, service, calls, self._tell)
            try:
                status = await publisher.run(self._started)
                break
            except (NetMeshError, OSError) as error:
                self.fail(str(error))
            finally:
                publisher.shelf.clear()
            if isinstance(service, NativeService) or not service.restart:
                return
            await asyncio.sleep(pause_after(failures + _SLOW_START))
        ending = f"the MCP server {describe_exit(status)}"
        log.warning("the service %s is withdrawn: %s", service.name, ending, extra=self._marks)
        self._state, self._error = "exited", ending if status else None
        self._tell({"event": "server_exited", "status": status})

    async def retire(self, is_patient: Callable[[], bool] = lambda: False) -> None:
        """Withdraw it, let its calls finish, and stop it. While `is_patient`, none is cut."""
        clock = asyncio.get_running_loop().time
        if self._publisher:
            self._state, self._error = "stopping", None
            self._publisher.shelf.retire()
            give_up = clock() + FINISH_TIME
            while self._publisher.shelf.running and clock() < give_up:
                await asyncio.sleep(0.02)
                give_up = clock() + FINISH_TIME if is_patient() else give_up
        await stop_tasks([self.task] if self.task else [])

    def hold(self) -> None:
        self._state, self._error, self.is_held = "stopped", None, True
        self._tell({"event": "service_stopped"})

    def _started(self) -> None:
        assert self._publisher
        if self._state == "stopping":
            return
        self._state, shelf = None, self._publisher.shelf
        self._tell({"event": "service_started", **shelf.summary()})

    def _tell(self, event: JsonObject) -> None:
        self._on_event({"event": event["event"], "name": self.service.name} | event)


class HostedServices:
    _calls: CallLog

    def __init__(self, mesh: Mesh, on_event: OnEvent) -> None:
        self._mesh, self._on_event = mesh, on_event
        self._entries: list[_Hosted] = []
        self._group = asyncio.TaskGroup()
        self._change_wanted = asyncio.Event()
        self._reloading = self._is_paused = False
        self._restarting: set[str] = set()

    def report(self) -> list[JsonObject]:
        """Each entry's `name`, `state`, numbers of `tools` and `restarts`, and `error`."""
        return [entry.row() for entry in self._entries]

    def reload(self) -> None:
        """Read the file again, once any reload in progress is over."""
        self._reloading = True
        self._change_wanted.set()

    def started_at(self, name: str) -> float:
        return next(entry.started_at for entry in self._entries if entry.service.name == name)

    def set_paused(self, paused: bool) -> None:
        """Stop every service once its calls have finished, however long that takes, or go on."""
        self._is_paused = paused
        self._change_wanted.set()

    def restart(self, names: Collection[str]) -> None:
        """Without any pause that earlier failures have earned."""
        self._restarting.update(names)
        self._change_wanted.set()

    def _start(self, entry: _Hosted) -> None:
        if isinstance(service := entry.service, BrokenService):
            entry.fail(service.problem)
        elif self._is_paused:
            entry.hold()
        else:
            self._mesh.catalog.open_to(service.rules.audience(service.access))
            entry.task = self._group.create_task(entry.run(self._mesh, service, self._calls))

    async def _run(self, path: Path | None) -> None:
        async with self._group:
            for entry in self._entries:
                self._start(entry)
            self._group.create_task(self._open_catalog())
            while True:
                await self._change_wanted.wait()
                self._change_wanted.clear()
                await self._converge()
                if path and self._reloading:
                    self._reloading = False
                    await self._reload(path)

    async def _converge(self) -> None:
        async def renew(position: int, entry: _Hosted) -> None:
            await entry.retire(lambda: self._is_paused)
            self._entries[position] = successor = _Hosted(entry.service, self._on_event)
            self._start(successor)

        names, self._restarting = self._restarting, set()
        renewals = [
            renew(position, entry)
            for position, entry in enumerate(self._entries)
            if not isinstance(entry.service, BrokenService)
            and (entry.is_held != self._is_paused or entry.service.name in names)
        ]
        if renewals:
            await asyncio.gather(*renewals)
            self._group.create_task(self._open_catalog())

    async def _reload(self, path: Path) -> None:
        try:
            await self._adopt(load_services(path))
        except (NetMeshError, OSError) as error:
            log.warning("the services stay as they were: %s", error, extra=marks(failure="reload"))
            self._on_event({"event": "reload_failed", "error": str(error)})

    async def _open_catalog(self) -> None:
        give_up = asyncio.get_running_loop().time() + FIRST_SERVER_WAIT
        if any(entry.task for entry in self._entries):
            while not all(entry.is_over for entry in self._entries):
                if asyncio.get_running_loop().time() > give_up:
                    break
                await asyncio.sleep(0.05)
            self._mesh.catalog.update()

    async def _adopt(self, services: Sequence[Entry]) -> None:
        """An entry that is newly broken may be a slip in a running one, so nothing changes."""
        known = [entry.service for entry in self._entries]
        for service in services:
            if isinstance(service, BrokenService) and service not in known:
                raise NetMeshError(f"{service.name}: {service.problem}")
        sound = {e.service.name: e for e in self._entries if not e.is_over}
        kept = {s.name: e for s in services if (e := sound.get(s.name)) and e.service == s}
        leaving = [entry for entry in self._entries if kept.get(entry.service.name) is not entry]
        await asyncio.gather(*(entry.retire() for entry in leaving))
        self._entries, coming = [*kept.values()], []
        for service in services:
            if isinstance(service, BrokenService) or service.name not in kept:
                coming.append(_Hosted(service, self._on_event))
        self._entries += coming
        before, after = ({e.service.name for e in each} for each in (leaving, coming))
        change = {"added": after - before, "removed": before - after, "restarted": before & after}
        self._on_event({"event": "reloaded"} | {k: sorted(names) for k, names in change.items()})
        for entry in coming:
            self._start(entry)


@contextlib.asynccontextmanager
async def host_services(
    mesh: Mesh,
    services: Sequence[Entry],
    on_event: OnEvent,
    *,
    path: Path | None = None,
    state_dir: Path | None = None,
    paused: bool = False,
) -> AsyncIterator[HostedServices]:
    """Start the servers without waiting for any. Leaving the block stops them all.

    With the `path` that they were read from, SIGHUP reloads them. `state_dir` gets the call log.
    """
    hosted = HostedServices(mesh, on_event)
    hosted._entries = [_Hosted(service, on_event) for service in services]
    hosted._is_paused = paused
    if path:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hosted.reload)
    with observed(mesh, hosted.report, state_dir and default_path(state_dir)) as hosted._calls:
        async with background(hosted._run(path)):
            await asyncio.sleep(0)  # The catalogue then exists, and tells early callers to wait.
            yield hosted
