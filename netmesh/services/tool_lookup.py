"""Which tool a program means by a name: of one peer, or of all that a directory lists."""

import asyncio
from collections.abc import Awaitable, Callable

from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import UsageError
from netmesh.contracts.names import server_name, tool_id
from netmesh.rpc.peer import Peer
from netmesh.services import names
from netmesh.services.catalog_feed import Feed, LiveFeed
from netmesh.services.catalog_index import Capability, NodeIndex
from netmesh.services.catalog_view import CatalogView, UnknownCapability

_IN_FLIGHT = 1.0
"""Seconds to wait for news of a tool that may have been published a moment ago."""


class PeerLookup:
    """Run `feed` beside it."""

    def __init__(self, peer: Peer) -> None:
        self.known: dict[str, Capability] = {}
        self.feed = LiveFeed(peer, self._note_change)
        self._changes = Changes()
        self._index = NodeIndex(())

    async def find(self, name: str, streaming: bool) -> Capability:
        self.known[name] = found = await patiently(self._look, name, self._changed)
        return found

    async def _look(self, name: str) -> Capability:
        feed = self.feed
        if not self._index.by_id(name):
            feed.ask_again()
            while feed.asked_at is not None:
                await self._changed(None)
        if not (matches := self._index.by_id(name)) and (problem := feed.problem):
            raise problem.with_traceback(None)
        return _only(name, matches)

    async def _changed(self, timeout: float | None) -> bool:
        return await wait_for_event(self._changes.next, timeout)

    def _note_change(self, feed: Feed) -> None:
        self._index = NodeIndex([feed])
        self.known.clear()
        self._changes.notify()


class MeshLookup:
    """Any member can publish any id. So the first provider that a bare id is used for keeps it."""

    def __init__(self, view: CatalogView, bindings: names.Bindings) -> None:
        self.known = view.resolved
        self._view = view
        self._bindings = bindings

    async def find(self, name: str, streaming: bool) -> Capability:
        self.known[name] = found = await patiently(self._look, name, self._view.changed)
        return found

    async def _look(self, name: str) -> Capability:
        view, wanted = self._view, tool_id(name)
        matches = await view.with_id(wanted)
        if not matches and "/" in name:
            return await view.find(name)
        label = server_name(f"tool.{wanted}")
        offering = {each.key.entity_id: each.member or "" for each in matches}
        if len(offering) == 1 or self._bindings.get(label):
            owner = names.choose(label, offering, self._bindings)
            matches = [each for each in matches if each.key.entity_id == owner]
        if not matches:
            view.require_directory()
            for node_id, problem in view.problems().items():
                raise UnknownCapability(
                    f"no tool {name!r} was found; the provider {node_id} listed none: {problem}"
                )
        return _only(name, matches)


async def patiently(
    look: Callable[[str], Awaitable[Capability]],
    name: str,
    changed: Callable[[float], Awaitable[bool]],
) -> Capability:
    clock = asyncio.get_running_loop().time
    give_up = clock() + _IN_FLIGHT
    while True:
        try:
            return await look(name)
        except (UnknownCapability, names.UnknownService):
            if (left := give_up - clock()) <= 0 or not await changed(left):
                raise


def _only(name: str, matches: list[Capability]) -> Capability:
    if len(matches) > 1:
        candidates = ", ".join(sorted(each.key.cap_id for each in matches))
        raise UsageError(f"several tools are called {name!r}; use one of {candidates}")
    if not matches:
        raise UnknownCapability(f"no tool {name!r} is offered to this identity")
    return matches[0]
