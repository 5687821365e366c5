"""A watcher's copy of the directory. It stays as it is while the directory is out of reach."""

import asyncio
import logging
from collections.abc import Container, Iterable

import msgspec

from netmesh.base.changes import Changes
from netmesh.base.errors import CredentialError
from netmesh.base.ids import KEY_SIZE
from netmesh.contracts.announcement import WATCH, Announcement, Entry, Page
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.rpc.stream import Stream
from netmesh.services.attachment import RETRY_PAUSE
from netmesh.services.directory import MAX_ENTRIES

log = logging.getLogger(__name__)

_PAGE = msgspec.msgpack.Decoder(Page)


class Listing:
    def __init__(self) -> None:
        self.entries: dict[bytes, Entry] = {}
        self.is_current = False
        """The directory has sent all that it has."""
        self.failure: str | None = None
        self.changes = Changes()
        self.revision = 0
        """Rises whenever `entries` changes."""
        self._unconfirmed: set[bytes] = set()
        self._grace: asyncio.TimerHandle | None = None

    @property
    def is_filling(self) -> bool:
        """The directory has just restarted, so a provider that is missing may yet appear."""
        return self._grace is not None

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            try:
                signer, announcement = Announcement.peek(entry.announcement)
            except CredentialError as error:
                log.warning("skipping an entry of the directory: %s", error)
                continue
            key = announcement.key(signer)
            self._unconfirmed.discard(key)
            if self.entries.get(key) != entry and (key in self.entries or self._has_room):
                self.entries[key] = entry
                self.revision += 1

    def forget(self, entities: Container[bytes]) -> None:
        self._remove([key for key in self.entries if key[:KEY_SIZE] in entities])
        self.changes.notify()

    async def run(self, directory: Peer) -> None:
        while not directory.is_closed:
            try:
                async with directory.stream(WATCH) as stream:
                    await self._follow(stream)
            except (RpcError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
                self.failure = error.message if isinstance(error, RpcError) else str(error)
                log.debug("no listing from %s: %s", directory.contact.address, self.failure)
            finally:
                self.is_current = False
                self._end_grace(drop=False)
            await asyncio.sleep(RETRY_PAUSE)

    @property
    def _has_room(self) -> bool:
        return len(self.entries) < MAX_ENTRIES

    async def _follow(self, stream: Stream) -> None:
        self._unconfirmed = set(self.entries)
        async for item in stream:
            page = _PAGE.decode(item)
            await stream.send(b"")
            self.add(page.entries)
            self._remove(page.removed)
            if page.complete and not self.is_current:
                self.is_current, self.failure = True, None
                if page.grace:
                    self._grace = asyncio.get_running_loop().call_later(page.grace, self._end_grace)
                else:
                    self._end_grace()
            if self.is_current:
                self.changes.notify()

    def _remove(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            self.revision += self.entries.pop(key, None) is not None

    def _end_grace(self, drop: bool = True) -> None:
        if self._grace:
            self._grace.cancel()
            self._grace = None
        if drop:
            self._remove(self._unconfirmed)
        self._unconfirmed = set()
        self.changes.notify()
