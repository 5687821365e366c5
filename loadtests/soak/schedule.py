"""Which faults come, in what order and for how long. The seed decides all three."""

import enum
import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

from loadtests.soak import ROLES


class Kind(enum.StrEnum):
    KILL = "kill"
    PAUSE = "pause"
    PARTITION = "partition"
    READDRESS = "readdress"
    EVICT = "evict"
    EVICT_UNHEARD = "evict unheard"
    """While the visitor and one provider are cut off from everyone who knows."""


class Blow(NamedTuple):
    kind: Kind
    role: str

    def __str__(self) -> str:
        return f"{self.kind} {self.role}"


class Step(NamedTuple):
    blows: tuple[Blow, ...]
    hold: float

    def __str__(self) -> str:
        return " + ".join(map(str, self.blows)) + (f" for {self.hold:g} s" if self.hold else "")


_FAULTS = (Kind.KILL, Kind.PAUSE, Kind.PARTITION, Kind.READDRESS)
_HOLDS, _WEIGHTS = (0.5, 3, 10, 35), (4, 4, 3, 1)
"""A blip; longer than a keepalive; past a peer's death; past a relay's lease."""
_PAIRED = 0.3


def halves(seed: int, longest_hold: float) -> list[Iterator[Step]]:
    """Two endless schedules. Each spares from kills the roles that the other kills.

    So every role has one life of half the run or more, in which a leak can show.
    """
    roles = random.Random(seed).sample(ROLES, len(ROLES))
    return [
        _steps(random.Random(f"{seed} {half}"), roles[half::2], longest_hold) for half in range(2)
    ]


def _steps(dice: random.Random, mortal: list[str], longest_hold: float) -> Iterator[Step]:
    decks = [_dealt(dice, kind, mortal if kind is Kind.KILL else list(ROLES)) for kind in _FAULTS]
    for eviction in itertools.cycle((Kind.EVICT, None, Kind.EVICT_UNHEARD, None)):
        blows = [next(deck) for deck in dice.sample(decks, len(decks))]
        while blows:
            step = [blows.pop()]
            if blows and blows[-1].role != step[0].role and dice.random() < _PAIRED:
                step.append(blows.pop())
            yield Step(tuple(step), min(dice.choices(_HOLDS, _WEIGHTS)[0], longest_hold))
        if eviction:
            yield Step((Blow(eviction, "visitor"),), 0)


def _dealt(dice: random.Random, kind: Kind, roles: list[str]) -> Iterator[Blow]:
    """No role has this fault again before all have had it."""
    while True:
        yield from (Blow(kind, role) for role in dice.sample(roles, len(roles)))


def sampler(seed: int, hold: float) -> list[Iterator[Step]]:
    """For a quick run: each kind of fault once, on a different role, and an eviction."""
    roles = random.Random(seed).sample(ROLES, len(_FAULTS))
    blows = tuple(map(Blow, _FAULTS, roles))
    evict = Step((Blow(Kind.EVICT, "visitor"),), 0)
    return [iter([Step(blows[:2], hold), evict, Step(blows[2:], hold)])]
