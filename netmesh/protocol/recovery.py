"""Which records are in flight, and which were lost: RFC 9002, section 6."""

from collections import deque
from math import inf

import msgspec

from netmesh.crypto.replay import WINDOW
from netmesh.protocol.outbox import Piece
from netmesh.protocol.rtt import RoundTrip

_REORDERING = 3
_LONGEST_TIMEOUT = 1.0
"""Probes are at most this many seconds apart, so a healed path is noticed within it."""


class Sent(msgspec.Struct, gc=False):
    number: int
    time: float
    size: int
    datagram: int
    """The size of its largest datagram."""
    pieces: list[Piece]


class Recovery:
    def __init__(self, rtt: RoundTrip) -> None:
        self.rtt = rtt
        self.flight: deque[Sent] = deque()
        self.timeouts = 0
        """Probe timeouts since the last acknowledgement."""
        self.waiting_since = inf
        """Since when records have been in flight with none acknowledged."""
        self.deadline = inf
        self._probed_at = -inf
        self._largest_acknowledged = 0
        self._loss_time = inf

    def sent(self, record: Sent) -> None:
        if not self.flight:
            self.waiting_since = record.time
            self.deadline = record.time + self._timeout()
        self.flight.append(record)

    def acknowledge(
        self, largest: int, delay: float, missing: int, now: float
    ) -> tuple[list[Sent], list[Sent]]:
        """Apply an acknowledgement. Return the records that it confirms and those it shows lost."""
        flight = self.flight
        confirmed: list[Sent] = []
        unconfirmed: list[Sent] = []
        while flight and flight[0].number <= largest:
            record = flight.popleft()
            age = largest - record.number
            (unconfirmed if age >= WINDOW or missing >> age & 1 else confirmed).append(record)
        if largest > self._largest_acknowledged:
            self._largest_acknowledged = largest
        if confirmed:
            self.timeouts = 0
            self.waiting_since = now
            if confirmed[-1].number == largest:
                self.rtt.sample(now - confirmed[-1].time, delay)
        if unconfirmed:
            flight.extendleft(reversed(unconfirmed))
        return confirmed, self._find_losses(now)

    def expire(self, now: float) -> list[Sent] | None:
        """At the deadline: return the records now lost, or None if it is time to probe."""
        if self._loss_time <= now:
            return self._find_losses(now)
        self.timeouts += 1
        self._probed_at = now
        self._set_deadline()
        return None

    def _find_losses(self, now: float) -> list[Sent]:
        flight = self.flight
        lost: list[Sent] = []
        self._loss_time = inf
        while flight and (behind := self._largest_acknowledged - flight[0].number) > 0:
            overdue_at = flight[0].time + self.rtt.loss_delay
            if behind < _REORDERING and overdue_at > now:
                self._loss_time = overdue_at
                break
            lost.append(flight.popleft())
        self._set_deadline()
        return lost

    def _set_deadline(self) -> None:
        if not self.flight:
            self.deadline = self.waiting_since = inf
        elif self._loss_time != inf:
            self.deadline = self._loss_time
        else:
            # Timed from progress, not from the last send, or a trickle would put it off for ever.
            self.deadline = max(self.waiting_since, self._probed_at) + self._timeout()

    def _timeout(self) -> float:
        return min(self.rtt.probe_timeout * (1 << self.timeouts), _LONGEST_TIMEOUT)
