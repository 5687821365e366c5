"""The directory: a node lists what the endpoints attached to it announce, so callers can dial them.

An endpoint is listed while its stream lasts, and only to callers that it admits. The directory can
withhold or misdirect an entry, but the handshake stops it posing as a provider. Watchers are sent
changes, not lists, so a quiet mesh costs nothing.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec

from netmesh.authority.rules import Rule
from netmesh.base.background import background
from netmesh.base.errors import CredentialError
from netmesh.base.limits import KIB, MIB
from netmesh.contracts import announcement as wire
from netmesh.contracts.announcement import Announcement, Entry, Page, Presence
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.stream import Stream
from netmesh.wire.status import Status

MAX_ENTRIES = 100_000
SHARES = {"entries": 256, "bytes": MIB, "streams": 1024}
"""What one identity may have in the directory."""

_MAX_REQUEST = 256 * KIB
_PAGE_ENTRIES = 128
_UPDATE_GAP = 0.05
_PAUSE_PER_WATCHER, _LONGEST_PAUSE = 0.0003, 0.4
"""Changes gather for longer as watchers multiply, which bounds the cost of a burst."""
_TWIN_PATIENCE = 1.0


class _Row(NamedTuple):
    entry: Entry
    owner: bytes
    access: Access


@dataclass(eq=False)
class _Attached:
    caller: Caller
    incarnation: bytes
    task: "asyncio.Task[object] | None"
    began: float
    """When its run did."""
    clash: RpcError | None = None
    rows: dict[bytes, _Row] = field(default_factory=dict)
    size: int = 0


@dataclass(eq=False)
class _Watcher:
    caller: Caller
    stale: dict[bytes, None]
    """The keys whose news it has yet to be sent."""
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    ruled: set[bytes] = field(default_factory=set)
    """The keys that it has been sent and that a change in its credentials can take away."""

    def sees(self, row: _Row | None) -> bool:
        return row is not None and row.access.admits(self.caller, row.owner)


class Directory:
    def __init__(self, gate: Gate) -> None:
        self.rows: dict[bytes, _Row] = {}
        self._attached: dict[bytes, _Attached] = {}
        self._watchers: set[_Watcher] = set()
        self._shares: Counter[tuple[bytes, str]] = Counter()
        self._settled_at = 0.0
        self._shunned: set[int] = set()
        gate.serve_stream(wire.ANNOUNCE, self._attach, access=Access.PUBLIC)
        gate.serve_stream(wire.WATCH, self._watch, access=Access.PUBLIC)

    def expect_returns(self, seconds: float) -> None:
        """After a restart: tell watchers not to take a missing entry for a withdrawn one yet."""
        self._settled_at = asyncio.get_running_loop().time() + seconds

    def shun(self, nodes: set[int]) -> None:
        """Mark the entries of exactly these nodes as cordoned."""
        changed, self._shunned = nodes ^ self._shunned, nodes
        for attached in self._attached.values() if changed else ():
            if attached.caller.node_id in changed:
                self._replace(attached, attached.rows, attached.size)

    async def _attach(self, stream: Stream) -> None:
        caller = current_caller()
        with self._stream_of(caller):
            item = await anext(stream, b"")
            presence = _decode(item)
            place = caller.entity_id + presence.endpoint
            began = asyncio.get_running_loop().time() - presence.age
            attached = _Attached(caller, presence.incarnation, asyncio.current_task(), began)
            await self._make_way(place, attached)
            self._attached[place] = attached
            try:
                async with background(self._follow_moves(attached)):
                    while item:
                        self._replace(attached, _rows(caller, presence.endpoint, item), len(item))
                        await stream.send(b"")
                        await asyncio.sleep(_UPDATE_GAP)
                        item = await anext(stream, b"")
            except asyncio.CancelledError:
                if attached.clash:
                    raise attached.clash from None
                raise
            finally:
                if self._attached.get(place) is attached:
                    del self._attached[place]
                self._replace(attached, {}, 0)

    async def _make_way(self, place: bytes, new: _Attached) -> None:
        """A listed run gives way if it is dead. Of two that are alive, the younger is a copy."""
        while old := self._attached.get(place):
            if old.incarnation != new.incarnation and await old.caller.answers(_TWIN_PATIENCE):
                if old.began <= new.began:
                    raise _clash(old.caller)
                old.clash = _clash(new.caller)
            if self._attached.get(place) is old:
                del self._attached[place]
                self._replace(old, {}, 0)
                if old.task:
                    old.task.cancel()

    async def _follow_moves(self, attached: _Attached) -> None:
        while True:
            await attached.caller.until_moved()
            if not (address := _seen_at(attached.caller)):
                continue  # A spell on a relay is not worth telling every watcher, twice.
            moved = {
                key: row._replace(entry=msgspec.structs.replace(row.entry, address=address))
                for key, row in attached.rows.items()
            }
            self._replace(attached, moved, attached.size)

    def _replace(self, attached: _Attached, rows: dict[bytes, _Row], size: int) -> None:
        cordoned = attached.caller.node_id in self._shunned
        rows = {
            key: row._replace(entry=msgspec.structs.replace(row.entry, cordoned=cordoned))
            for key, row in rows.items()
        }
        growth = len(rows) - len(attached.rows)
        if growth > 0 and len(self.rows) + growth > MAX_ENTRIES:
            raise RpcError(Status.BACKPRESSURE, "the directory is full")
        self._charge(attached.caller, entries=growth, bytes=size - attached.size)
        for key in attached.rows | rows:
            old, new = attached.rows.get(key), rows.get(key)
            if old == new:
                continue
            if new:
                self.rows[key] = new
            else:
                del self.rows[key]
            for watcher in self._watchers:
                if watcher.sees(new) or watcher.sees(old) or key in watcher.ruled:
                    watcher.stale[key] = None
                    watcher.woken.set()
        attached.rows, attached.size = rows, size

    def _charge(self, caller: Caller, **amounts: int) -> None:
        shares = self._shares
        for kind, amount in amounts.items():
            if amount > 0 and shares[caller.entity_id, kind] + amount > SHARES[kind]:
                message = f"this identity's share of the directory is full: {SHARES[kind]} {kind}"
                raise RpcError(Status.BACKPRESSURE, message)
        for kind, amount in amounts.items():
            shares[caller.entity_id, kind] += amount
            if not shares[caller.entity_id, kind]:
                del shares[caller.entity_id, kind]

    @contextlib.contextmanager
    def _stream_of(self, caller: Caller) -> Iterator[None]:
        self._charge(caller, streams=1)
        try:
            yield
        finally:
            self._charge(caller, streams=-1)

    async def _watch(self, stream: Stream) -> None:
        watcher = _Watcher(current_caller(), {})
        with self._stream_of(watcher.caller):
            watcher.stale = {key: None for key, row in self.rows.items() if watcher.sees(row)}
            self._watchers.add(watcher)
            try:
                async with background(self._follow_credentials(watcher)):
                    await self._send_pages(watcher, stream)
            finally:
                self._watchers.remove(watcher)

    async def _send_pages(self, watcher: _Watcher, stream: Stream) -> None:
        while True:
            await stream.send(msgspec.msgpack.encode(page := self._next_page(watcher)))
            # One page at a time, so that many slow watchers hold little memory.
            if await anext(stream, None) is None:
                return
            if page.complete:
                pause = _PAUSE_PER_WATCHER * len(self._watchers)
                await asyncio.sleep(min(pause, _LONGEST_PAUSE))
                await watcher.woken.wait()

    async def _follow_credentials(self, watcher: _Watcher) -> None:
        while True:
            changed = watcher.caller.credential_changes.next
            for key, row in self.rows.items() if watcher.caller.bearer else ():
                if row.access.rules and watcher.sees(row) != (key in watcher.ruled):
                    watcher.stale[key] = None
                    watcher.woken.set()
            await changed.wait()

    def _next_page(self, watcher: _Watcher) -> Page:
        grace = max(self._settled_at - asyncio.get_running_loop().time(), 0.0)
        page = Page([], [], len(watcher.stale) <= _PAGE_ENTRIES, grace)
        for key in list(islice(watcher.stale, _PAGE_ENTRIES)):
            del watcher.stale[key]
            watcher.ruled.discard(key)
            if (row := self.rows.get(key)) and watcher.sees(row):
                page.entries.append(row.entry)
                watcher.ruled.update([key] if row.access.rules else ())
            else:
                page.removed.append(key)
        if page.complete:
            watcher.stale = {}  # An emptied dict keeps its size.
            watcher.woken.clear()
        return page


def _clash(original: Caller) -> RpcError:
    where = f"at {original.address}" if original.path == "direct" else "behind a relay"
    return RpcError(
        wire.CLASH,
        f"another copy of this node is running {where}: its state directory has been cloned. Stop "
        "one, or give this machine an empty state directory and an invitation of its own",
    )


def _seen_at(caller: Caller) -> str:
    return str(caller.address) if caller.path == "direct" else ""


def _decode(item: bytes) -> Presence:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        if len(item) <= _MAX_REQUEST:
            presence = msgspec.msgpack.decode(item, type=Presence)
            if len(presence.listed) <= SHARES["entries"]:
                return presence
    raise RpcError(Status.BAD_REQUEST, "the announcement is malformed or too large")


def _rows(caller: Caller, endpoint: bytes, item: bytes) -> dict[bytes, _Row]:
    rows = {}
    for listed in _decode(item).listed:
        try:
            signer, announcement = Announcement.verify(listed.announcement)
        except CredentialError as error:
            raise RpcError(Status.BAD_REQUEST, error) from None
        if (signer, announcement.endpoint) != (caller.entity_id, endpoint):
            raise RpcError(Status.BAD_REQUEST, "the announcement is not this endpoint's own")
        entry = Entry(listed.announcement, caller.name, _seen_at(caller))
        try:
            rules = msgspec.convert(listed.rules, frozenset[Rule])
        except msgspec.ValidationError as error:
            raise RpcError(Status.BAD_REQUEST, f"a rule is malformed: {error}") from None
        access = Access(listed.public, frozenset(listed.allowed), rules).for_directory
        rows[announcement.key(signer)] = _Row(entry, signer, access)
    return rows
