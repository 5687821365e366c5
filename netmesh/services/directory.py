"""The directory: a node lists the providers that are attached to it, so callers can dial them.

A provider signs its announcement and keeps a stream open, and is listed while that stream lasts.
The directory adds the address that it sees, and shows an entry only to callers that the provider
admits. It can withhold or misdirect an entry, but the handshake stops it posing as a provider.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Annotated, ClassVar

import msgspec

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import CredentialError, UsageError
from netmesh.base.limits import KIB
from netmesh.crypto.identity import Identity
from netmesh.crypto.signed import SignedRecord
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.peer import Peer
from netmesh.rpc.stream import Stream
from netmesh.transport.contact import Contact
from netmesh.wire.status import Status

ANNOUNCE = "netmesh.directory.announce"
WATCH = "netmesh.directory.watch"

MAX_ENTRIES = 4096
MAX_ENTRIES_PER_IDENTITY = 256
_MAX_REQUEST = 256 * KIB
_RETRY_PAUSE = 0.5

_log = logging.getLogger(__name__)


class Announcement(SignedRecord, frozen=True):
    domain: ClassVar[str] = "announcement"

    noise_key: Annotated[bytes, msgspec.Meta(min_length=ids.KEY_SIZE, max_length=ids.KEY_SIZE)]


class _Request(msgspec.Struct, array_like=True):
    announcement: bytes
    public: bool
    allowed: list[int | bytes]


class _Entry(msgspec.Struct, array_like=True, frozen=True):
    announcement: bytes
    address: str


_Listing = Annotated[list[_Entry], msgspec.Meta(max_length=MAX_ENTRIES)]


class Directory:
    def __init__(self, gate: Gate) -> None:
        self._entries: dict[Stream, tuple[_Entry, bytes, Access]] = {}
        self._counts: Counter[bytes] = Counter()
        self._changed = asyncio.Event()
        gate.serve_stream(ANNOUNCE, self._list, access=Access.PUBLIC)
        gate.serve_stream(WATCH, self._watch, access=Access.PUBLIC)

    async def _list(self, stream: Stream) -> None:
        caller = current_caller()
        request = _read_request(await anext(stream, b""), caller.entity_id)
        access = Access(request.public, frozenset(request.allowed))
        owner = caller.entity_id
        if len(self._entries) >= MAX_ENTRIES or self._counts[owner] >= MAX_ENTRIES_PER_IDENTITY:
            raise RpcError(Status.BACKPRESSURE, "the directory is full")
        self._counts[owner] += 1
        try:
            while True:
                entry = _Entry(request.announcement, str(caller.address))
                self._entries[stream] = (entry, owner, access)
                self._notify()
                await stream.send(b"")
                await caller.until_moved()
        finally:
            del self._entries[stream]
            self._counts -= Counter([owner])
            self._notify()

    async def _watch(self, stream: Stream) -> None:
        caller = current_caller()
        shown = None
        while True:
            changed = self._changed
            entries = self._entries.values()
            listing = [entry for entry, owner, access in entries if access.admits(caller, owner)]
            if listing != shown:
                await stream.send(msgspec.msgpack.encode(listing))
                shown = listing
            await changed.wait()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _read_request(item: bytes, caller: bytes) -> _Request:
    try:
        if len(item) <= _MAX_REQUEST:
            request = msgspec.msgpack.decode(item, type=_Request)
            if Announcement.verify(request.announcement)[0] == caller:
                return request
    except (msgspec.DecodeError, RecursionError, CredentialError):
        pass
    raise RpcError(Status.BAD_REQUEST, "the announcement is malformed, too large or not your own")


async def stay_listed(
    directory: Peer, identity: Identity, access: Access, listed: asyncio.Future[None]
) -> None:
    """Keep an announcement at a directory. `listed` gets the outcome of the first attempt."""
    announcement = Announcement(identity.noise_key).signed_by(identity)
    request = msgspec.msgpack.encode(_Request(announcement, access.public, list(access.allowed)))
    while not directory.is_closed:
        try:
            async with directory.stream(ANNOUNCE) as stream:
                await stream.send(request)
                async for _ in stream:
                    if not listed.done():
                        listed.set_result(None)
        except RpcError as error:
            if not listed.done():
                listed.set_exception(error)
                return
            _log.info("not listed at %s: %s", directory.contact.address, error.message)
        await asyncio.sleep(_RETRY_PAUSE)


async def watch(directory: Peer, dial: Callable[[Contact], Peer]) -> AsyncIterator[list[Peer]]:
    """Yield the directory's node and the providers that it lists, now and at each change.

    Providers stay on the list while the directory is unreachable.
    """
    peers: dict[_Entry, Peer] = {}
    yielded = False
    try:
        while not directory.is_closed:
            try:
                async with directory.stream(WATCH) as stream:
                    async for item in stream:
                        _update(peers, msgspec.msgpack.decode(item, type=_Listing), dial)
                        yielded = True
                        yield [directory, *peers.values()]
            except (RpcError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                _log.info("no listing from %s: %s", directory.contact.address, error)
            if not yielded:
                yielded = True
                yield [directory]
            await asyncio.sleep(_RETRY_PAUSE)
    finally:
        _update(peers, [], dial)


def _update(
    peers: dict[_Entry, Peer], listing: list[_Entry], dial: Callable[[Contact], Peer]
) -> None:
    for entry in peers.keys() - set(listing):
        peers.pop(entry).retire()
    for entry in listing:
        if entry not in peers:
            try:
                signer, announcement = Announcement.verify(entry.announcement)
                address = HostPort.parse(entry.address)
            except (CredentialError, UsageError) as error:
                _log.warning("skipping an entry of the directory: %s", error)
            else:
                peers[entry] = dial(Contact(address, ids.node_id(signer), announcement.noise_key))
