"""The supervisor: a function from the desired and the observed state to steps. It does no I/O.

A copy is given up only while the wanted number of others can be reached. The exceptions are an
operator's: a drop needs one other copy, and a forced eviction none.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from netmesh.services.operations.model import LOST_AFTER_MS, Chain, Desired, Migration, Observed

MOST_AT_ONCE = 4
"""Migrations that one node takes part in."""


class Copy(NamedTuple):
    chain: int
    source: int
    target: int


class Cancel(NamedTuple):
    migration: int


class Release(NamedTuple):
    chain: int
    node: int
    discard: bool


Step = Copy | Cancel | Release


def decide(desired: Desired, observed: Observed, now_ms: int) -> list[Step]:
    return list(_Pass(desired, observed, now_ms).steps()) if desired.chains else []


def next_change(desired: Desired, observed: Observed, now_ms: int) -> int | None:
    """When time alone may next alter what `decide` returns."""
    if not desired.chains:
        return None
    gone = (s.gone_at_ms for s in observed.nodes.values() if s.gone_at_ms is not None)
    times = [
        desired.frozen_until_ms,
        observed.settled_at_ms,
        *(each + LOST_AFTER_MS for each in gone),
        *(entry.until_ms for entries in observed.avoid.values() for entry in entries.values()),
    ]
    return min((each for each in times if each > now_ms), default=None)


class _Pass:
    def __init__(self, desired: Desired, observed: Observed, now_ms: int) -> None:
        self._desired, self._observed, self._now = desired, observed, now_ms
        self._is_frozen = now_ms < desired.frozen_until_ms
        self._online = set(observed.online())
        self._open = {node for node in self._online if not desired.node(node).is_shunned}
        self._busy: Counter[int] = Counter()
        self._load = Counter({node: len(s.report.replicas) for node, s in observed.nodes.items()})

    def steps(self) -> Iterator[Step]:
        incoming: defaultdict[int, set[int]] = defaultdict(set)
        outgoing: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for number, migration in self._observed.migrations.items():
            if self._is_pointless(migration):
                yield Cancel(number)
            else:
                incoming[migration.chain].add(migration.target)
                outgoing[migration.chain, migration.source].append(number)
                self._count(migration.source, migration.target)
        for number, chain in self._desired.chains.items():
            holders = self._observed.holders(number, chain)
            staying = [node for node in holders if self._may_stay(chain, node)]
            releases = list(self._releases(number, chain, holders, staying))
            yield from releases
            for source in (each.node for each in releases):
                yield from map(Cancel, outgoing[number, source])
            if chain.copies and not releases:
                yield from self._copies(number, chain, holders, staying, incoming[number])

    def _may_stay(self, chain: Chain, node: int) -> bool:
        if node in self._observed.nodes and not self._observed.may_have(node, chain):
            return False
        return node not in chain.barred and self._desired.node(node).drain_by_ms is None

    def _is_pointless(self, migration: Migration) -> bool:
        chain = self._desired.chains.get(migration.chain)
        return not (
            chain
            and chain.copies
            and migration.target in self._online
            and self._may_stay(chain, migration.target)
            and migration.source in self._observed.holders(migration.chain, chain)
        )

    def _releases(
        self, number: int, chain: Chain, holders: list[int], staying: list[int]
    ) -> Iterator[Release]:
        ranked = sorted(staying, key=lambda n: (n != chain.pinned, n not in self._open, n))
        for node in holders if chain.copies else sorted(chain.placed):
            bar = chain.barred.get(node)
            is_spare = len(staying) >= chain.copies and node not in ranked[: chain.copies]
            is_dropped = bar == "dropped" and bool(staying)
            if bar == "evicted" or (not self._is_frozen and (is_spare or is_dropped)):
                yield Release(number, node, discard=bar in ("evicted", "dropped"))

    def _copies(
        self, number: int, chain: Chain, holders: list[int], staying: list[int], coming: set[int]
    ) -> Iterator[Copy]:
        taken = {*holders, *coming, *chain.leaving, *chain.barred}
        missing = chain.copies - len(staying) - len(coming) - self._expected_back(number, chain)
        pinned = chain.pinned
        is_forced = pinned in self._online and pinned not in taken
        if pinned and is_forced and self._may_stay(chain, pinned):
            taken.add(pinned)
            if copy := self._pair(number, holders, pinned):
                missing -= 1
                yield copy
        if missing <= 0 or self._is_frozen or all(self._busy[n] >= MOST_AT_ONCE for n in holders):
            return

        def rank(node: int) -> tuple[bool, int, bytes]:
            """First a node that has been given the chain, whose damaged copy this mends."""
            return node not in chain.placed, self._load[node], _draw(number, node)

        for target in sorted(self._open - taken, key=rank):
            if self._may_stay(chain, target) and (copy := self._pair(number, holders, target)):
                yield copy
                if not (missing := missing - 1):
                    return

    def _expected_back(self, number: int, chain: Chain) -> int:
        """Holders that have been away too briefly to be replaced."""
        count = 0
        for node in chain.placed - self._online:
            if (seen := self._observed.nodes.get(node)) and seen.gone_at_ms is not None:
                until = seen.gone_at_ms + LOST_AFTER_MS if number in seen.report.replicas else 0
            else:
                until = self._observed.settled_at_ms
            count += self._now < until and self._may_stay(chain, node)
        return count

    def _pair(self, number: int, holders: list[int], target: int) -> Copy | None:
        avoided = self._observed.avoided(target, self._now)
        sources = [n for n in holders if n not in avoided and self._busy[n] < MOST_AT_ONCE]
        if not sources or self._busy[target] >= MOST_AT_ONCE:
            return None
        source = min(sources, key=lambda node: self._busy[node])
        self._count(source, target)
        return Copy(number, source, target)

    def _count(self, source: int, target: int) -> None:
        self._busy.update((source, target))
        self._load[target] += 1


def _draw(chain: int, node: int) -> bytes:
    """Breaks ties differently for each chain, and the same way each time."""
    return hashlib.blake2s(chain.to_bytes(8) + node.to_bytes(8), digest_size=8).digest()
