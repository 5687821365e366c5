"""A node's replicas: it holds, lends, fetches and lets go of them as its orders say."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from netmesh.base.errors import NetMeshError, SdkError
from netmesh.base.tasks import stop_tasks
from netmesh.rpc.access import Access
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.attachment import Attachment
from netmesh.services.discovery import Discovery
from netmesh.services.operations import lending
from netmesh.services.operations.model import MAX_TEXT, Errand, Holding, Orders
from netmesh.services.operations.scrubbing import Scrubber
from netmesh.services.operations.sharing import REPLICA
from netmesh.services.transfer.offload import in_thread
from netmesh.store.content import Content, ContentStore
from netmesh.transport.contact import Contact

log = logging.getLogger(__name__)

_TIME_TO_BE_LISTED = 10.0


class Replicas:
    def __init__(
        self,
        switchboard: Switchboard,
        attachment: Attachment,
        discovery: Discovery,
        store: Path,
        on_stored: Callable[[], Awaitable[object]],
    ) -> None:
        self.held: frozenset[int] = frozenset()
        self.released: frozenset[int] = frozenset()
        self.copied: dict[int, int] = {}
        self.failed: dict[int, str] = {}
        self.lending: dict[int, contextlib.ExitStack] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._switchboard, self._attachment, self._discovery = switchboard, attachment, discovery
        self._path, self._on_stored = store, on_stored
        self._opened: ContentStore | None = None
        self._fetching: dict[int, asyncio.Task[None]] = {}
        self._targets: set[bytes] = set()
        self.scrubber = Scrubber(lambda: self._store, lambda: self.on_change())

    @property
    def _store(self) -> ContentStore:
        """Most nodes never need it."""
        self._opened = self._opened or ContentStore(self._path)
        return self._opened

    async def find(self, content: bytes) -> Content | None:
        return await in_thread(self._store.find, content)

    async def obey(self, orders: Orders) -> None:
        """May be repeated at any time, to see whether the store has changed."""
        await self._stop_fetching(but={errand.migration for errand in orders.fetch})
        self.released = self.released.intersection(orders.release)
        try:
            self._lend(orders)
            for number in orders.release.keys() - self.released:
                await self._release(orders.release[number])
                self.released |= {number}
            listed = await in_thread(self._store.ids) if orders.hold else set()
        except (NetMeshError, OSError) as error:
            if self.held:
                log.error("the replicas are out of reach: %s", error)
            listed = set()
        wanted = {bytes.fromhex(each.content): number for number, each in orders.hold.items()}
        self.scrubber.watch(present := listed & wanted.keys())
        self.held = frozenset(wanted[content] for content in present - self.scrubber.damaged)
        for errand in orders.fetch:
            if errand.migration not in self._fetching and errand.chain not in self.held:
                work = self._fetch(errand, orders.hold[errand.chain])
                self._fetching[errand.migration] = asyncio.create_task(work)

    async def close(self) -> None:
        await self._stop_fetching(but=set())
        self._lend(Orders())
        if self._opened:
            self._opened.close()

    async def _stop_fetching(self, but: set[int]) -> None:
        over = self._fetching.keys() - but
        await stop_tasks([self._fetching.pop(number) for number in over])
        for number in over:
            self.copied.pop(number, None)
            self.failed.pop(number, None)

    async def _release(self, holding: Holding) -> None:
        found = await self.find(bytes.fromhex(holding.content))
        if found and (holding.discard or found.name == REPLICA):
            await in_thread(self._store.remove, found.ref)

    def _lend(self, orders: Orders) -> None:
        for number in self.lending.keys() - {errand.migration for errand in orders.lend}:
            self.lending.pop(number).close()
        for errand in orders.lend:
            if errand.migration not in self.lending:
                content = bytes.fromhex(orders.hold[errand.chain].content)
                loan = lending.lend(self._switchboard.gate, self._store, errand, content)
                self.lending[errand.migration] = stack = contextlib.ExitStack()
                stack.enter_context(loan)
                stack.callback(self.scrubber.suspect, content)  # The copy may have failed.
        if (targets := {errand.peer for errand in orders.lend}) != self._targets:
            self._targets = targets
            self._attachment.withdraw(lending.NAME)
            if targets:
                self._attachment.announce(lending.NAME, Access.allow(*targets), 0)

    async def _fetch(self, errand: Errand, holding: Holding) -> None:
        def progress(fetched: int) -> None:
            self.copied[errand.migration] = fetched
            self.on_change()

        try:
            lender = lending.Lender(self._switchboard, await self._locate(errand), errand.migration)
            with contextlib.closing(lender):
                await lending.borrow(lender, self._store, holding, progress)
            self.scrubber.trust(bytes.fromhex(holding.content))
            await self._on_stored()
        except (NetMeshError, OSError) as error:
            self.failed[errand.migration] = str(error)[:MAX_TEXT]
        self.on_change()

    async def _locate(self, errand: Errand) -> Contact:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TIME_TO_BE_LISTED):
                while True:
                    changed = self._discovery.listing.changes.next
                    for each in self._discovery.providers:
                        if each.entity_id == errand.peer and lending.NAME in each.services:
                            return each.peer.contact
                    await changed.wait()
        raise SdkError("the directory does not list the source")
