"""A node's revocations and control facts: stored before they are acknowledged, and spread.

Two members compare what they hold when they connect, and pass news on at once. So a node that was
away learns from the first member that it meets.
"""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Callable, Iterable

import msgspec

from netmesh.authority.facts import Fact, Facts, decode_fact, fact_id
from netmesh.base.errors import CredentialError, SdkError
from netmesh.base.limits import MIB
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.link import Link
from netmesh.rpc.switchboard import Switchboard
from netmesh.store.authority_dir import AuthorityDir
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

SERVICE = "netmesh.facts"
MAX_FACT = 8 * MIB
STRANGERS_SHARE = 32 * MIB
"""For the facts of roots that this node has no dealings with. Any member can make up a root."""

_FILE_COST = 4096
_BATCH = 64
_REFETCH_PATIENCE = 10.0
_MAX_NOTE = 4 * MAX_FACT


class _Note(msgspec.Struct, omit_defaults=True):
    digest: bytes
    """Of all that the sender holds."""
    facts: list[bytes] = []
    held: list[bytes] | None = None
    """The ids of all that it holds, once the digests have been found to differ."""


class KnownFacts:
    def __init__(
        self,
        switchboard: Switchboard,
        facts: Facts,
        is_of_concern: Callable[[bytes], bool],
        on_change: Callable[[], None],
    ) -> None:
        self.directory: AuthorityDir | None = None
        self._switchboard = switchboard
        self._facts = facts
        self._is_of_concern = is_of_concern
        self._on_change = on_change
        self._strangers = 0
        self._has_dropped = False
        self._digest = (-1, b"")
        self._unsaved: dict[bytes, bytes] = {}
        switchboard.gate.serve(SERVICE, self._answer, access=Access.PUBLIC)
        switchboard.greeters.append(self._greet)

    def learn(self, encoded: Iterable[bytes]) -> int:
        """Apply, store and pass on facts that this node's own operator hands it. Count the news.

        Raises CredentialError for a bad one, and OSError if any is in force but not stored.
        """
        news = self._take(encoded, trusted=True)
        self._save()
        return news

    def load(self) -> None:
        """Take up what other processes have stored. A damaged file may hide a revocation."""
        news = []
        for path, data in self.directory.facts(self._facts.held) if self.directory else ():
            try:
                fact = decode_fact(data)
            except CredentialError as error:
                raise SdkError(f"{path}: {error}; delete it to have it fetched again") from None
            if self._hold(fact, data, trusted=True):
                news.append(data)
        self._announce(news, None)

    async def compare(self, link: Link) -> None:
        """Leave both ends with all that either holds. Raises RpcError."""
        theirs = await self._ask(link, _Note(self._own_digest()))
        if theirs.held is None:
            return
        offered = {*theirs.held}
        wanted = [name for name in theirs.held if name not in self._facts.held]
        await self._push(link, [d for name, d in self._facts.held.items() if name not in offered])
        while wanted:
            batch = (await self._ask(link, _Note(b"", held=wanted[:_BATCH]))).facts
            self._take_from(link, batch)
            wanted = wanted[len(batch) or _BATCH :]

    async def fetch_what_was_dropped(self) -> None:
        """For when a root has become of concern, whose facts may have found no room before."""
        if self._has_dropped and (links := self._switchboard.members):
            tasks = [self._switchboard.start(self._tell(link, None)) for link in links]
            await asyncio.wait(tasks, timeout=_REFETCH_PATIENCE)

    def _take_from(self, link: Link | None, encoded: list[bytes]) -> None:
        try:
            self._take(encoded[:_BATCH], trusted=False, source=link)
            self._save()
        except CredentialError as error:
            raise RpcError(Status.BAD_REQUEST, error) from None
        except OSError as error:
            log.warning("a revocation is in force but could not be saved: %s", error)

    def _take(self, encoded: Iterable[bytes], trusted: bool, source: Link | None = None) -> int:
        news = []
        try:
            for data in filter(None, encoded):
                if len(data) > MAX_FACT:
                    raise CredentialError(f"a bundle may have at most {MAX_FACT // MIB} MiB")
                if fact_id(data) not in self._facts.held and self._hold(
                    decode_fact(data), data, trusted
                ):
                    news.append(data)
        finally:
            self._announce(news, source)
        return len(news)

    def _hold(self, fact: Fact, data: bytes, trusted: bool) -> bool:
        facts, name = self._facts, fact_id(data)
        if not facts.is_news(fact, name):
            return False
        is_strangers = not self._is_of_concern(fact.signed_with)
        cost = max(len(data), _FILE_COST) * is_strangers
        if not trusted and cost and self._strangers + cost > STRANGERS_SHARE:
            if not self._has_dropped:
                log.warning("there is no room for further facts of unknown roots")
            self._has_dropped = True
            return False
        self._unsaved[name] = data
        if replaced := facts.add(fact, data):
            self._unsaved[replaced] = b""
        else:
            self._strangers += cost
        return True

    def _save(self) -> None:
        """In order, so that a fact is dropped only once its successor is stored."""
        for name, data in sorted(self._unsaved.items(), key=lambda each: not each[1]):
            if self.directory and data:
                self.directory.keep_fact(name, data)
            elif self.directory:
                self.directory.drop_fact(name)
            del self._unsaved[name]

    def _announce(self, news: list[bytes], source: Link | None) -> None:
        if news:
            self._on_change()
            for link in self._switchboard.members:
                if link is not source:
                    self._switchboard.start(self._tell(link, news))

    def _greet(self, link: Link) -> None:
        if self._facts.held and link.is_member:
            self._switchboard.start(self._tell(link, None))

    async def _tell(self, link: Link, news: list[bytes] | None) -> None:
        with contextlib.suppress(RpcError):  # Its next connection starts with a comparison.
            await (self._push(link, news) if news else self.compare(link))

    async def _push(self, link: Link, facts: list[bytes]) -> None:
        while facts:
            batch = _first_batch(facts)
            await self._ask(link, _Note(b"", batch))
            facts = facts[len(batch) :]

    async def _ask(self, link: Link, note: _Note) -> _Note:
        return _decode(await link.call(SERVICE, msgspec.msgpack.encode(note)))

    async def _answer(self, request: bytes) -> bytes:
        note, held = _decode(request), self._facts.held
        self._take_from(self._switchboard.link_of(current_caller()), note.facts)
        answer = _Note(self._own_digest())
        if note.held:
            answer.facts = _first_batch([held.get(name, b"") for name in note.held[:_BATCH]])
        elif note.digest and note.digest != answer.digest:
            answer.held = list(held)
        return msgspec.msgpack.encode(answer)

    def _own_digest(self) -> bytes:
        if self._digest[0] != self._facts.revision:
            names = b"".join(sorted(self._facts.held))
            self._digest = self._facts.revision, hashlib.blake2s(names).digest()
        return self._digest[1]


def _first_batch(facts: list[bytes]) -> list[bytes]:
    size = 0
    for count, data in enumerate(facts[:_BATCH]):
        if (size := size + len(data)) > MAX_FACT and count:
            return facts[:count]
    return facts[:_BATCH]


def _decode(data: bytes) -> _Note:
    try:
        return msgspec.msgpack.decode(data[:_MAX_NOTE], type=_Note)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise RpcError(Status.BAD_REQUEST, "the note of facts is malformed") from None
