"""A server of its own for each calling identity, started on first use and stopped when idle."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from netmesh.base.errors import SdkError
from netmesh.base.tasks import stop_tasks
from netmesh.mcp.provider.service import Service
from netmesh.mcp.upstream.session import Upstream
from netmesh.mcp.upstream.supervisor import Attendant, Supervisor
from netmesh.mcp.upstream.wire import NotSent

MAX_CALLERS = 64
IDLE_TIME = 600.0


class _Booth:
    task: asyncio.Task[None]

    def __init__(self, service: Service) -> None:
        self.supervisor = Supervisor(service.command, service.name, restart=service.restart)
        self.users = 0
        self.expiry: asyncio.TimerHandle | None = None


class Booths:
    def __init__(self, service: Service, prepare: Attendant) -> None:
        self._service, self._prepare = service, prepare
        self._booths: dict[bytes, _Booth] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.restarts = 0

    @property
    def supervisors(self) -> list[Supervisor]:
        return [booth.supervisor for booth in self._booths.values()]

    @contextlib.asynccontextmanager
    async def of(self, entity_id: bytes) -> AsyncIterator[Supervisor]:
        booth = self._booths.get(entity_id) or self._open(entity_id)
        booth.users += 1
        if booth.expiry:
            booth.expiry.cancel()
        try:
            yield booth.supervisor
        finally:
            booth.users -= 1
            if not booth.users and not booth.task.done():
                loop = asyncio.get_running_loop()
                booth.expiry = loop.call_later(IDLE_TIME, self._retire, entity_id, booth)

    async def close(self) -> None:
        await stop_tasks(self._tasks)

    def _open(self, entity_id: bytes) -> _Booth:
        if len(self._booths) >= MAX_CALLERS:
            raise NotSent(f"the server already runs for {MAX_CALLERS} other callers")
        booth = self._booths[entity_id] = _Booth(self._service)
        booth.task = asyncio.create_task(self._run(entity_id, booth))
        self._tasks.add(booth.task)
        booth.task.add_done_callback(self._tasks.discard)
        return booth

    async def _run(self, entity_id: bytes, booth: _Booth) -> None:
        async def rest(_: Upstream) -> None:
            """The shared server is the one whose lists are published."""

        def count(_status: int | None, _pause: float) -> None:
            self.restarts += 1

        try:
            with contextlib.suppress(SdkError):  # Its callers get it from the supervisor.
                await booth.supervisor.run(self._prepare, rest, count)
        finally:
            if booth.expiry:
                booth.expiry.cancel()
            if self._booths.get(entity_id) is booth:
                del self._booths[entity_id]

    def _retire(self, entity_id: bytes, booth: _Booth) -> None:
        del self._booths[entity_id]
        booth.task.cancel()
