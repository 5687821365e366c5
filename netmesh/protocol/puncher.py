"""Finds a direct path for a relayed connection, while its calls carry on.

The dialer offers its addresses. The listener probes them, which opens its own NAT, and answers with
its addresses. The dialer probes those, and any address that a probe reaches it from. The first
probe to come back over the path that it took has proved that path in both directions.
"""

import os
from collections.abc import Callable
from math import inf
from typing import Protocol

from netmesh.base.bounded import TokenBucket
from netmesh.protocol.path import Address, Via
from netmesh.wire.record import Signal

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60.0
_MAX_PROBES = 24
_TOKEN_SIZE = 8

Send = Callable[[Signal, bytes, Address | None], None]
"""Sends a signal to an address, or along the current path."""


class Candidates(Protocol):
    def offered(self) -> bytes:
        """The addresses at which this endpoint might be reached."""

    def usable(self, offered: bytes) -> list[Address]:
        """Those of a peer's addresses that are worth a probe."""


class Puncher:
    def __init__(self, candidates: Candidates, *, leads: bool) -> None:
        self.due_at = inf
        """When to call `offer`."""
        self._candidates = candidates
        self._leads = leads
        self._pause = _FIRST_PAUSE
        self._probes: dict[Address, bytes] = {}
        self._offers = TokenBucket(rate=1, burst=8)
        """A peer must not make this node a source of traffic to addresses of its choice."""

    def path_changed(self, address: Address, now: float) -> None:
        self.due_at = now if self._leads and type(address) is Via else inf
        self._pause = _FIRST_PAUSE
        self._probes.clear()

    def offer(self, send: Send, now: float) -> None:
        self.due_at = now + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        if len(self._probes) >= _MAX_PROBES:
            self._probes.clear()
        send(Signal.OFFER, self._candidates.offered(), None)

    def receive(
        self, signal: int, argument: bytes, source: Address, send: Send, now: float
    ) -> Address | None:
        """Return an address that is now proven, if there is one."""
        searching = self.due_at != inf
        if signal == Signal.OFFER and not self._leads and self._offers.take(now):
            for address in self._candidates.usable(argument):
                send(Signal.PROBE, b"", address)
            send(Signal.ANSWER, self._candidates.offered(), None)
        elif signal == Signal.ANSWER and searching and self._offers.take(now):
            for address in self._candidates.usable(argument):
                self._probe(address, send)
        elif signal == Signal.PROBE and type(source) is not Via:
            if not self._leads:
                send(Signal.PROBED, argument[:_TOKEN_SIZE], source)
            elif searching:
                self._probe(source, send)
        elif signal == Signal.PROBED and searching and self._probes.get(source) == argument:
            return source
        return None

    def _probe(self, address: Address, send: Send) -> None:
        if address in self._probes or len(self._probes) < _MAX_PROBES:
            send(Signal.PROBE, self._probes.setdefault(address, os.urandom(_TOKEN_SIZE)), address)
