"""What a call to a bridged tool carries across the mesh.

The request is `{"arguments": {...}}`. The reply is an MCP tool result that belongs to neither era:
the provider removes what its server's era adds, and the consumer adds what its host's era needs.
Each side parses what it receives, so neither can add fields or messages to the other's stdio.
"""

import msgspec
from msgspec import Raw

from netmesh.contracts.arguments import json_type
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.jsonrpc import FIELDS, Fields, Malformed

_TRUE, _FALSE, _NO_CONTENT = Raw(b"true"), Raw(b"false"), Raw(b"[]")
_COMPLETE = Raw(b'"complete"')


class _Request(msgspec.Struct, gc=False):
    arguments: Raw = jsonrpc.EMPTY


_REQUEST = msgspec.json.Decoder(_Request)
_encode = msgspec.json.Encoder().encode


def encode_request(arguments: Fields) -> bytes:
    return _encode({"arguments": arguments})


def decode_request(request: bytes) -> Raw:
    """Return the arguments."""
    arguments = jsonrpc.decode(request, _REQUEST).arguments
    if json_type(arguments) != "object":
        raise Malformed("the arguments are not an object", is_json=True)
    return arguments


def encode_reply(result: Raw) -> bytes:
    """Turn a server's result into a reply."""
    fields = jsonrpc.decode(result, FIELDS)
    if fields.pop("resultType", _COMPLETE) != _COMPLETE:
        raise Malformed("it asks for more input, which the bridge does not relay", is_json=True)
    meta = fields.pop("_meta", None)
    if meta is not None and json_type(meta) == "object":
        entries = jsonrpc.decode(meta, FIELDS)
        entries.pop(revisions.SERVER_INFO, None)
        if entries:
            fields["_meta"] = Raw(_encode(entries))
    return _encode(fields)


def decode_reply(reply: bytes) -> Fields:
    """Return a result that has `content` and `isError`."""
    fields = jsonrpc.decode(reply, FIELDS)
    fields.pop("resultType", None)
    if json_type(fields.setdefault("content", _NO_CONTENT)) != "array":
        raise Malformed("its content is not a list", is_json=True)
    if not is_error(fields):
        fields["isError"] = _FALSE
    return fields


def is_error(result: Fields) -> bool:
    return result.get("isError") == _TRUE


def text_result(text: str, *, error: bool = False) -> Fields:
    content = Raw(_encode([{"type": "text", "text": text}]))
    return {"content": content, "isError": _TRUE if error else _FALSE}


def data_result(data: object) -> Fields:
    """`data` as structured content, and again as text for hosts that read only that."""
    encoded = msgspec.json.encode(data, order="sorted")
    text = msgspec.json.format(encoded, indent=2).decode()
    return text_result(text) | {"structuredContent": Raw(encoded)}


def for_legacy_host(result: Fields) -> Fields:
    """Legacy revisions allow only an object as structured content."""
    structured = result.get("structuredContent")
    if structured is not None and json_type(structured) != "object":
        result["structuredContent"] = Raw(_encode({"result": structured}))
    return result
