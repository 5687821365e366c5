"""Reading what the other end of a channel has sent."""

from typing import Any

import msgspec

from netmesh.contracts.channels import Batch, Cursor, Messages, Post, Receipt, Skipped, Welcome
from netmesh.rpc.errors import Refused
from netmesh.wire.status import Status

encode = msgspec.msgpack.Encoder().encode

_DECODERS = {
    kind: msgspec.msgpack.Decoder(kind)
    for kind in (Post, Receipt, Cursor, Messages, int, Welcome | Skipped | Batch)
}


def decode(data: bytes | msgspec.Raw, kind: Any) -> Any:
    try:
        return _DECODERS[kind].decode(data)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Refused(Status.BAD_REQUEST, f"a channel's record is malformed: {error}") from None
