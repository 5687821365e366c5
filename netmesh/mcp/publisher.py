"""Running one MCP server: its tools are in a catalogue, announced, and kept current."""

import asyncio
import contextlib
import functools
import hashlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from netmesh.base import ids
from netmesh.base.background import background
from netmesh.base.errors import SdkError
from netmesh.contracts.tool import ContractError, Tool, Traits, encode_tool
from netmesh.mcp import payloads
from netmesh.mcp.child import ChildExited, NotSent
from netmesh.mcp.definitions import name_of, to_descriptor
from netmesh.mcp.jsonrpc import JsonRpcError, Malformed
from netmesh.mcp.name_claim import claim_name
from netmesh.mcp.process import Command
from netmesh.mcp.upstream import Upstream, open_upstream
from netmesh.node.managed import ManagedMesh
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access
from netmesh.rpc.errors import Refused, RpcError
from netmesh.services.catalog import Catalog, Offer
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

RELIST_PAUSE = 0.1
"""Seconds between listings, so that a burst of changes costs one."""
RELIST_AFTER_FAILURE = 5.0


class Service(NamedTuple):
    name: str
    """What it is announced as."""
    command: Command
    access: Access
    traits: Traits


class Change(NamedTuple):
    added: list[str]
    removed: list[str]
    changed: list[str]


class _Entry(NamedTuple):
    name: str
    tool: Tool


class _Listing(NamedTuple):
    entries: dict[str, _Entry]
    skipped: dict[str, str]
    """The reason for each tool that cannot be published, by its name."""


async def _read_listing(upstream: Upstream, service: Service) -> _Listing:
    upstream.tools_changed.clear()
    listing = _Listing({}, {})
    for position, definition in enumerate(await upstream.list_tools(), 1):
        name = name_of(definition) or f"#{position}"
        try:
            tool = to_descriptor(definition, service.name, upstream.version, service.traits)
        except ContractError as error:
            listing.skipped[name] = str(error)
            continue
        first = listing.entries.setdefault(tool.tool_id, _Entry(name, tool))
        if first.name != name:
            listing.skipped[name] = f"its id is taken by {first.name!r}"
    return listing


def _warn_of_short_ids(service: Service) -> None:
    """The directory hides a service from a member that it denies, so no denial is seen here."""
    if short := sorted(each for each in service.access.allowed if isinstance(each, int)):
        listed = ", ".join(map(ids.format_id, short))
        log.warning(
            "%s: allowing %s as an origin hash. %s", service.name, listed, ids.NAMING_A_MEMBER
        )


class Publisher:
    _upstream: Upstream

    def __init__(self, mesh: Mesh, catalog: Catalog, service: Service) -> None:
        self._mesh = mesh
        self._catalog = catalog
        self._service = service
        self._listing = _Listing({}, {})
        self._history = hashlib.blake2s(digest_size=7)
        """Of every tool published so far, so that no two states share a revision."""

    @property
    def tools(self) -> list[str]:
        return sorted(self._listing.entries)

    @property
    def skipped(self) -> list[str]:
        return list(self._listing.skipped)

    @contextlib.asynccontextmanager
    async def running(self, on_change: Callable[[Change], None]) -> AsyncIterator[Upstream]:
        """Start the server and publish its tools. Leaving the block stops the server."""
        service = self._service
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(self._mesh, ManagedMesh):
                claim = claim_name(self._mesh, service.name, service.command, service.access)
                stack.enter_context(claim)
                _warn_of_short_ids(service)
            try:
                opening = open_upstream(service.command, service.name)
                self._upstream = upstream = await stack.enter_async_context(opening)
                self._publish(await _read_listing(upstream, service))
            except SdkError as error:
                raise SdkError(service.command.redact(str(error))) from None
            self._announce()
            if self._mesh.discovery:
                await self._mesh.attachment.listed()
            async with background(upstream.listen(), self._follow(on_change)):
                yield upstream

    def withdraw(self) -> None:
        """For a node that outlives the server."""
        if self._listing.entries:
            self._publish(_Listing({}, {}))
        self._mesh.attachment.withdraw(self._service.name)

    def _publish(self, listing: _Listing) -> Change:
        old, new = self._listing.entries, listing.entries
        change = Change(
            added=sorted(new.keys() - old.keys()),
            removed=sorted(old.keys() - new.keys()),
            changed=sorted(key for key in new.keys() & old.keys() if new[key] != old[key]),
        )
        offers = [self._offer(new[key]) for key in change.added + change.changed]
        self._catalog.update(offers, withdrawn=[old[key].tool for key in change.removed])
        self._history.update(" ".join(change.removed).encode())
        for offer in offers:
            self._history.update(encode_tool(offer.tool))
        for name, reason in listing.skipped.items():
            if name not in self._listing.skipped:
                log.warning("%s: skipped the tool %r: %s", self._service.name, name, reason)
        self._listing = listing
        return change

    def _announce(self) -> None:
        revision = int.from_bytes(self._history.digest())
        self._mesh.attachment.announce(self._service.name, self._service.access, revision)

    async def _follow(self, on_change: Callable[[Change], None]) -> None:
        """Publish each change that the server announces. A failed listing changes nothing."""
        upstream, service = self._upstream, self._service
        while True:
            await upstream.tools_changed.wait()
            try:
                change = self._publish(await _read_listing(upstream, service))
            except SdkError as error:
                reason = service.command.redact(str(error))
                log.warning("%s: keeping the previous tools: %s", service.name, reason)
                upstream.tools_changed.set()
                await asyncio.sleep(RELIST_AFTER_FAILURE)
                continue
            if any(change):
                self._announce()
                on_change(change)
            await asyncio.sleep(RELIST_PAUSE)

    def _offer(self, entry: _Entry) -> Offer:
        return Offer(entry.tool, functools.partial(self._call, entry.name), self._service.access)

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
            message = self._service.command.redact(error.message)
            reason = f"the server answered with error {error.code}: {message}"
        except Malformed as error:
            reason = f"the server's answer is unusable: {error}"
        raise RpcError(Status.HANDLER_ERROR, reason)
