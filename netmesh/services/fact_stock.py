"""The facts that one node holds: which it has room for, their summary, and their files."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from netmesh.authority.facts import Fact, Facts, fact_id, is_revocation
from netmesh.base.bounded import BoundedDict
from netmesh.base.limits import MIB
from netmesh.store.fact_files import FactFiles

log = logging.getLogger(__name__)

STRANGERS_SHARE = 64 * MIB
"""For the facts of roots that this node has no dealings with. Any member can make up a root."""

_ENTRY_COST, _FILE_COST = 400, 4096
_MAX_DECLINED = 65_536


class FactStock:
    def __init__(self, facts: Facts, is_of_concern: Callable[[bytes], bool]) -> None:
        self.held = facts.held
        self.files: FactFiles | None = None
        self.has_dropped = False
        self.groups: defaultdict[int, set[bytes]] = defaultdict(set)
        """The ids that are held, by their first byte. Two nodes compare group by group."""
        self._facts = facts
        self._is_of_concern = is_of_concern
        self._digests: dict[int, bytes] = {}
        self._strangers = 0
        self._declined: BoundedDict[bytes, bytes] = BoundedDict(_MAX_DECLINED)
        """The root of each fact that found no room."""
        self._unsaved: dict[bytes, bytes] = {}
        self._needless: set[bytes] = set()

    def digests(self) -> dict[int, bytes]:
        for group in self.groups.keys() - self._digests.keys():
            self._digests[group] = fact_id(b"".join(sorted(self.groups[group])))
        return {group: self._digests[group] for group, names in self.groups.items() if names}

    def digest(self) -> bytes:
        return hashlib.blake2s(b"".join(sorted(self.digests().values()))).digest()

    def wanted(self, names: Iterable[bytes]) -> list[bytes]:
        return [
            name
            for name in names
            if name not in self.held
            and (name not in self._declined or self._is_of_concern(self._declined[name]))
        ]

    def take(self, fact: Fact, data: bytes, *, trusted: bool) -> bool:
        """Apply a fact if it is news and, unless `trusted`, has room. `save` stores it."""
        if is_taken := self._hold(fact, data, trusted):
            self._unsaved[fact_id(data)] = data
        return is_taken

    def load(self) -> Iterator[bytes]:
        """Apply what others have stored, and yield the news. Raises SdkError or OSError."""
        for fact, data in self.files.read_new(self.held) if self.files else ():
            if self._hold(fact, data, trusted=True):
                yield data
            elif (name := fact_id(data)) not in self.held:
                self._needless.add(name)

    def save(self) -> None:
        """A fact is dropped only once its successor is stored. Raises OSError."""
        if self.files:
            self.files.keep(self._unsaved.values())
            self._unsaved.clear()
            for name in self._needless:
                self.files.drop(name)
        self._needless.clear()

    def _hold(self, fact: Fact, data: bytes, trusted: bool) -> bool:
        if not self._facts.is_news(fact, name := fact_id(data)):
            return False
        cost = 0
        if not self._is_of_concern(fact.signed_with):
            cost = len(data) + (_ENTRY_COST if is_revocation(data) else _FILE_COST)
        if not trusted and cost and self._strangers + cost > STRANGERS_SHARE:
            if not self.has_dropped:
                log.warning("there is no room for further facts of unknown roots")
            self.has_dropped, self._declined[name] = True, fact.signed_with
            return False
        self._group_of(name).add(name)
        if replaced := self._facts.add(fact, data):
            self._group_of(replaced).remove(replaced)
            self._unsaved.pop(replaced, None)
            self._needless.add(replaced)
        else:
            self._strangers += cost
        return True

    def _group_of(self, name: bytes) -> set[bytes]:
        """To be changed."""
        self._digests.pop(name[0], None)
        return self.groups[name[0]]
