"""What a sealed record holds: one MessagePack array.

    [largest, delay, missing, [[message, size, offset, head, data], ...], signal, argument]

The first three acknowledge: the highest record number received, the microseconds since then, and
a little-endian bitmap of the numbers before it that have not arrived. Chunks are parts of messages.
"""

from enum import IntEnum
from typing import Annotated

import msgspec

REMOVED = "it was removed from the mesh"
"""The reason for closing that tells a device of its eviction."""

MAX_HEAD = 320
CHUNK_OVERHEAD = 28
"""At most this many bytes frame a chunk's head and data."""
RECORD_OVERHEAD = 96
"""At most this many bytes frame a record's chunks, the acknowledgement included."""

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Chunk = tuple[Count, Count, Count, Annotated[bytes, msgspec.Meta(max_length=MAX_HEAD)], memoryview]


class Signal(IntEnum):
    NONE = 0
    PING = 1
    """Asks for an acknowledgement at once. The argument is padding."""
    CHALLENGE = 2
    """Asks the receiver to echo the argument, which shows that it is at this address."""
    ECHO = 3
    CLOSE = 4
    """The argument is the reason, as text."""
    OFFER = 5
    """The dialer's addresses, for a direct path. ANSWER has the listener's."""
    ANSWER = 6
    PROBE = 7
    """Asks for PROBED, with the same argument, at the address that this came from."""
    PROBED = 8


Record = tuple[Count, Count, Annotated[bytes, msgspec.Meta(max_length=64)], list[Chunk], int, bytes]

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Record).decode
