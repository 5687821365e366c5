"""How much may be in flight, and how fast: NewReno and pacing as in RFC 9002, section 7."""

from math import inf

from netmesh.base.limits import MIB

_INITIAL_WINDOW = 12_000
_MIN_DATAGRAMS = 2
_MAX_WINDOW = 8 * MIB
_AMPLE_WINDOW = 2 * MIB
"""Past this, a window grows only while it builds no queue, in which small calls would wait."""


class NewReno:
    __slots__ = ("_floor", "_recovery_began", "_threshold", "window")

    def __init__(self) -> None:
        self.window = _INITIAL_WINDOW
        self._floor = 0
        self._threshold = inf
        self._recovery_began = -inf

    def acknowledged(
        self, size: int, sent_at: float, in_flight: int, datagram: int, queueing: bool = False
    ) -> None:
        """A window that the sender is not using proves nothing, so it does not grow."""
        if 2 * in_flight < self.window or sent_at <= self._recovery_began:
            return
        if queueing and self.window >= _AMPLE_WINDOW:
            return
        growth = size if self.window < self._threshold else datagram * size // self.window + 1
        self.window = min(self.window + growth, _MAX_WINDOW)

    def assure(self, floor: int) -> None:
        """The path is known to hold this much, so no loss need take the window below it."""
        self._floor = min(floor, _MAX_WINDOW)
        self.window = max(self.window, self._floor)

    def lost(self, sent_at: float, now: float, datagram: int) -> None:
        """Halve the window, once for each round trip with loss."""
        if sent_at > self._recovery_began:
            self._recovery_began = now
            least = max(self._floor, _MIN_DATAGRAMS * datagram)
            self._threshold = self.window = max(self.window // 2, least)

    def collapse(self, datagram: int) -> None:
        """Persistent congestion: start again from the smallest window."""
        self.window, self._floor = _MIN_DATAGRAMS * datagram, 0

    def rate(self, round_trip: float) -> float:
        """Bytes a second. It runs ahead of the window so that pacing never limits it."""
        return (2 if self.window < self._threshold else 1.25) * self.window / round_trip


class Pacer:
    """Spreads a window over the round trip, in bursts that an event loop's timers can keep."""

    BURST_TIME = 0.002

    __slots__ = ("ready_at",)

    def __init__(self) -> None:
        self.ready_at = -inf

    def sent(self, size: int, rate: float, now: float) -> None:
        burst_time = max(self.BURST_TIME, _INITIAL_WINDOW / rate)
        self.ready_at = max(self.ready_at, now - burst_time) + size / rate
