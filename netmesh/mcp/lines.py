"""Cutting a byte stream into lines, in linear time and bounded memory."""

from typing import NamedTuple

from netmesh.base.limits import KIB, MAX_MESSAGE

MAX_LINE = MAX_MESSAGE
EDGE = 4 * KIB


class LongLine(NamedTuple):
    """What is kept of a line past the limit: enough of each end to find its id."""

    head: bytes
    tail: bytes


class LineSplitter:
    """Splits on LF only: every other separator is data."""

    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._pieces: list[bytes] = []
        """Joined once: a buffer that grows is copied again and again."""
        self._size = 0
        self._long: LongLine | None = None

    def feed(self, data: bytes) -> list[bytes | LongLine]:
        # `find` scans many times faster than `split`, which matters for long lines.
        lines: list[bytes | LongLine] = []
        if (first := data.find(b"\n")) >= 0:
            lines.append(self._finish(data[:first]))
            *ends, data = data[first + 1 :].split(b"\n")
            lines += map(self._finish, ends)
        if data:
            self._extend(data)
        return lines

    def _finish(self, end: bytes) -> bytes | LongLine:
        if not self._size and not self._long and len(end) <= self._limit:
            return end
        self._extend(end)
        line = self._long or b"".join(self._pieces)
        self._pieces, self._size, self._long = [], 0, None
        return line

    def _extend(self, piece: bytes) -> None:
        if not self._long:
            self._size += len(piece)
            if self._size <= self._limit:
                if self._pieces and len(self._pieces[-1]) < KIB:  # Crumbs would cost memory.
                    piece = self._pieces.pop() + piece
                self._pieces.append(piece)
                return
            partial, self._pieces = b"".join(self._pieces), []
            self._long = LongLine((partial[:EDGE] + piece[:EDGE])[:EDGE], partial[-EDGE:])
        self._long = LongLine(self._long.head, (self._long.tail + piece[-EDGE:])[-EDGE:])
