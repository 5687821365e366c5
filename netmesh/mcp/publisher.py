"""Publishing one MCP server's tools in a catalogue, and keeping them current."""

import asyncio
import functools
import logging
from collections.abc import Callable
from typing import NamedTuple

from netmesh.base.errors import SdkError
from netmesh.contracts.tool import ContractError, Tool
from netmesh.mcp import payloads
from netmesh.mcp.child import ChildExited, NotSent
from netmesh.mcp.definitions import Traits, name_of, to_descriptor
from netmesh.mcp.jsonrpc import JsonRpcError, Malformed
from netmesh.mcp.upstream import Upstream
from netmesh.rpc.access import Access
from netmesh.rpc.errors import Refused, RpcError
from netmesh.services.catalog import Catalog, Offer
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

RELIST_PAUSE = 0.1
"""Seconds between listings, so that a burst of changes costs one."""
RELIST_AFTER_FAILURE = 5.0


class Change(NamedTuple):
    added: list[str]
    removed: list[str]
    changed: list[str]


class _Entry(NamedTuple):
    name: str
    tool: Tool


class Listing(NamedTuple):
    entries: dict[str, _Entry]
    skipped: dict[str, str]
    """The reason for each tool that cannot be published, by its name."""


async def read_listing(upstream: Upstream, traits: Traits) -> Listing:
    upstream.tools_changed.clear()
    listing = Listing({}, {})
    for position, definition in enumerate(await upstream.list_tools(), 1):
        name = name_of(definition) or f"#{position}"
        try:
            entry = _Entry(name, to_descriptor(definition, upstream.version, traits))
        except ContractError as error:
            listing.skipped[name] = str(error)
            continue
        first = listing.entries.setdefault(entry.tool.tool_id, entry)
        if first.name != name:
            listing.skipped[name] = f"its id is taken by {first.name!r}"
    return listing


class Publisher:
    def __init__(self, upstream: Upstream, traits: Traits, catalog: Catalog, access: Access):
        self._upstream = upstream
        self._traits = traits
        self._catalog = catalog
        self._access = access
        self._listing = Listing({}, {})

    def publish(self, listing: Listing) -> Change:
        old, new = self._listing.entries, listing.entries
        change = Change(
            added=sorted(new.keys() - old.keys()),
            removed=sorted(old.keys() - new.keys()),
            changed=sorted(key for key in new.keys() & old.keys() if new[key] != old[key]),
        )
        self._catalog.update(
            offers=[self._offer(new[key]) for key in change.added + change.changed],
            withdrawn=[old[key].tool for key in change.removed],
        )
        for name, reason in listing.skipped.items():
            if name not in self._listing.skipped:
                log.warning("skipped the tool %r: %s", name, reason)
        self._listing = listing
        return change

    async def follow(self, on_change: Callable[[Change], None]) -> None:
        """Publish each change that the server announces. A failed listing changes nothing."""
        while True:
            await self._upstream.tools_changed.wait()
            try:
                change = self.publish(await read_listing(self._upstream, self._traits))
            except SdkError as error:
                log.warning("keeping the previous tools: %s", error)
                self._upstream.tools_changed.set()
                await asyncio.sleep(RELIST_AFTER_FAILURE)
                continue
            if any(change):
                on_change(change)
            await asyncio.sleep(RELIST_PAUSE)

    def _offer(self, entry: _Entry) -> Offer:
        return Offer(entry.tool, functools.partial(self._call, entry.name), self._access)

    async def _call(self, name: str, request: bytes) -> bytes:
        try:
            arguments = payloads.decode_request(request)
        except Malformed as error:
            raise Refused(Status.BAD_REQUEST, f"the request is unusable: {error}") from None
        try:
            return payloads.encode_reply(await self._upstream.call_tool(name, arguments))
        except NotSent as error:
            raise Refused(Status.BACKPRESSURE, str(error)) from None
        except ChildExited as error:
            reason = str(error)
        except JsonRpcError as error:
            reason = f"the server answered with error {error.code}: {error.message}"
        except Malformed as error:
            reason = f"the server's answer is unusable: {error}"
        raise RpcError(Status.HANDLER_ERROR, reason)
