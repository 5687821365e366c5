"""What a node and a relay say to each other, over UDP or framed on TCP.

    forwarded   kind(1) id(8) datagram      the receiver's id going in, the sender's going out
    control     kind(1) nonce(8) body       the nonce is the node's, and the relay repeats it

No answer is longer than what it answers, so a relay cannot amplify.
"""

import hashlib
import struct
from collections.abc import Iterable
from enum import IntEnum

from netmesh.wire.datagram import MAX_PIECES, VERSION, cut

SEND, PING, REGISTER, BYE, DELIVER, CHALLENGE, WELCOME, REFUSAL = (
    VERSION << 4 | kind for kind in range(8, 16)
)
"""The first four go to a relay, and the rest come from one."""

ID_SIZE = 8
HEADER_SIZE = 1 + ID_SIZE
COOKIE_SIZE = 16
SMALLEST_PING = 80
"""A ping is padded, which pays for the answer."""

STREAM_FRAME = struct.Struct(">HH")
"""On TCP, before each train: its length, and the size of its datagrams."""


class Refusal(IntEnum):
    UNREGISTERED = 0
    """The answer to a forwarded datagram from an unknown address. It has no nonce."""
    BAD_PROOF = 1
    EXPIRED = 2
    WRONG_MESH = 3
    FULL = 4


def relay_id(holder: bytes, endpoint: bytes) -> bytes:
    """An endpoint's name at a relay. Only the holder of the key can register it."""
    return hashlib.blake2s(holder + endpoint, digest_size=ID_SIZE, person=b"relay id").digest()


def runs(train: bytes, size: int) -> Iterable[bytes]:
    """The train if all its datagrams have one header, else each datagram."""
    if len(train) <= size:
        return (train,)
    count = -(-len(train) // size)
    columns = (train[offset::size] for offset in range(HEADER_SIZE))
    if (
        size > HEADER_SIZE
        and count <= MAX_PIECES
        and all(column == column[:1] * count for column in columns)
    ):
        return (train,)
    return [train[start : start + size] for start in range(0, len(train), size)]


def wrap(header: bytes, train: bytes | bytearray, size: int) -> bytes:
    """Put the header before each datagram."""
    if len(train) <= size:
        return header + train
    return header.join(cut(train, size))


def unwrap(train: bytes, size: int) -> bytes:
    if len(train) <= size:
        return train[HEADER_SIZE:]
    return b"".join(cut(train, size, HEADER_SIZE))


def readdress(header: bytes, train: bytes, size: int) -> bytes | bytearray:
    """Replace the header of each datagram."""
    if len(train) <= size:
        return header + train[HEADER_SIZE:]
    count = -(-len(train) // size)
    changed = bytearray(train)
    for offset in range(HEADER_SIZE):
        changed[offset::size] = header[offset : offset + 1] * count
    return changed
