"""Datagram layouts. Integers are big-endian. The first byte is the version and the kind.

    handshake   kind(1) index(4) body mac(16)
    data        kind(1) position(1) count(1) index(4) number(8) piece

A sealed record is cut into `count` pieces, one to a datagram. `index` names the receiver's keys.
`index` and `number` together are the record's nonce, so the seal covers them.
"""

import hashlib
import hmac
import struct
import threading
from functools import lru_cache
from typing import NamedTuple, Self

VERSION = 1
INITIATION, RESPONSE, COOKIE, WRONG_KEY, DATA, UNWELCOME = (
    VERSION << 4 | kind for kind in range(1, 7)
)

MAC_SIZE = 16
TAG_SIZE = 16
MAX_HANDSHAKE = 1024
MAX_PIECES = 64
MAX_TRAIN = 65_000
"""The bytes of all of one record's datagrams, which the kernel takes in one send."""

DATA_HEADER = struct.Struct(">BBBIQ")
HEADER_SIZE = DATA_HEADER.size
NONCE = struct.Struct(">IQ")
NONCE_START = HEADER_SIZE - NONCE.size

_HANDSHAKE_HEADER = struct.Struct(">BI")
_POSITIONS = bytes(range(MAX_PIECES))
_WHOLE = bytes([DATA, 0, 1])


def mac(key: bytes, data: bytes) -> bytes:
    return hashlib.blake2s(data, key=key, digest_size=MAC_SIZE).digest()


class Handshake(NamedTuple):
    """Its MAC proves the transport key for the price of one hash, before any Diffie-Hellman."""

    kind: int
    session: int
    """The initiator's index."""
    body: bytes

    def pack(self, key: bytes) -> bytes:
        data = _HANDSHAKE_HEADER.pack(self.kind, self.session) + self.body
        return data + mac(key, data)

    @classmethod
    def unpack(cls, datagram: bytes, key: bytes) -> Self | None:
        if not _HANDSHAKE_HEADER.size + MAC_SIZE <= len(datagram) <= MAX_HANDSHAKE:
            return None
        data = datagram[:-MAC_SIZE]
        if not hmac.compare_digest(mac(key, data), datagram[-MAC_SIZE:]):
            return None
        kind, index = _HANDSHAKE_HEADER.unpack_from(data)
        return cls(kind, index, data[_HANDSHAKE_HEADER.size :])


def record_room(datagrams: int, size: int) -> int:
    """The plaintext that fits in a record of up to so many datagrams of this size."""
    return min(datagrams, MAX_PIECES, MAX_TRAIN // size) * (size - HEADER_SIZE) - TAG_SIZE


def split_record(nonce: bytes, sealed: bytes, size: int) -> bytes | bytearray:
    """Lay a record out as a train: datagrams of `size` bytes, end to end. The last may be short."""
    piece = size - HEADER_SIZE
    if len(sealed) <= piece:
        return _WHOLE + nonce + sealed
    count = -(-len(sealed) // piece)
    header = bytearray((DATA, 0, count)) + nonce
    train = header.join(cut(sealed, piece))
    train[1::size] = _POSITIONS[:count]
    return train


def join_record(train: bytes, size: int) -> bytes | None:
    """Undo `split_record`. None unless the train is all of one record's datagrams, in order."""
    count = train[2]
    if count < 2 or size <= HEADER_SIZE or count != -(-len(train) // size):
        return None
    last_byte_of_number = train[HEADER_SIZE - 1 :: size]
    if (
        train[1::size] != _POSITIONS[:count]
        or last_byte_of_number != last_byte_of_number[:1] * count
    ):
        return None
    return b"".join(cut(train, size, HEADER_SIZE))


class _Cutter(threading.local):
    """Copying data under ready-made views is twice as fast as making views of the data."""

    def __init__(self) -> None:
        self._buffer = memoryview(bytearray(2**16))
        self._views = lru_cache(maxsize=64)(self._make_views)

    def cut(self, data: bytes | bytearray, stride: int, skip: int = 0) -> list[memoryview]:
        """An empty part, then the parts of `stride` bytes, each less its first `skip`.

        They are for a `join`, and last only until this thread's next cut.
        """
        buffer, length = self._buffer, len(data)
        buffer[:length] = data
        whole = (length - 1) // stride
        return [*self._views(whole, stride, skip), buffer[whole * stride + skip : length]]

    def _make_views(self, count: int, stride: int, skip: int) -> list[memoryview]:
        buffer = self._buffer
        return [buffer[:0], *(buffer[n * stride + skip : (n + 1) * stride] for n in range(count))]


cut = _Cutter().cut
