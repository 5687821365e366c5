"""A consumer's view of the tools of its providers.

A listed provider is left alone until a question needs it. A question that has been answered is
answered from memory until something changes; any other waits, for a bounded time, for the
catalogues still on their way.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping

from netmesh.base import ids
from netmesh.base.background import background
from netmesh.base.cap_id import CapId, ToolKey
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import ConnectError, NetMeshError, SdkError, UsageError
from netmesh.base.limits import RECONNECT_TIMEOUT
from netmesh.base.tasks import stop_tasks
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services import names
from netmesh.services.catalog_feed import Feed, ListedFeed, LiveFeed
from netmesh.services.catalog_fetcher import Fetcher
from netmesh.services.catalog_index import Capability, NodeIndex
from netmesh.services.discovery import Discovery
from netmesh.services.word_index import Matches, WordIndex

MAX_PROVIDERS = 4096
PATIENCE = RECONNECT_TIMEOUT + 1
"""Seconds to wait for a provider when there is nothing to show without it."""
GRACE = 2.0
"""Seconds that a provider may delay a question to which others already give an answer."""
GRACE_IF_LOST = 0.3
"""The same, for one that was unreachable when last asked."""


class UnknownCapability(SdkError):
    """No provider shows this caller such a tool."""


class CatalogView:
    """Made by `watch_catalogs`."""

    def __init__(self, discovery: Discovery, target: Peer | None) -> None:
        self.resolved: dict[str, Capability] = {}
        """What `find` has answered since the last change."""
        self.generation = 0
        """Rises with each change."""
        self._words = WordIndex()
        self._unindexed: set[int] = set()
        self._discovery = discovery
        self._clock = asyncio.get_running_loop().time
        self._listing_asked_at: float | None = self._clock()
        self._direct = [LiveFeed(target, self._note_change)] if target else []
        self._listed: dict[Peer, ListedFeed] = {}
        self._nodes: dict[int, list[Feed]] = {feed.node_id: [feed] for feed in self._direct}
        self._indexes: dict[int, NodeIndex] = {}
        self._changes = Changes()
        self._group = asyncio.TaskGroup()
        self._fetcher = Fetcher(self._group.create_task)

    def problems(self) -> dict[int, NetMeshError]:
        """Why the view may be incomplete, by node id."""
        return {feed.node_id: problem for feed in self._feeds() if (problem := feed.problem)}

    def require_directory(self) -> None:
        """Raise if a provider may be missing only because the directory cannot be asked."""
        try:
            self._discovery.require_directory()
        except RpcError as error:
            raise ConnectError(error.message) from None

    async def changed(self, timeout: float | None) -> bool:
        """Wait for the next change, and return False if `timeout` passes first."""
        return await wait_for_event(self._changes.next, timeout)

    async def gather(self) -> None:
        """Wait for the catalogues of all providers."""
        await self._wait(lambda: self._ask(self._feeds(), again=True, at_once=False), self._feeds)

    def capabilities(self) -> list[Capability]:
        """All that are known now."""
        return [each for node in self._nodes for each in self._index(node).capabilities.values()]

    def ranked(
        self,
        query: str,
        offset: int = 0,
        limit: int | None = None,
        merged: Mapping[str, str] | None = None,
    ) -> Matches:
        """The known tools that have any word of `query`, best first. An empty one finds all."""
        while self._unindexed:
            node_id = self._unindexed.pop()
            self._words.replace(node_id, self._index(node_id).capabilities.values())
        return self._words.search(query, offset, limit, merged or {})

    async def search(self, query: str) -> list[Capability]:
        await self.gather()
        if query:
            return self.ranked(query).page
        return sorted(self.capabilities(), key=lambda capability: capability.cap_id)

    async def with_id(self, tool_id: str) -> list[Capability]:
        """Every provider's tools that have this very id."""
        await self.gather()
        return [each for each in self.capabilities() if each.key.tool_id == tool_id]

    async def of_server(self, server: str) -> list[Capability]:
        """The tools of `SERVER` or `NODE/SERVER`, or why there are none."""
        provider, _, name = server.lower().partition("/")
        wanted = CapId.parse(f"{provider}/*")
        if bool(name) == (wanted.node_id is None):
            raise UsageError(f"a server is given as SERVER or NODE/SERVER, not {server[:200]!r}")
        node_id, _ = await self._await_provider(wanted)

        def feeds() -> list[Feed]:
            return self._nodes.get(node_id, [])

        await self._wait(lambda: self._ask(feeds(), again=True), feeds, lambda: False)
        tools = self._index(node_id).capabilities.values()
        if found := [each for each in tools if each.key.server == (name or wanted.provider)]:
            return found
        problems = (feed.problem for feed in feeds() if feed.problem)
        raise next(problems, UnknownCapability("it offers no tools to this identity"))

    async def find(self, cap_id: str) -> Capability:
        """The tool that `NODE/TOOL`, `NODE/SERVER/TOOL` or `SERVER/TOOL` means, or why none."""
        if capability := self.resolved.get(cap_id):
            return capability
        wanted = CapId.parse(cap_id)
        node_id, owner = await self._await_provider(wanted)

        def feeds() -> list[Feed]:
            return self._nodes.get(node_id, [])

        def is_found() -> bool:
            return bool(self._matches(wanted, node_id, owner))

        await self._wait(lambda: self._ask(feeds(), again=not is_found()), feeds, is_found)
        capability = self._pick(wanted, node_id, owner)
        if cap_id in (capability.key.short_id, capability.key.path, capability.key.cap_id):
            self.resolved[cap_id] = capability
        return capability

    def peek(self, cap_id: str) -> Capability | None:
        """What `find` would return without waiting. It sends for whatever is missing."""
        wanted = CapId.parse(cap_id)
        try:
            if wanted.node_id is None and self._deadline(self._direct, True) > self._clock():
                return None
            node_id, owner = self._provider(wanted)
            self._ask(feeds := self._nodes[node_id], again=False, at_once=False)
            if self._deadline(feeds, True) > self._clock():
                return None
            return self._pick(wanted, node_id, owner)
        except (NetMeshError, OSError):
            return None

    def held(self, key: ToolKey) -> Capability | None:
        """This very tool, as last seen. It sends for its provider's catalogue if need be."""
        node_id = ids.node_id(key.entity_id)
        if node_id not in self._nodes:
            return None
        self._ask(self._nodes[node_id], again=False, at_once=False)
        return self._index(node_id).capabilities.get(key)

    def is_cordoned(self, peer: Peer) -> bool:
        feed = self._listed.get(peer)
        return feed is not None and feed.provider.cordoned

    async def settle(self, ask: Callable[[], object]) -> None:
        """Wait for the catalogues that `ask` sends for, with `peek` or `held`."""
        await self._wait(ask, self._feeds)

    async def follow(self) -> None:
        """Returns once this node is out of the mesh. Questions then raise the reason."""
        async with self._group:
            feeds = [self._group.create_task(feed.run()) for feed in self._direct]
            try:
                while True:
                    await self._discovery.settle()
                    changed = self._discovery.listing.changes.next
                    self._take_listing()
                    await changed.wait()
            except NetMeshError:
                self.resolved.clear()
                self._changes.notify()
                await stop_tasks(feeds)
            finally:
                self._fetcher.close()

    def _take_listing(self) -> None:
        before, self._listed = self._listed, {}
        for provider in self._discovery.providers[:MAX_PROVIDERS]:
            feed = before.pop(provider.peer, None)
            if feed is None:
                feed = ListedFeed(provider, self._note_change)
                self._nodes.setdefault(feed.node_id, []).append(feed)
            self._listed[provider.peer] = feed
            feed.provider = provider
            if feed.asked_of and feed.asked_at is None and feed.is_stale:
                self._fetcher.request(feed)
        for feed in before.values():
            self._fetcher.drop(feed)
            self._note_change(feed)
            self._nodes[feed.node_id].remove(feed)
            if not self._nodes[feed.node_id]:
                del self._nodes[feed.node_id]
        self._listing_asked_at = None
        self.generation += 1
        self.resolved.clear()
        self._changes.notify()

    def _note_change(self, feed: Feed) -> None:
        self._indexes.pop(feed.node_id, None)
        self._unindexed.add(feed.node_id)
        self.generation += 1
        self.resolved.clear()
        self._changes.notify()

    def _feeds(self) -> list[Feed]:
        return [*self._direct, *self._listed.values()]

    def _index(self, node_id: int) -> NodeIndex:
        if node_id not in self._nodes:
            return NodeIndex(())
        if node_id not in self._indexes:
            # Only a consumer with a target shows the ids of the Rust `net-mesh`.
            self._indexes[node_id] = NodeIndex(self._nodes[node_id], short_ids=bool(self._direct))
        return self._indexes[node_id]

    def _ask(self, feeds: Iterable[Feed], *, again: bool, at_once: bool = True) -> None:
        """Send for stale catalogues, and for failed ones if their pause is over or `again`."""
        now = self._clock()
        for feed in feeds:
            if isinstance(feed, LiveFeed) and again:
                feed.ask_again()
            elif isinstance(feed, ListedFeed) and (at_once or feed.asked_at is None):
                is_due = feed.failure is not None and (again or now >= feed.retry_at)
                # An org's provider may admit this node now, and announces nothing when it does.
                was_denied = again and feed.hides_names and not feed.tools
                if is_due or was_denied or feed.is_stale:
                    self._fetcher.request(feed, at_once=at_once)

    async def _wait(
        self,
        ask: Callable[[], object],
        feeds: Callable[[], Iterable[Feed]],
        has_answer: Callable[[], bool] | None = None,
    ) -> None:
        """Call `ask`, and again when the listing first arrives. Wait for what it sends for."""
        give_up = self._clock() + PATIENCE
        had_listing = None
        while True:
            self._discovery.require_membership()
            if had_listing != (has_listing := self._listing_asked_at is None):
                had_listing = has_listing
                ask()
            if has_answer:
                deadline = self._deadline(feeds(), has_answer())
            else:
                has_tools = any(feed.tools for feed in feeds())
                deadline = self._deadline(feeds(), has_tools, trust_losses=True)
            if (left := min(deadline, give_up) - self._clock()) <= 0:
                return
            await self.changed(max(left, 0.001))

    def _deadline(
        self, feeds: Iterable[Feed], has_answer: bool, *, trust_losses: bool = False
    ) -> float:
        """Until when the open questions, to the directory and to these, are worth waiting for."""
        patience = GRACE if has_answer else PATIENCE
        if_lost = GRACE_IF_LOST if has_answer or trust_losses else PATIENCE
        deadline = 0.0 if self._listing_asked_at is None else self._listing_asked_at + patience
        for feed in feeds:
            if feed.asked_at is not None:
                since = self._clock() if self._fetcher.is_waiting(feed) else feed.asked_at
                deadline = max(deadline, since + (if_lost if feed.is_lost else patience))
        return deadline

    async def _await_provider(self, wanted: CapId) -> tuple[int, bytes | None]:
        # Only its catalogue says which names a direct target, or an org's provider, has.
        direct = self._direct if wanted.node_id is None else []

        def unnamed() -> list[Feed]:
            hiding = [feed for feed in self._listed.values() if feed.hides_names]
            return [*direct, *hiding] if wanted.node_id is None else []

        def is_seen() -> bool:
            return wanted.node_id in self._nodes or bool(self._offering(wanted))

        await self._wait(lambda: self._ask(unnamed(), again=not is_seen()), unnamed, is_seen)
        while True:
            try:
                return self._provider(wanted)
            except (UnknownCapability, names.UnknownService):
                if not self._discovery.listing.is_filling:
                    self.require_directory()
                    if direct and not is_seen() and (problem := direct[0].problem):
                        raise problem.with_traceback(None) from None
                    raise
            await self.changed(None)

    def _offering(self, wanted: CapId) -> dict[bytes, str]:
        name = wanted.provider.lower()
        return {feed.entity_id: feed.member or "" for feed in self._feeds() if feed.offers(name)}

    def _provider(self, wanted: CapId) -> tuple[int, bytes | None]:
        """Its node id, and the owner of the name if it is given by name."""
        if (node_id := wanted.node_id) is None:
            bindings = self._discovery.bindings
            owner = names.choose(wanted.provider.lower(), self._offering(wanted), bindings)
            return ids.node_id(owner), owner
        if node_id not in self._nodes:
            raise UnknownCapability("its provider is not attached, or does not allow this identity")
        return node_id, None

    def _matches(self, wanted: CapId, node_id: int, owner: bytes | None) -> list[Capability]:
        index = self._index(node_id)
        if owner is None:
            return index.by_id(wanted.tool_id)
        return index.by_server(owner, wanted.provider.lower(), wanted.tool_id)

    def _pick(self, wanted: CapId, node_id: int, owner: bytes | None) -> Capability:
        matches = self._matches(wanted, node_id, owner)
        if len(matches) == 1:
            return matches[0]
        if matches:
            candidates = ", ".join(sorted(capability.cap_id for capability in matches))
            raise UsageError(f"several servers of its provider have it; use one of {candidates}")
        feeds = self._nodes.get(node_id, [])
        problems = [f.problem for f in feeds if owner is None or f.offers(wanted.provider.lower())]
        if problems and problems[0] and all(problems):
            raise problems[0].with_traceback(None)
        raise UnknownCapability(
            "its provider offers no such tool to this identity; search for those that it does"
        )


@contextlib.asynccontextmanager
async def watch_catalogs(
    discovery: Discovery, target: Peer | None = None
) -> AsyncIterator[CatalogView]:
    """`target` is a node to follow whether or not the directory lists it."""
    view = CatalogView(discovery, target)

    async def follow() -> None:
        await view.follow()
        discovery.require_membership()

    async with background(follow()):
        yield view
