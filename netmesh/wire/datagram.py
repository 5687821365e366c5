"""Datagram layouts. Integers are big-endian. The first byte is the version and the kind.

    handshake   kind(1) index(4) body mac(16)
    data        kind(1) position(1) count(1) index(4) number(8) piece

A sealed record is cut into `count` pieces, one to a datagram. `index` names the receiver's keys.
`index` and `number` together are the record's nonce, so the seal covers them.
"""

import hashlib
import hmac
import struct
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple, Self

VERSION = 1
INITIATION, RESPONSE, COOKIE, WRONG_KEY, DATA = (VERSION << 4 | kind for kind in range(1, 6))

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
    train = header.join((b"", *_slicer(count, piece, 0)(memoryview(sealed))))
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
    return b"".join(_slicer(count, size, HEADER_SIZE)(memoryview(train)))


@lru_cache(maxsize=256)
def _slicer(count: int, stride: int, skip: int) -> "itemgetter[tuple[slice, ...]]":
    """Cuts a buffer in one call, which is several times as fast as a loop."""
    return itemgetter(*(slice(n * stride + skip, (n + 1) * stride) for n in range(count)))
