"""A consumer's live view of the tools of all its providers.

Each provider is followed on its own, so that none can hold up another. A question about a known
tool is answered from memory; any other waits, for a bounded time, for answers still on their way.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Mapping

from netmesh.base.background import background
from netmesh.base.errors import NetMeshError, SdkError
from netmesh.base.limits import RECONNECT_TIMEOUT
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services.catalog_feed import Capability, CatalogFeed
from netmesh.services.discovery import Discovery
from netmesh.wire.status import Status

MAX_PROVIDERS = 4096
PATIENCE = RECONNECT_TIMEOUT + 1
"""Seconds to wait for a provider when there is nothing to show without it."""
GRACE = 2.0
"""Seconds that a new provider may delay a search that already has tools to look through."""


class UnknownCapability(SdkError):
    """No provider shows this caller such a tool."""


class CatalogView:
    """Made by `watch_catalogs`."""

    def __init__(self) -> None:
        self._clock = asyncio.get_running_loop().time
        self._started = self._clock()
        self._feeds: dict[Peer, CatalogFeed] = {}
        self._index: dict[str, Capability] | None = None
        self._changed = asyncio.Event()

    @property
    def capabilities(self) -> Mapping[str, Capability]:
        """By capability id. Among endpoints of one node, the one that answered last wins."""
        if self._index is None:
            self._index = {}
            for feed in sorted(self._feeds.values(), key=lambda f: (not f.failure, f.answered_at)):
                self._index |= feed.capabilities
        return self._index

    def problems(self) -> dict[int, NetMeshError]:
        """Why the view may be incomplete, by node id."""
        return {f.node_id: problem for f in self._feeds.values() if (problem := _problem(f))}

    async def changed(self, timeout: float) -> bool:
        """Wait for the next change, and return False if `timeout` passes first."""
        event = self._changed
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await event.wait()
        return event.is_set()

    async def search(self, query: str) -> list[Capability]:
        """Tools with `query` in their id, name or description, whatever its case."""
        await self.settle()
        needle = query.casefold()
        return [
            capability
            for cap_id, capability in sorted(self.capabilities.items())
            if needle in capability.tool.tool_id
            or needle in capability.tool.name.casefold()
            or needle in (capability.tool.description or "").casefold()
            or needle == cap_id
        ]

    async def settle(self) -> None:
        """Wait for providers that have yet to answer."""
        for feed in self._feeds.values():
            if feed.refused:
                feed.ask_again()
        give_up = self._clock() + PATIENCE
        while asked := self._asked(list(self._feeds.values())):
            deadline = min(give_up, max(asked) + (GRACE if self.capabilities else PATIENCE))
            if not await self.changed(deadline - self._clock()):
                return

    async def find(self, cap_id: str) -> Capability:
        """Return the tool, or raise its provider's failure, or `UnknownCapability`."""
        if capability := self.capabilities.get(cap_id):
            return capability
        provider = cap_id.partition("/")[0]
        for feed in self._feeds_of(provider):
            feed.ask_again()
        give_up = self._clock() + PATIENCE
        while self._asked(self._feeds_of(provider)) and await self.changed(give_up - self._clock()):
            if capability := self.capabilities.get(cap_id):
                return capability
        feeds = self._feeds_of(provider)
        problems = [problem for feed in feeds if (problem := _problem(feed))]
        if not self._feeds:
            raise RpcError(Status.UNREACHABLE, "the node has not listed its providers")
        if not feeds:
            raise UnknownCapability("its provider is not attached, or does not allow this identity")
        if len(problems) == len(feeds):
            raise problems[0].with_traceback(None)
        raise UnknownCapability("its provider offers no such tool to this identity")

    def _feeds_of(self, provider: str) -> list[CatalogFeed]:
        return [feed for feed in self._feeds.values() if str(feed.node_id) == provider]

    def _asked(self, feeds: list[CatalogFeed]) -> list[float]:
        """When each open question was put. Before any provider is known, the question is who."""
        if not self._feeds:
            return [self._started]
        return [feed.asked_at for feed in feeds if feed.asked_at is not None]

    async def follow(self, providers: AsyncIterable[list[Peer]]) -> None:
        tasks: dict[Peer, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            async for peers in providers:
                listed = dict.fromkeys(peers[:MAX_PROVIDERS])
                for peer in tasks.keys() - listed:
                    tasks.pop(peer).cancel()
                    del self._feeds[peer]
                for peer in listed:
                    if peer not in tasks:
                        self._feeds[peer] = CatalogFeed(peer, self._note_change)
                        tasks[peer] = group.create_task(self._feeds[peer].run())
                self._note_change()

    def _note_change(self) -> None:
        self._index = None
        self._changed.set()
        self._changed = asyncio.Event()


def _problem(feed: CatalogFeed) -> NetMeshError | None:
    if feed.failure is None and feed.asked_at is not None:
        return RpcError(Status.UNREACHABLE, "it has not sent its catalogue")
    return feed.failure


async def peers_of(discovery: Discovery) -> AsyncIterator[list[Peer]]:
    async for providers in discovery.follow():
        yield [discovery.directory, *(provider.peer for provider in providers)]


@contextlib.asynccontextmanager
async def watch_catalogs(providers: AsyncIterable[list[Peer]]) -> AsyncIterator[CatalogView]:
    view = CatalogView()
    async with background(view.follow(providers)):
        yield view
