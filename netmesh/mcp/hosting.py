"""Running the servers of a services file on one node. Each starts, fails and ends on its own."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence

from netmesh.base.background import background
from netmesh.base.errors import NetMeshError
from netmesh.contracts.tool import JsonObject
from netmesh.mcp.native_publisher import NativePublisher, NativeService
from netmesh.mcp.process import describe_exit
from netmesh.mcp.publisher import Change, Publisher, Service
from netmesh.mcp.services_file import BrokenService
from netmesh.node.mesh import Mesh

log = logging.getLogger(__name__)

FIRST_SERVER_WAIT = 5.0
"""Seconds for which consumers are kept waiting while no server has started."""


class _Hosted:
    """One entry: `starting`, `running`, `exited` or `failed`."""

    def __init__(self, name: str, on_event: Callable[[JsonObject], None]) -> None:
        self.row: JsonObject = {"name": name, "state": "starting", "tools": 0, "error": None}
        self._on_event = on_event

    def fail(self, problem: str) -> None:
        log.warning("the service %s is not published: %s", self.row["name"], problem)
        self.row |= {"state": "failed", "tools": 0, "error": problem}
        self._tell("service_failed", error=problem)

    async def run(self, publisher: Publisher | NativePublisher) -> None:
        def note_change(change: Change) -> None:
            self.row["tools"] = len(publisher.tools)
            self._tell("tools_changed", **change._asdict())

        try:
            async with publisher.running(note_change) as server:
                try:
                    self.row |= {"state": "running", "tools": len(publisher.tools)}
                    self._tell("service_started", tools=publisher.tools, skipped=publisher.skipped)
                    status = await server.wait()
                finally:
                    publisher.withdraw()
        except (NetMeshError, OSError) as error:
            publisher.withdraw()
            self.fail(str(error))
            return
        ending = f"the MCP server {describe_exit(status)}"
        log.warning("the service %s is withdrawn: %s", self.row["name"], ending)
        self.row |= {"state": "exited", "tools": 0, "error": ending if status else None}
        self._tell("server_exited", status=status)

    def _tell(self, event: str, **details: object) -> None:
        self._on_event({"event": event, "name": self.row["name"], **details})


class HostedServices:
    def __init__(self, entries: list[_Hosted]) -> None:
        self._entries = entries

    def report(self) -> list[JsonObject]:
        """Each entry's `name`, `state`, number of `tools` and `error`."""
        return [dict(entry.row) for entry in self._entries]


def publisher_of(mesh: Mesh, service: Service | NativeService) -> Publisher | NativePublisher:
    mesh.catalog.open_to(service.access)
    if isinstance(service, NativeService):
        return NativePublisher(mesh, service)
    return Publisher(mesh, mesh.catalog, service)


@contextlib.asynccontextmanager
async def host_services(
    mesh: Mesh,
    services: Sequence[Service | NativeService | BrokenService],
    on_event: Callable[[JsonObject], None],
) -> AsyncIterator[HostedServices]:
    """Start the servers without waiting for any. Leaving the block stops them all."""
    entries = [_Hosted(service.name, on_event) for service in services]
    sound: dict[_Hosted, Service | NativeService] = {}
    for entry, service in zip(entries, services, strict=True):
        if isinstance(service, BrokenService):
            entry.fail(service.problem)
        else:
            sound[entry] = service
    async with background(_run_all(mesh, sound)):
        yield HostedServices(entries)


async def _run_all(mesh: Mesh, services: dict[_Hosted, Service | NativeService]) -> None:
    if not services:
        return
    async with asyncio.TaskGroup() as group:
        runs = [
            group.create_task(entry.run(publisher_of(mesh, service)))
            for entry, service in services.items()
        ]
        await asyncio.wait(runs, timeout=FIRST_SERVER_WAIT)
        mesh.catalog.update()
