"""A provider's catalogue: its tools, each shown only to those who may call it.

A consumer opens one stream and is sent the whole list at once and again after each change, in
pages, so that no size of catalogue needs a large message or delays a call.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from netmesh.base import ids
from netmesh.base.changes import Changes, wait_for_any
from netmesh.base.limits import KIB, MIB
from netmesh.contracts.tool import ContractError, Tool, encode_tool
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.context import current_caller
from netmesh.rpc.gate import Gate
from netmesh.rpc.stream import Stream
from netmesh.services.governance import Certified, Guard

log = logging.getLogger(__name__)

CATALOG_SERVICE = "netmesh.catalog"
MAX_TOOLS = 100_000
MAX_CATALOG_BYTES = 64 * MIB
PAGE_BYTES = 128 * KIB


class Page(msgspec.Struct):
    tools: list[msgspec.Raw]
    last: bool
    """Whether this page completes a list, which then replaces the one before."""


class Offer(NamedTuple):
    tool: Tool
    handler: Callable[[Any], Awaitable[Any]]
    """For a stream if the tool is `streaming`, and otherwise for a call."""
    access: Access


@dataclass(frozen=True)
class _CatalogAccess(Access):
    """Warns once of each caller that is listed by its node id, which looks like an origin hash."""

    _warned: set[int] = field(default_factory=set, compare=False)

    def admits(self, caller: Caller, owner: bytes) -> bool:
        if caller.node_id in self.allowed and caller.node_id not in self._warned:
            self._warned.add(caller.node_id)
            log.warning(
                "the allowed id %s is a caller's node id, which admits nobody; allow its entity_id "
                "%s instead",
                ids.format_id(caller.node_id),
                caller.entity_id.hex(),
            )
        return super().admits(caller, owner)


class Catalog:
    """One for each endpoint. Every tool is a service of its own behind the gate.

    Consumers and their calls are kept waiting until the first `update`, so that a provider that
    is still starting is not taken for one without tools.
    """

    def __init__(
        self, gate: Gate, access: Access = Access.OWNER, guard: Guard | None = None
    ) -> None:
        self._gate = gate
        self._guard = guard
        self._entries: dict[str, msgspec.Raw] = {}
        self._size = 0
        self._ready = asyncio.Event()
        self._changes = Changes()
        gate.unready = "the provider is starting"
        self._askers: Access | None = None
        self.open_to(access)

    def open_to(self, access: Access) -> None:
        """Let these ask, even before there is a tool for them. The callers of any tool may."""
        askers = access.for_discovery | (self._askers or Access.OWNER)
        if askers != self._askers:
            self._askers = askers
            self._gate.withdraw(CATALOG_SERVICE)
            warning = _CatalogAccess(askers.public, askers.allowed, askers.rules)
            self._gate.serve_stream(CATALOG_SERVICE, self._push, access=warning)

    def update(self, offers: Iterable[Offer] = (), withdrawn: Iterable[Tool] = ()) -> None:
        """Withdraw some tools and add or replace others, as one change or not at all."""
        offered = {offer.tool.service: offer for offer in offers}
        entries = {name: msgspec.Raw(encode_tool(offer.tool)) for name, offer in offered.items()}
        leaving = self._entries.keys() & {*offered, *(tool.service for tool in withdrawn)}
        size = self._size + sum(map(len, entries.values()))
        size -= sum(len(self._entries[name]) for name in leaving)
        if size > MAX_CATALOG_BYTES or len(self._entries) + len(entries) - len(leaving) > MAX_TOOLS:
            raise ContractError(
                f"a catalogue holds at most {MAX_TOOLS} tools and {MAX_CATALOG_BYTES // MIB} MiB"
            )
        guarded = {name: self._guarded(offer) for name, offer in offered.items()}
        for name in leaving:
            self._gate.withdraw(name)
            del self._entries[name]
        for name, offer in guarded.items():
            serve = self._gate.serve_stream if offer.tool.streaming else self._gate.serve
            serve(name, offer.handler, access=offer.access)
        for access in {offer.access for offer in offered.values()}:
            self.open_to(access)
        self._entries |= entries
        self._size = size
        if not self._ready.is_set():
            self._gate.unready = None
            self._ready.set()
        if leaving or offered:
            self._changes.notify()

    def _guarded(self, offer: Offer) -> Offer:
        tool, handler, access = offer
        if not tool.governed:
            return offer
        if self._guard is None:
            raise ContractError(f"{tool.name} is governed, and this catalogue has no guard")
        return Offer(tool, self._guard(tool, handler), Certified.among(access))

    async def _push(self, stream: Stream) -> None:
        caller = current_caller()
        shown: list[msgspec.Raw] | None = None
        await self._ready.wait()
        while True:
            changed = self._changes.next, caller.credential_changes.next
            visible = [
                raw for name, raw in self._entries.items() if self._gate.reveals(name, caller)
            ]
            # Resending an equal list would tell the caller that a hidden tool changed.
            if visible != shown:
                shown = visible
                for page in _pages(visible):
                    await stream.send(msgspec.json.encode(page))
            await wait_for_any(*changed)


def _pages(entries: list[msgspec.Raw]) -> Iterator[Page]:
    page: list[msgspec.Raw] = []
    size = 0
    for entry in entries:
        if size >= PAGE_BYTES:
            yield Page(page, last=False)
            page, size = [], 0
        page.append(entry)
        size += len(entry)
    yield Page(page, last=True)
