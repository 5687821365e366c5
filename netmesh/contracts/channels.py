"""What a channel's publishers and subscribers say to the node that serves it.

A publisher calls with a `Post`. A subscriber opens a stream, sends its `Cursor`, and is sent a
`Welcome` and then batches, with `Skipped` wherever some are missing.
"""

from enum import StrEnum
from typing import Annotated

import msgspec

from netmesh.base.errors import UsageError
from netmesh.base.limits import KIB

MAX_DATA = 16 * KIB
"""Bytes in one message."""
MAX_POST = 256 * KIB
MESSAGE_COST = 8
"""Added to each message's length, so that the size of a post bounds their number too."""

Messages = Annotated[
    list[Annotated[bytes, msgspec.Meta(max_length=MAX_DATA)]],
    msgspec.Meta(min_length=1, max_length=MAX_POST // MESSAGE_COST),
]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class Visibility(StrEnum):
    """Which subnets a message reaches besides its publisher's."""

    GLOBAL = "global"
    PARENT_VISIBLE = "parent-visible"
    EXPORTED = "exported"
    SUBNET_LOCAL = "subnet-local"

    @classmethod
    def parse(cls, text: str) -> "Visibility":
        try:
            return cls(text.strip().lower().replace("_", "-"))
        except ValueError:
            raise UsageError(
                f"a visibility is one of {', '.join(cls)}, not {text[:60]!r}"
            ) from None


class Post(msgspec.Struct, array_like=True):
    messages: msgspec.Raw
    """`Messages`, which the serving node passes on as they are."""
    confirm: bool = False


class Receipt(msgspec.Struct, frozen=True, array_like=True):
    attempted: int
    """Subscribers that the message may reach."""
    delivered: int
    """Those that confirmed it in time."""


class Cursor(msgspec.Struct, frozen=True, array_like=True):
    """What a subscriber needs next. Without an epoch, that is whatever comes next."""

    epoch: bytes = b""
    """Names one run of the serving node."""
    batch: _Count = 0
    sequence: _Count = 0


class _Item(msgspec.Struct, array_like=True, tag=True):
    pass


class Welcome(_Item):
    cursor: Cursor


class Skipped(_Item):
    cursor: Cursor
    missed: int | None


class Batch(_Item):
    number: int
    sequence: int
    """Of its first message."""
    publisher: bytes
    name: str
    confirm: bool
    """The subscriber answers with the batch's number."""
    messages: msgspec.Raw


def checked_data(data: bytes) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"a message must be bytes, not {type(data).__name__}")
    if len(data := bytes(data)) > MAX_DATA:
        raise UsageError(f"the message is {len(data):,} bytes, over the limit of {MAX_DATA:,}")
    return data
