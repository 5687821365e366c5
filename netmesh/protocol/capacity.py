"""What the path has lately been seen to carry, and how often it drops a datagram.

Halving the window takes every loss for congestion, which idles a path that loses at random. What
was delivered a moment ago can be delivered again, so that is the least that the window need be.
As in BBR, the estimate is raised by trying more now and then.
"""

from collections import deque
from math import inf

from netmesh.protocol.rtt import GRANULARITY, MAX_ACK_DELAY, RoundTrip

_ROUNDS_REMEMBERED = 10
_GROWTH = 1.1
"""A round must beat the best by this much to show that there is room for more."""
_GAINS = (2, 1.5, 1.25)
"""For the rounds that follow such growth."""
_PROBE_GAIN, _PROBE_EVERY = 1.3, 6
_CROWDED = 1.4
"""A loss at this many times the least round trip is taken for a queue's overflow."""
_ROUNDS_RESTRAINED = 30
"""No probing for so long after one: the room that others make by backing off is not for taking."""
_DATAGRAMS_REMEMBERED = 4000
_RECORDS_LOST = 0.02
"""The share of records that may be lost for the sake of large ones, which are cheap to send."""
_RECORD_TIME = 0.00015
"""With records more frequent than this, the processor would be the limit and not the path."""


class Capacity:
    def __init__(self) -> None:
        self.floor = 0
        """Bytes that can be in flight without building a queue, or a few more while probing."""
        self._rates = deque([0.0], _ROUNDS_REMEMBERED)
        self._began = -inf
        self._delivered = 0
        self._restraint = 0
        self._flat = 0
        """Rounds since the rate last grew."""
        self._datagrams = self._lost = 0.0

    def delivered(self, size: int, rtt: RoundTrip, now: float) -> bool:
        """True at the end of a round, when there is a new `floor`."""
        self._delivered += size
        elapsed = now - self._began
        if elapsed < rtt.smoothed or elapsed < MAX_ACK_DELAY:
            return False
        rate = self._delivered / elapsed
        self._flat = 0 if rate > _GROWTH * max(self._rates) else self._flat + 1
        self._rates.append(rate)
        self._restraint -= 1
        self._began, self._delivered = now, 0
        self.floor = int(self._gain() * max(self._rates) * (rtt.minimum + GRANULARITY / 2))
        return True

    def lost(self, rtt: RoundTrip) -> None:
        self._lost += 1
        if rtt.smoothed > _CROWDED * rtt.minimum + GRANULARITY:
            self._restraint = _ROUNDS_RESTRAINED

    def sent(self, datagrams: int) -> None:
        self._datagrams += datagrams
        if self._datagrams > _DATAGRAMS_REMEMBERED:
            self._datagrams /= 2
            self._lost /= 2

    def longest_record(self, datagram: int) -> float:
        """In datagrams of this size. The loss of one costs them all."""
        if self._lost < 1:
            return inf
        affordable = self._rates[-1] * _RECORD_TIME / datagram
        return max(_RECORDS_LOST * self._datagrams / self._lost, affordable)

    def _gain(self) -> float:
        if self._restraint > 0:
            return 1
        if self._flat < len(_GAINS):
            return _GAINS[self._flat]
        return 1 if (self._flat - len(_GAINS) + 1) % _PROBE_EVERY else _PROBE_GAIN
