"""A server of its own for each calling identity, started on first use and stopped when idle.

A server may tie a credential to its session, so each set of forwarded headers that an identity
sends has a session too. Nothing else ever travels on it.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from netmesh.base.errors import SdkError, UsageError
from netmesh.base.tasks import stop_tasks
from netmesh.mcp.provider.service import Service
from netmesh.mcp.upstream.endpoint import Endpoint
from netmesh.mcp.upstream.session import Upstream
from netmesh.mcp.upstream.supervisor import Attendant, Supervisor
from netmesh.mcp.upstream.wire import NotSent
from netmesh.rpc.errors import Refused
from netmesh.wire.status import Status

MAX_CALLERS = 64
MAX_SESSIONS = 4
"""Of one caller."""
IDLE_TIME = 600.0

_Key = tuple[bytes, frozenset[tuple[str, str]]]


class _Booth:
    task: asyncio.Task[None]

    def __init__(self, service: Service) -> None:
        self.supervisor = Supervisor(service.command, service.name, restart=service.restart)
        self.users = 0
        self.expiry: asyncio.TimerHandle | None = None


class Booths:
    def __init__(self, service: Service, prepare: Attendant) -> None:
        self._service, self._prepare = service, prepare
        self._booths: dict[_Key, _Booth] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.restarts = 0

    @property
    def supervisors(self) -> list[Supervisor]:
        """Less those that a caller's own bad credential could make look unhealthy."""
        return [booth.supervisor for (_, headers), booth in self._booths.items() if not headers]

    @contextlib.asynccontextmanager
    async def of(self, entity_id: bytes, headers: dict[str, str]) -> AsyncIterator[Supervisor]:
        key = (entity_id, frozenset(headers.items()))
        booth = self._booths.get(key) or self._open(key)
        booth.users += 1
        if booth.expiry:
            booth.expiry.cancel()
        try:
            yield booth.supervisor
        finally:
            booth.users -= 1
            if not booth.users and not booth.task.done():
                loop = asyncio.get_running_loop()
                booth.expiry = loop.call_later(IDLE_TIME, self._retire, key, booth)

    async def close(self) -> None:
        await stop_tasks(self._tasks)

    def _with_headers(self, headers: dict[str, str]) -> Service:
        service = self._service
        if not isinstance(service.command, Endpoint) or headers.keys() - service.accepted_headers:
            raise Refused(Status.BAD_REQUEST, "the provider does not accept a forwarded header")
        try:
            return service._replace(command=service.command.for_caller(headers))
        except UsageError as error:
            raise Refused(Status.BAD_REQUEST, f"a forwarded header is unusable: {error}") from None

    def _open(self, key: _Key) -> _Booth:
        entity_id, headers = key
        service = self._with_headers(dict(headers)) if headers else self._service
        own = [each for each in self._booths.items() if each[0][0] == entity_id]
        if len(own) >= MAX_SESSIONS:
            if not (idle := [each for each in own if not each[1].users]):
                raise NotSent(f"this caller is using {MAX_SESSIONS} other credentials")
            self._retire(*idle[0])
        if not own and len({caller for caller, _ in self._booths}) >= MAX_CALLERS:
            raise NotSent(f"the server already runs for {MAX_CALLERS} other callers")
        booth = self._booths[key] = _Booth(service)
        booth.task = asyncio.create_task(self._run(key, booth))
        self._tasks.add(booth.task)
        booth.task.add_done_callback(self._tasks.discard)
        return booth

    async def _run(self, key: _Key, booth: _Booth) -> None:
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
            if self._booths.get(key) is booth:
                del self._booths[key]

    def _retire(self, key: _Key, booth: _Booth) -> None:
        if booth.expiry:
            booth.expiry.cancel()
        del self._booths[key]
        booth.task.cancel()
