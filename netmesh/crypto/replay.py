"""Which record numbers have arrived. The same state refuses replays and forms acknowledgements."""

WINDOW = 512
_MASK = (1 << WINDOW) - 1


class ReplayWindow:
    __slots__ = ("largest", "missing")

    def __init__(self) -> None:
        self.largest = 0
        """The highest number seen. Numbers start at 1."""
        self.missing = 0
        """Bit n is set if `largest - n` has not arrived, so a path without loss keeps this 0."""

    def accept(self, number: int) -> bool:
        """Record an authenticated number. False if it was seen before or is too old to tell."""
        ahead = number - self.largest
        if ahead > 0:
            if ahead > 1 or self.missing:
                ahead = min(ahead, WINDOW)
                self.missing = (self.missing << ahead | (1 << ahead) - 2) & _MASK
            self.largest = number
            return True
        if -ahead >= WINDOW or not self.missing >> -ahead & 1:
            return False
        self.missing ^= 1 << -ahead
        return True
