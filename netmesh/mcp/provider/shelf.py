"""One server's place in the catalogue, whatever runs it.

Every tool passes through here, so filters, rights, timeouts and the call log have no way round.
"""

import asyncio
import functools
import hashlib
import logging
import os
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from netmesh.authority.rules import GenesisRole
from netmesh.contracts.tool import MCP_PROMPT, MCP_RESOURCES, NATIVE, JsonObject, Tool, encode_tool
from netmesh.mcp import payloads
from netmesh.mcp.call_log import CallLog
from netmesh.mcp.provider.service import NativeService, Service
from netmesh.node.mesh import Mesh
from netmesh.rpc.context import CALLER
from netmesh.rpc.errors import RpcError
from netmesh.rpc.stream import Stream
from netmesh.services.catalog import Offer
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

Handler = Callable[[Any], Awaitable[Any]]


class Item(NamedTuple):
    name: str
    """The server's own."""
    tool: Tool
    handler: Handler


class Change(NamedTuple):
    added: list[str]
    removed: list[str]
    changed: list[str]


class Shelf:
    def __init__(self, mesh: Mesh, service: Service | NativeService, calls: CallLog) -> None:
        self.running = 0
        """Calls in progress."""
        self.skipped: dict[str, str] = {}
        """The reason for each tool that cannot be published, by its name."""
        self._mesh, self._service, self._calls = mesh, service, calls
        self._items: dict[str, Item] = {}
        self._is_announced = self._is_retired = self._is_paused = False
        self._stocked: tuple[list[Item], dict[str, str]] | None = None
        self._watch: Callable[[Stream], Awaitable[None]] | None = None
        self._audience = service.rules.audience(service.access)
        self._history = hashlib.blake2s(os.urandom(8), digest_size=7)
        """Seeded anew: after a reload the same tools may be open to other callers."""
        mesh.catalog.open_to(self._audience)
        by_role = any(isinstance(rule, GenesisRole) for rule in self._audience.rules)
        if by_role and mesh.verifier.enrollment is None:
            log.warning("%s: no Genesis role is admitted until `genesis enroll`", service.name)

    def ids(self, *, tools: bool = True) -> list[str]:
        """Of the tools, or else of the prompts and resources."""
        others = (MCP_PROMPT, MCP_RESOURCES)
        return sorted(k for k, v in self._items.items() if (v.tool.compat_tier in others) != tools)

    def summary(self) -> JsonObject:
        """`also` is there only for a server with prompts or resources."""
        also = {"also": others} if (others := self.ids(tools=False)) else {}
        return {"tools": self.ids(), **also, "skipped": list(self.skipped)}

    def stock(self, items: list[Item], skipped: dict[str, str]) -> Change:
        """Replace what is published."""
        self._stocked = items, skipped
        if self._is_retired or self._is_paused:
            return Change([], [], [])
        service = self._service
        new: dict[str, Item] = {}
        every_name = [name for item in items for name in (item.name, item.tool.tool_id)]
        stray = service.rules.ungoverning(every_name)
        for item in items:
            if service.rules.publishes((item.name, item.tool.tool_id)):
                item = item._replace(tool=service.rules.govern(item.name, item.tool))
                if stray and not item.tool.governed:
                    skipped[item.name] = f"the governed pattern {stray[0]!r} matches no tool"
                    continue
                first = new.setdefault(item.tool.tool_id, item)
                if first.name != item.name:
                    skipped[item.name] = f"its id is taken by {first.name!r}"
        change = self._replace(new)
        for name, reason in skipped.items():
            if name not in self.skipped:
                log.warning("%s: skipped the tool %r: %s", service.name, name, reason)
        self.skipped = skipped
        for pattern in () if self._is_announced else service.rules.unmatched(every_name):
            log.warning("%s: the pattern %r matches no tool", service.name, pattern)
        shown = {name for item in new.values() for name in item.tool.disclosed}
        for name in () if self._is_announced else sorted(set(service.rules.disclosed) - shown):
            log.warning("%s: no governed tool has the argument %r to disclose", service.name, name)
        if any(change) or not self._is_announced:
            self._is_announced = True
            revision = int.from_bytes(self._history.digest())
            self._mesh.attachment.announce(service.name, self._audience, revision)
        return change

    def clear(self) -> None:
        """For a node that outlives the server. Calls in progress go on."""
        if self._is_announced:
            self._is_announced = False
            self._replace({})
            self._mesh.gate.withdraw(payloads.watch_service(self._service.name))
            self._mesh.attachment.withdraw(self._service.name)

    def retire(self) -> None:
        """Clear, and publish nothing again whatever the server announces."""
        self._is_retired = True
        self.clear()

    def set_paused(self, paused: bool) -> None:
        """Clear while the server runs on, or publish what it has now."""
        self._is_paused = paused
        if paused:
            self.clear()
            self._mesh.catalog.update()  # A consumer need not wait for a first listing.
        elif self._stocked:
            self.stock(*self._stocked)
            if self._watch:
                self.serve_watchers(self._watch)

    def serve_watchers(self, handler: Callable[[Stream], Awaitable[None]]) -> None:
        """Open subscriptions to exactly those who may read the resources."""
        self._watch, name = handler, payloads.watch_service(self._service.name)
        self._mesh.gate.withdraw(name)
        for item in self._items.values():
            if item.tool.compat_tier == MCP_RESOURCES:
                self._mesh.gate.serve_stream(name, handler, access=self._offer(item).access)

    def _replace(self, new: dict[str, Item]) -> Change:
        old = self._items
        change = Change(
            added=sorted(new.keys() - old.keys()),
            removed=sorted(old.keys() - new.keys()),
            changed=sorted(key for key in new.keys() & old.keys() if new[key][:2] != old[key][:2]),
        )
        offers = [self._offer(new[key]) for key in change.added + change.changed]
        self._mesh.catalog.update(offers, withdrawn=[old[key].tool for key in change.removed])
        self._history.update(" ".join(change.removed).encode())
        for offer in offers:
            self._history.update(encode_tool(offer.tool))
        self._items = new
        return change

    def _offer(self, item: Item) -> Offer:
        name, tool, handler = item
        rules, names = self._service.rules, (name, tool.tool_id)
        if seconds := rules.timeout_of(names):
            handler = functools.partial(_within, seconds, handler)
        path = f"{tool.server}/{tool.tool_id}"
        logged = functools.partial(self._run, path, tool.compat_tier != NATIVE, handler)
        return Offer(tool, logged, rules.access_to(names, self._service.access))

    async def _run(self, path: str, is_mcp: bool, handler: Handler, request: object) -> object:
        began, outcome = time.monotonic(), "failed"
        self.running += 1
        try:
            reply = await handler(request)
            outcome = "error" if is_mcp and payloads.reports_failure(reply) else "ok"
            return reply
        except RpcError as error:
            if error.status == Status.TIMEOUT:
                outcome = "timeout"
            elif not error.may_have_run:
                outcome = "refused"
            raise
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            self.running -= 1
            self._calls.add(CALLER.get(), path, outcome, began)


async def _within(seconds: float, handler: Handler, request: object) -> object:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await handler(request)
    except TimeoutError:
        if not limit.expired():
            raise
        reason = f"it timed out after the provider's limit of {seconds:g} s, and was cancelled"
        raise RpcError(Status.TIMEOUT, reason) from None
