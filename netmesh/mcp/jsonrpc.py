"""JSON-RPC 2.0 messages, one to a line, with payloads left undecoded.

A payload passes through as `msgspec.Raw`, which keeps every digit and unknown field. Two rules
make that safe. A `Raw` only ever comes out of `decode`, so it is exactly one well-formed UTF-8
value; and every encoder here removes line breaks, so one message is one line.
"""

import re
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from netmesh.base.errors import NetMeshError
from netmesh.base.limits import MIB
from netmesh.mcp.lines import EDGE, MAX_LINE, LongLine

T = TypeVar("T")
RequestId = int | float | str
Fields = dict[str, Raw]
EMPTY = Raw(b"{}")


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    RESOURCE_NOT_FOUND = -32002
    HEADER_MISMATCH = -32020
    UNSUPPORTED_VERSION = -32022


class JsonRpcError(NetMeshError):
    """An error answer: one received, or one to send."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data


class Malformed(NetMeshError):
    """Bytes that are not JSON, or (`is_json`) JSON of the wrong shape."""

    def __init__(self, message: str, *, is_json: bool = False) -> None:
        super().__init__(message)
        self.is_json = is_json


class Failure(msgspec.Struct):
    code: int = Code.INTERNAL_ERROR
    message: str = ""
    data: Any = None


class Message(msgspec.Struct, gc=False):
    """A request, notification or response. An absent payload is an empty `Raw`."""

    jsonrpc: str | None = None
    id: RequestId | UnsetType | None = UNSET
    method: str | None = None
    params: Raw = Raw()
    result: Raw = Raw()
    error: Failure | None = None


FIELDS = msgspec.json.Decoder(Fields)
_MESSAGE = msgspec.json.Decoder(Message)
_encode = msgspec.json.Encoder().encode


def decode(data: bytes | Raw, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode bytes from outside, or a part of what was decoded before."""
    try:
        # msgspec checks the encoding only of the strings that it builds, not of those in a Raw.
        if not isinstance(data, Raw) and not data.isascii():
            data.decode()
        return decoder.decode(data)
    except UnicodeDecodeError:
        raise Malformed("it is not UTF-8") from None
    except RecursionError:
        raise Malformed("it nests too deeply") from None
    except msgspec.DecodeError as error:
        raise Malformed(str(error), is_json=isinstance(error, msgspec.ValidationError)) from None


def parse(line: bytes | LongLine) -> Message:
    if isinstance(line, LongLine):
        raise Malformed(f"it is larger than {MAX_LINE // MIB} MiB", is_json=True)
    return decode(line, _MESSAGE)


def request(request_id: RequestId, method: str, params: object) -> bytes:
    return _line({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def notification(method: str, params: object = EMPTY) -> bytes:
    return _line({"jsonrpc": "2.0", "method": method, "params": params})


def response(request_id: RequestId, result: object) -> bytes:
    return _line({"jsonrpc": "2.0", "id": request_id, "result": result})


def relayed(error: Failure) -> JsonRpcError:
    return JsonRpcError(error.code, error.message, error.data)


def failure(request_id: RequestId | None, error: JsonRpcError) -> bytes:
    body: dict[str, object] = {"code": error.code, "message": error.message}
    if error.data is not None:
        body["data"] = error.data
    return _line({"jsonrpc": "2.0", "id": request_id, "error": body})


def _line(message: object) -> bytes:
    # In well-formed JSON these bytes can only be white space. Readers in text mode end a line at
    # a lone CR too.
    return _encode(message).replace(b"\n", b" ").replace(b"\r", b" ")


class Outline(NamedTuple):
    """What can still be told about a message that could not be parsed."""

    id: RequestId | None
    has_method: bool


_STRING = rb'"(?:[^"\\]|\\.)*+"'
_MEMBER = rb"(%s)\s*+:\s*+(%s|[-+.\w]++)" % (_STRING, _STRING)
_LEADING = re.compile(rb"\s*+\{((?:\s*+%s\s*+[,}])*+)\s*+(?P<next>%s)?" % (_MEMBER, _STRING))
_TRAILING = re.compile(rb"(?:,\s*+%s\s*+)++\}\s*+\Z" % _MEMBER)
_ID = msgspec.json.Decoder(RequestId)


def outline(line: bytes | LongLine) -> Outline:
    """Read the scalar members at both ends of a broken message, so that it can be answered.

    Only those members are certain to be at the top level, and every SDK puts the id among them.
    """
    head, tail = line if isinstance(line, LongLine) else (line[:EDGE], line[-EDGE:])
    leading = _LEADING.match(head)
    if not leading:
        return Outline(None, False)
    trailing = _TRAILING.search(tail)
    members = dict(re.findall(_MEMBER, (trailing[0] if trailing else b"") + leading[1]))
    has_method = b'"method"' in members or leading["next"] in (b'"method"', b'"params"')
    try:
        return Outline(decode(members.get(b'"id"', b""), _ID), has_method)
    except Malformed:
        return Outline(None, has_method)
