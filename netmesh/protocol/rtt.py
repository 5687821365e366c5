"""The round-trip estimate of RFC 9002, section 5. Times are seconds."""

GRANULARITY = 0.001
MAX_ACK_DELAY = 0.002
_LONGEST_GUESS = 0.333


class RoundTrip:
    __slots__ = ("_is_guess", "_variation", "latest", "minimum", "probe_timeout", "smoothed")

    def __init__(self, handshake_time: float) -> None:
        """A handshake may include repeats, so its time stands only until the first sample."""
        self._is_guess = True
        self.sample(min(handshake_time, _LONGEST_GUESS), 0)
        self._is_guess = True

    def sample(self, measured: float, ack_delay: float) -> None:
        if self._is_guess:
            self._is_guess = False
            self.minimum = self.smoothed = measured
            self._variation = measured / 2
        else:
            self.minimum = min(self.minimum, measured)
            adjusted = measured - min(ack_delay, MAX_ACK_DELAY)
            if adjusted < self.minimum:
                adjusted = measured
            self._variation += (abs(self.smoothed - adjusted) - self._variation) / 4
            self.smoothed += (adjusted - self.smoothed) / 8
        self.latest = measured
        self.probe_timeout = self.smoothed + max(4 * self._variation, GRANULARITY) + MAX_ACK_DELAY

    @property
    def is_queueing(self) -> bool:
        """Whether the last record spent longer in queues than on the way."""
        return self.latest > 2 * self.minimum + GRANULARITY

    @property
    def loss_delay(self) -> float:
        """How long a record may trail a later one that was acknowledged."""
        return max(9 / 8 * max(self.smoothed, self.latest), GRANULARITY)
