"""Unsigned LEB128 numbers of up to 64 bits, and byte strings that such a number prefixes.

The original's files use both, through the postcard format.
"""

MAX_NUMBER = 2**64 - 1


class Malformed(ValueError):
    """The data ends early, or holds a number that is too long."""


def encode(number: int) -> bytes:
    if not 0 <= number <= MAX_NUMBER:
        raise ValueError(f"{number} is not an unsigned 64-bit number")
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def sized(data: bytes) -> bytes:
    return encode(len(data)) + data


class Reader:
    """Never allocates more than `data` holds, whatever length the data claims."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    @property
    def at_end(self) -> bool:
        return self._offset == len(self._data)

    def number(self) -> int:
        start, number, shift = self._offset, 0, 0
        for byte in self._data[start : start + 10]:
            if byte < 0x80:
                number += byte << shift
                if number > MAX_NUMBER:
                    break
                self._offset = start + shift // 7 + 1
                return number
            number += byte - 0x80 << shift
            shift += 7
        if start + 10 > len(self._data):
            raise self._truncated()
        raise Malformed(f"the number at byte {start} is longer than 64 bits")

    def take(self, count: int) -> bytes:
        start, end = self._offset, self._offset + count
        if end > len(self._data):
            raise self._truncated()
        self._offset = end
        return self._data[start:end]

    def sized(self) -> bytes:
        return self.take(self.number())

    def _truncated(self) -> Malformed:
        return Malformed(f"the data ends early, after {len(self._data)} bytes")
