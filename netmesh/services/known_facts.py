"""A node's revocations and control facts: stored before they are acknowledged, and spread.

Two members compare what they hold when they connect, so a node that was away learns from the first
member that it meets. Small news is passed on at once. Anything more goes by a comparison, which
sends a peer only what it lacks, and large facts to a few peers at a time.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec

from netmesh.authority.facts import MAX_FACT, Facts, decode_fact, fact_id
from netmesh.base.errors import CredentialError
from netmesh.base.limits import KIB
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.link import Link
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.fact_stock import FactStock
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

SERVICE = "netmesh.facts"

_BATCH, _GROUPS = 256, 32
"""Facts in one note, and groups in one listing."""
_SMALL_NEWS, _LARGE_BATCH = 8 * KIB, 64 * KIB
_TURNS, _LONGEST_TURN = 8, 30.0
_REFETCH_PATIENCE = 10.0
_MAX_NOTE = 2 * MAX_FACT


class _Note(msgspec.Struct, omit_defaults=True):
    digest: bytes = b""
    """Of all that the sender holds. If it differs, the answer has `digests`."""
    digests: Annotated[dict[int, bytes], msgspec.Meta(max_length=256)] | None = None
    groups: Annotated[list[int], msgspec.Meta(max_length=_GROUPS)] = []
    """The answer has their ids as `held`."""
    held: list[bytes] = []
    """The answer has those that its sender lacks as `wanted`."""
    wanted: list[bytes] = []
    """They are sent before the answer."""
    facts: Annotated[list[bytes], msgspec.Meta(max_length=_BATCH)] = []


@dataclass
class _Outbox:
    news: list[bytes] = field(default_factory=list)
    is_behind: bool = False
    telling: asyncio.Task[None] | None = None
    comparing: asyncio.Task[None] | None = None
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)


class KnownFacts:
    def __init__(
        self,
        switchboard: Switchboard,
        facts: Facts,
        is_of_concern: Callable[[bytes], bool],
        on_change: Callable[[], None],
    ) -> None:
        self.stock = FactStock(facts, is_of_concern)
        self._switchboard = switchboard
        self._on_change = on_change
        self._outboxes: WeakKeyDictionary[Link, _Outbox] = WeakKeyDictionary()
        self._turns = asyncio.Semaphore(_TURNS)
        switchboard.gate.serve(SERVICE, self._answer, access=Access.PUBLIC)
        switchboard.greeters.append(self._greet)

    def learn(self, encoded: Iterable[bytes]) -> int:
        """Apply, store and pass on facts that this node's own operator hands it. Count the news.

        Raises CredentialError if any is bad, and OSError if any is in force but not stored.
        """
        facts = [(decode_fact(data), data) for data in encoded]
        news = [data for fact, data in facts if self.stock.take(fact, data, trusted=True)]
        self._announce(news, None)
        self.stock.save()
        return len(news)

    def load(self) -> None:
        """Take up what other processes have stored. Raises SdkError if a file is damaged."""
        news: list[bytes] = []
        try:
            news += self.stock.load()
        finally:
            self._announce(news, None)

    async def compare(self, link: Link) -> None:
        """Leave both ends with all that either holds. Raises RpcError."""
        stock = self.stock
        if (theirs := (await _ask(link, _Note(stock.digest()))).digests) is None:
            return
        differing = sorted({group for group, _ in stock.digests().items() ^ theirs.items()})
        for at in range(0, len(differing), _GROUPS):
            groups = differing[at : at + _GROUPS]
            listed = [group for group in groups if group in theirs]
            held = (await _ask(link, _Note(groups=listed))).held if listed else []
            await self._send(link, set(self._ids(groups)).difference(held))
            if wanted := stock.wanted(held):
                await _ask(link, _Note(wanted=wanted))

    async def fetch_what_was_dropped(self) -> None:
        """For when a root has become of concern, whose facts may have found no room before."""
        if self.stock.has_dropped and (links := self._switchboard.members):
            await asyncio.wait(list(map(self._compare_soon, links)), timeout=_REFETCH_PATIENCE)

    def _ids(self, groups: list[int]) -> list[bytes]:
        return [name for group in groups for name in self.stock.groups.get(group, ())]

    def _outbox(self, link: Link) -> _Outbox:
        return self._outboxes.get(link) or self._outboxes.setdefault(link, _Outbox())

    def _greet(self, link: Link) -> None:
        if self.stock.held and link.is_member:
            self._compare_soon(link)

    def _announce(self, news: list[bytes], source: Link | None) -> None:
        if not news:
            return
        self._on_change()
        size = sum(map(len, news))
        for link in self._switchboard.members:
            if link is source:
                continue
            outbox = self._outbox(link)
            if size + sum(map(len, outbox.news)) > _SMALL_NEWS:
                self._compare_soon(link)
            else:
                outbox.news += news
                outbox.telling = outbox.telling or self._switchboard.start(self._tell(link, outbox))

    async def _tell(self, link: Link, outbox: _Outbox) -> None:
        while news := outbox.news:
            outbox.news = []
            with contextlib.suppress(RpcError):  # Its next connection starts with a comparison.
                await _ask(link, _Note(facts=news))
        outbox.telling = None

    def _compare_soon(self, link: Link) -> asyncio.Task[None]:
        async def catch_up() -> None:
            while outbox.is_behind:
                outbox.is_behind = False
                with contextlib.suppress(RpcError):
                    await self.compare(link)
            outbox.comparing = None

        outbox = self._outbox(link)
        outbox.is_behind = True
        outbox.comparing = outbox.comparing or self._switchboard.start(catch_up())
        return outbox.comparing

    async def _send(self, link: Link, names: Iterable[bytes]) -> None:
        """The peer is asked just before each batch, since another may have sent it meanwhile."""
        for batch in _batches(names, self.stock.held):
            async with self._outbox(link).sending:
                facts = await self._lacked(link, batch)
                if sum(map(len, facts)) > _LARGE_BATCH:
                    await self._send_in_turn(link, batch)
                elif facts:
                    await _ask(link, _Note(facts=facts))

    async def _send_in_turn(self, link: Link, names: list[bytes]) -> None:
        """Each sending holds a copy. One that is stuck gives up its turn, and carries on."""
        await self._turns.acquire()
        with contextlib.ExitStack() as turn:
            turn.callback(self._turns.release)
            turn.callback(asyncio.get_running_loop().call_later(_LONGEST_TURN, turn.close).cancel)
            if facts := await self._lacked(link, names):
                await _ask(link, _Note(facts=facts))

    async def _lacked(self, link: Link, names: list[bytes]) -> list[bytes]:
        wanted, held = set((await _ask(link, _Note(held=names))).wanted), self.stock.held
        return [held[name] for name in names if name in wanted and name in held]

    async def _answer(self, request: bytes) -> bytes:
        note, stock = _decode(request), self.stock
        link = self._switchboard.link_of(current_caller())
        self._take_from(link, note.facts)
        if link:
            await self._send(link, note.wanted)
        differs = note.digest and note.digest != stock.digest()
        answer = _Note(
            digests=stock.digests() if differs else None,
            held=self._ids(note.groups),
            wanted=stock.wanted(note.held),
        )
        return msgspec.msgpack.encode(answer)

    def _take_from(self, link: Link | None, encoded: list[bytes]) -> None:
        news = []
        for data in encoded:
            try:
                if self.stock.wanted([fact_id(data)]) and self.stock.take(
                    decode_fact(data), data, trusted=False
                ):
                    news.append(data)
            except CredentialError as error:  # It may be of a later version, and spoils no other.
                log.debug("ignored a fact: %s", error)
        self._announce(news, link)
        try:
            if encoded:
                self.stock.save()
        except OSError as error:
            log.warning("a revocation is in force but could not be saved: %s", error)


def _batches(names: Iterable[bytes], held: dict[bytes, bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for name in names:
        more = len(held.get(name, b""))
        if batch and (size + more > MAX_FACT or len(batch) == _BATCH):
            yield batch
            batch, size = [], 0
        batch.append(name)
        size += more
    if batch:
        yield batch


async def _ask(link: Link, note: _Note) -> _Note:
    return _decode(await link.insist(SERVICE, msgspec.msgpack.encode(note)))


def _decode(data: bytes) -> _Note:
    try:
        return msgspec.msgpack.decode(data[:_MAX_NOTE], type=_Note)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise RpcError(Status.BAD_REQUEST, "the note of facts is malformed") from None
