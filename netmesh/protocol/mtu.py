"""The largest datagram that a path carries, found by probing (RFC 8899). Sizes are UDP payloads."""

from math import inf

START = 1200
FLOOR = 1024
"""Where a black hole sends us. Every handshake and signal fits in it."""

# Jumbo frames, then Ethernet, WireGuard, common overlays and IPv6's minimum, over IPv4 and IPv6.
_CANDIDATES = (8952, 1472, 1452, 1392, 1372, 1352, 1252, 1232, START)
_ROUNDS = 3
_SEARCH_INTERVAL = 60.0
_BLACK_HOLE_LOSSES = 6


class PathMtu:
    def __init__(self) -> None:
        self.size = START
        self.search_at = -inf
        """From when a sender with more than a datagram to send should call `probes`."""
        self._rounds = 0
        self._losses = 0
        self._largest_through = 0

    def probes(self, now: float, probe_timeout: float) -> list[int]:
        """The sizes to try now, all at once. The largest that is acknowledged wins."""
        self._rounds += 1
        pause = 4 * probe_timeout if self._rounds % _ROUNDS else _SEARCH_INTERVAL
        self.search_at = now + pause
        return [size for size in _CANDIDATES if size > self.size]

    def acknowledged(self, number: int, datagram: int) -> None:
        if datagram >= self.size:
            self.size = datagram
            self._losses = 0
            self._largest_through = number

    def lost(self, number: int, datagram: int) -> None:
        """Back off when large datagrams keep vanishing and none that was sent later arrives."""
        if FLOOR < datagram <= self.size and number > self._largest_through:
            self._losses += 1
            if self._losses >= _BLACK_HOLE_LOSSES:
                self.size = FLOOR
                self._losses = self._rounds = 0
                self.search_at = -inf
