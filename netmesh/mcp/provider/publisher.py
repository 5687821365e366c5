"""Running one MCP server: what it offers is in a catalogue, announced, and kept current."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Callable

from msgspec.structs import replace

from netmesh.base import ids
from netmesh.base.errors import SdkError
from netmesh.contracts.forwarding import ACCEPTS
from netmesh.contracts.tool import ContractError, JsonObject
from netmesh.mcp import definitions
from netmesh.mcp.call_log import CallLog
from netmesh.mcp.provider.isolation import Booths
from netmesh.mcp.provider.name_claim import claim_name
from netmesh.mcp.provider.relay import Relay
from netmesh.mcp.provider.service import Service
from netmesh.mcp.provider.shelf import Item, Shelf
from netmesh.mcp.upstream.session import Upstream
from netmesh.mcp.upstream.supervisor import Supervisor
from netmesh.node.managed import ManagedMesh
from netmesh.node.mesh import Mesh

log = logging.getLogger(__name__)

RELIST_PAUSE = 0.1
"""Seconds between listings, so that a burst of changes costs one."""
RELIST_AFTER_FAILURE = 5.0

OnEvent = Callable[[JsonObject], None]


def _warn_of_short_ids(service: Service) -> None:
    """The directory hides a service from a member that it denies, so no denial is seen here."""
    if short := sorted(each for each in service.access.allowed if isinstance(each, int)):
        listed = ", ".join(map(ids.format_id, short))
        log.warning(
            "%s: allowing %s as an origin hash. %s", service.name, listed, ids.NAMING_A_MEMBER
        )


class Publisher:
    def __init__(self, mesh: Mesh, service: Service, calls: CallLog, on_event: OnEvent) -> None:
        self.shelf = Shelf(mesh, service, calls)
        self._mesh, self._service, self._on_event = mesh, service, on_event
        self._supervisor = Supervisor(service.command, service.name, restart=service.restart)
        self._booths = Booths(service, self._prepare_booth)
        self._relay = Relay(mesh.switchboard, service, self._supervisor, self._booths)
        self._has_started = False
        self._mirrored: dict[str, JsonObject] = {}

    def health(self) -> JsonObject:
        """With a server for each caller, one in a crash loop speaks for all."""
        booths, worst = self._booths, self._supervisor
        for each in booths.supervisors:
            worst = each if each.state == "crash_loop" else worst
        restarts = self._supervisor.restarts + booths.restarts
        error = None if worst.state == "running" else worst.error
        return {"state": worst.state, "restarts": restarts, "error": error}

    async def run(self, on_start: Callable[[], None]) -> int:
        """Return the status of the server's last exit. Cancelling stops the server."""
        service = self._service

        async def attend(upstream: Upstream) -> None:
            if self._has_started:
                self._on_event({"event": "server_restarted"})
            else:
                self._has_started = True
                on_start()
            await self._follow(upstream)

        async with contextlib.AsyncExitStack() as stack:
            if isinstance(self._mesh, ManagedMesh):
                stack.enter_context(claim_name(self._mesh, service))
                _warn_of_short_ids(service)
            stack.push_async_callback(self._booths.close)
            return await self._supervisor.run(self._prepare, attend, self._note_failure)

    def _note_failure(self, status: int | None, pause: float) -> None:
        details = {"status": status, "error": self._supervisor.error, "retry_in": pause}
        self._on_event({"event": "server_crashed", **details})

    async def _prepare(self, upstream: Upstream) -> None:
        await self._publish(upstream)
        if self._mesh.discovery and not self._has_started:
            await self._mesh.attachment.listed()

    async def _prepare_booth(self, upstream: Upstream) -> None:
        upstream.wire.mirrored = self._mirrored
        # A server may ask for roots as it starts, and widen its reach by them. Whatever it asks
        # before this answer finds no call running, and so no caller can give it any.
        await upstream.list_all("tools")

    async def _follow(self, upstream: Upstream) -> None:
        """Publish each change that the server announces. A failed listing changes nothing."""
        service = self._service
        while True:
            await upstream.lists_changed.wait()
            try:
                await self._publish(upstream)
            except SdkError as error:
                if not upstream.wire.is_open:
                    return
                reason = service.command.redact(str(error))
                log.warning("%s: keeping the previous tools: %s", service.name, reason)
                upstream.lists_changed.set()
                await asyncio.sleep(RELIST_AFTER_FAILURE)
            await asyncio.sleep(RELIST_PAUSE)

    async def _publish(self, upstream: Upstream) -> None:
        upstream.lists_changed.clear()
        service, relay = self._service, self._relay
        about = (service.name, upstream.version, service.traits)
        items, skipped = [], {}
        for kind, describe, handler in (
            ("tools", definitions.to_descriptor, relay.tool),
            ("prompts", definitions.prompt_descriptor, relay.prompt),
        ):
            listed = (
                await upstream.list_all(kind) if kind == "tools" or upstream.offers(kind) else []
            )
            for position, definition in enumerate(listed, 1):
                name = definitions.name_of(definition) or f"#{position}"
                try:
                    tool = describe(definition, *about)
                except ContractError as error:
                    skipped[name] = str(error)
                    continue
                label = name if kind == "tools" else definitions.PROMPT_PREFIX + name
                items.append(Item(label, tool, functools.partial(handler, name)))
                if kind == "tools" and b"x-mcp-header" in bytes(definition):
                    self._mirrored[name] = tool.input_schema
        if upstream.offers("resources"):
            revision = f"{self._supervisor.restarts}.{upstream.resource_changes}"
            tool = definitions.resources_descriptor(revision, *about)
            items.append(Item(tool.tool_id, tool, relay.resources))
        if tags := tuple(ACCEPTS + name for name in service.accepted_headers):
            items = [each._replace(tool=replace(each.tool, tags=tags)) for each in items]
        upstream.wire.mirrored = self._mirrored
        change = self.shelf.stock(items, skipped)
        self.shelf.serve_watchers(relay.watch)
        if any(change) and self._has_started:
            self._on_event({"event": "tools_changed", **change._asdict()})
