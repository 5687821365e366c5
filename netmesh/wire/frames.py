"""The frames of calls and streams, each a MessagePack array that starts with its tag.

Small frames travel together, as an array, in a message with no head. A frame with a large body
travels alone: the frame less its body is the message's head, and the body is sent as it is.
The dialer's calls have even ids and the listener's odd ones.
"""

from typing import Annotated

import msgspec

from netmesh.base.limits import KIB, MAX_SERVICE_NAME
from netmesh.wire.record import Count

MAX_INLINE_BODY = 16 * KIB
MAX_BATCH = 64 * KIB
FRAME_OVERHEAD = 32
"""At most this many bytes frame a body and a service's name."""

_Service = Annotated[str, msgspec.Meta(max_length=MAX_SERVICE_NAME)]
_Status = Annotated[int, msgspec.Meta(ge=0, le=0xFFFF)]


class Frame(msgspec.Struct, array_like=True, gc=False):
    call: Count
    body: bytes


class Call(Frame, tag=0):
    service: _Service
    timeout_ms: Count
    """0 for none."""


class Open(Call, tag=1):
    """Starts a stream. The provider accepts with its first Credit."""


class Reply(Frame, tag=2):
    """The handler ran. For any status but OK, the body is a message."""

    status: _Status
    offset: Count = 0
    """Where a stream's items end."""


class Refusal(Frame, tag=3):
    """The handler did not run and never will. The body is a message."""

    status: _Status
    transient: bool = False
    """The provider is starting or stopping, so the caller should ask again."""


class Cancel(Frame, tag=4):
    pass


class Item(Frame, tag=5):
    offset: Count
    """The summed cost of the stream's earlier items in this direction."""


class End(Frame, tag=6):
    offset: Count


class Credit(Frame, tag=7):
    offset: Count
    """Items may start anywhere below this."""


AnyFrame = Call | Open | Reply | Refusal | Cancel | Item | End | Credit

encode = msgspec.msgpack.Encoder().encode
decode_batch = msgspec.msgpack.Decoder(list[AnyFrame]).decode
decode_head = msgspec.msgpack.Decoder(AnyFrame).decode
