"""What receivers, holders and their owners say to each other. See docs/transfer.md."""

from typing import Annotated

import msgspec

from netmesh.contracts.content_ref import HASH_SIZE
from netmesh.wire.record import Count

NAME = "netmesh.transfer"
"""What a holder announces."""
PROBE = "netmesh.transfer.probe"
"""Takes a hash. The reply is the chunk's size, as 4 bytes little-endian."""
FETCH = "netmesh.transfer.fetch"
LIST = "netmesh.transfer.list"
CANCEL = "netmesh.transfer.cancel"

NOT_HELD = 0x8300
CANCELLED = 0x8301

MAX_BATCH = 1024
"""Chunks in one fetch. Together they are no larger than the largest chunk."""
MAX_CONCURRENCY = 16
"""Fetches that a holder works on for one connection."""

_Hash = Annotated[bytes, msgspec.Meta(min_length=HASH_SIZE, max_length=HASH_SIZE)]


class Fetch(msgspec.Struct, array_like=True):
    """The reply is the chunks, end to end. A fetch of none ends the transfer."""

    transfer_id: Count
    content: _Hash
    received: Count
    total: Count
    hashes: Annotated[list[_Hash], msgspec.Meta(max_length=MAX_BATCH)]


class Transfer(msgspec.Struct, frozen=True):
    """A receive in progress, as its holder sees it."""

    transfer_id: int
    peer: int
    """The receiver's node id."""
    hash: str
    """The id of the content."""
    bytes_received: int
    total_bytes: int
