"""The round-trip estimate of RFC 9002, section 5. Times are seconds."""

from math import inf

GRANULARITY = 0.001
MAX_ACK_DELAY = 0.002
_INITIAL = 0.1


class RoundTrip:
    __slots__ = ("_minimum", "_variation", "latest", "probe_timeout", "smoothed")

    def __init__(self) -> None:
        self._minimum = inf
        self._variation = _INITIAL / 2
        self.latest = self.smoothed = _INITIAL
        self.probe_timeout = 3 * _INITIAL

    def sample(self, measured: float, ack_delay: float) -> None:
        if self._minimum == inf:
            self.smoothed, self._variation = measured, measured / 2
        self.latest = measured
        if measured < self._minimum:
            self._minimum = measured
        if ack_delay > MAX_ACK_DELAY:
            ack_delay = MAX_ACK_DELAY
        if measured - ack_delay >= self._minimum:
            measured -= ack_delay
        self._variation += (abs(self.smoothed - measured) - self._variation) / 4
        self.smoothed += (measured - self.smoothed) / 8
        self.probe_timeout = self.smoothed + max(4 * self._variation, GRANULARITY) + MAX_ACK_DELAY

    @property
    def loss_delay(self) -> float:
        """How long a record may trail a later one that was acknowledged."""
        return max(9 / 8 * max(self.smoothed, self.latest), GRANULARITY)
