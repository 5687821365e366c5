"""What the rules in force do to each packet that the forwarder carries."""

import random
from collections import Counter

from netmesh_harness.backend import SLOW_LANE, Effect, Rule, burst

_HEADERS = 28
_LONGEST_QUEUE = 2.0
"""Seconds. A datagram that would wait longer is dropped."""


class Conditions:
    def __init__(self) -> None:
        self.rules: list[Rule] = []
        self.hits: Counter[Rule] = Counter()
        self._dice: dict[Rule, random.Random] = {}
        self._busy_until: dict[tuple[Rule, str], float] = {}

    def datagram(self, pair: tuple[str, str], size: int, now: float) -> list[float]:
        """The delay of each copy that is to arrive."""
        size += _HEADERS
        copies, delay, latency = 1, 0.0, self.latency(pair)
        for rule in self.rules:
            if pair not in rule.pairs:
                continue
            chosen = self._roll(rule) * 100 < rule.amount
            match rule.effect:
                case Effect.PARTITION | Effect.BLOCK_UDP:
                    copies = 0
                case Effect.LOSS if chosen:
                    copies = 0
                case Effect.DUPLICATION if chosen:
                    copies += 1
                case Effect.REORDERING if chosen:
                    delay += self._queue(rule, pair[1], size * 8 / SLOW_LANE, now)
                case Effect.BANDWIDTH if wait := self._limit(rule, pair[1], size, now):
                    delay += wait
                case Effect.COUNT if size >= rule.amount:
                    pass
                case _:
                    continue
            self.hits[rule] += 1
            if not copies or delay > _LONGEST_QUEUE:
                return []
        return [latency + delay] * copies

    def latency(self, pair: tuple[str, str]) -> float:
        """How long one packet is under way. Unlike a wait in a queue, this holds no other back."""
        for rule in self.rules:
            if rule.effect is Effect.DELAY and pair in rule.pairs:
                self.hits[rule] += 1
                return rule.amount
        return 0

    def segment(self, pair: tuple[str, str], size: int, now: float) -> float | None:
        """The delay of a piece of a TCP stream, or None while it cannot pass."""
        delay = 0.0
        for rule in self.rules:
            if pair not in rule.pairs:
                continue
            if rule.effect is Effect.PARTITION:
                self.hits[rule] += 1
                return None
            if rule.effect is Effect.BANDWIDTH and (wait := self._limit(rule, pair[1], size, now)):
                delay += wait
                self.hits[rule] += 1
            elif rule.effect is Effect.COUNT and size >= rule.amount:
                self.hits[rule] += 1
        return delay

    def _roll(self, rule: Rule) -> float:
        """Seeded, so that a rule picks the same places in its traffic in every run."""
        if rule not in self._dice:
            self._dice[rule] = random.Random(rule.effect.name)
        return self._dice[rule].random()

    def _limit(self, rule: Rule, receiver: str, size: int, now: float) -> float:
        """A token bucket: a packet waits only for the part of its queue that exceeds the burst."""
        credit = burst(rule.amount) * 8 / rule.amount
        return max(self._queue(rule, receiver, size * 8 / rule.amount, now) - credit, 0)

    def _queue(self, rule: Rule, receiver: str, duration: float, now: float) -> float:
        wait = max(self._busy_until.get((rule, receiver), now) - now, 0) + duration
        if wait <= _LONGEST_QUEUE:
            self._busy_until[rule, receiver] = now + wait
        return wait
