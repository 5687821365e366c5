"""Listing and cancelling the transfers that a holder is serving."""

from typing import TypeVar

import msgspec

from netmesh.base.errors import SdkError
from netmesh.contracts import transfer as wire
from netmesh.contracts.transfer import Transfer
from netmesh.rpc.peer import Peer

T = TypeVar("T")


async def list_transfers(holder: Peer) -> list[Transfer]:
    """All of them for the holder's own identity, and for any other its own."""
    return _decode(await holder.call(wire.LIST), list[Transfer])


async def transfer_status(holder: Peer, transfer_id: int) -> Transfer | None:
    return next((t for t in await list_transfers(holder) if t.transfer_id == transfer_id), None)


async def cancel_transfer(holder: Peer, transfer_id: int) -> bool:
    """False if `list_transfers` would not show it."""
    return _decode(await holder.call(wire.CANCEL, msgspec.msgpack.encode(transfer_id)), bool)


def _decode(reply: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(reply, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise SdkError("the holder's reply is malformed") from None
