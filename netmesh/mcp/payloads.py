"""What a call to a bridged capability carries across the mesh.

The least request is `{"arguments": {...}}`. The reply is an MCP result that belongs to neither era:
the provider removes what its server's era adds, and the consumer adds what its host's era needs.
Each side parses what it receives, so neither can add fields or messages to the other's stdio.

A request with a `ticket` invites the provider to call back on the same connection while the call
runs, with the server's progress, log messages and questions. So a call that has none of those
costs one round trip, and one that has them is still one call to cancel, time or drain.
"""

import contextlib

import msgspec
from msgspec import Raw

from netmesh.contracts.arguments import json_type
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.jsonrpc import FIELDS, Failure, Fields, Malformed

_TRUE, _FALSE, _NO_CONTENT = Raw(b"true"), Raw(b"false"), Raw(b"[]")
_OPENS_OBJECT = ord("{")
_FAILED = (b'{"isError":true', b'{"error":')
_INTRODUCED = {b'"audio"': "2025-03-26", b'"resource_link"': "2025-06-18"}

CALLBACK_SERVICE = "netmesh.mcp.callback"


class Request(msgspec.Struct, gc=False, omit_defaults=True):
    arguments: Raw = jsonrpc.EMPTY
    """For a prompt or resources, the parameters of `method`."""
    method: str = ""
    meta: Fields | None = None
    ticket: int = 0
    host: int = 0
    """Tells apart the hosts behind one connection."""
    progress: bool = False
    level: str | None = None
    capabilities: Raw = jsonrpc.EMPTY
    headers: dict[str, str] | None = None
    """The caller's secrets, for an HTTP server."""

    def __repr__(self) -> str:
        return "Request(...)"


class Note(msgspec.Struct, omit_defaults=True):
    """A notification or a question of a server's."""

    method: str
    params: Fields = {}


class Callback(msgspec.Struct, omit_defaults=True):
    """Its reply has an answer under the key of each question."""

    ticket: int
    events: list[Note] = []
    questions: dict[str, Note] = {}


class Outcome(msgspec.Struct, omit_defaults=True):
    """The reply about a prompt or resources, whose errors are not results."""

    result: Fields | None = None
    error: Failure | None = None


CALLBACK = msgspec.json.Decoder(Callback)
OUTCOME = msgspec.json.Decoder(Outcome)
_REQUEST = msgspec.json.Decoder(Request)
_BLOCKS = msgspec.json.Decoder(list[Fields])
_encode = msgspec.json.Encoder().encode


def watch_service(server: str) -> str:
    """A stream that takes a resource's URI, and sends an item at once and at each update."""
    return f"watch/{server}"


def decode_request(data: bytes) -> Request:
    request = jsonrpc.decode(data, _REQUEST)
    if memoryview(request.arguments)[0] != _OPENS_OBJECT:
        raise Malformed("the arguments are not an object", is_json=True)
    return request


def end_to_end(meta: Fields) -> Fields:
    return {key: value for key, value in meta.items() if key not in revisions.PER_HOP}


def without_era(fields: Fields) -> Fields:
    """A server's result or notification, less what only its own client should see."""
    fields.pop("resultType", None)
    if (meta := fields.pop("_meta", None)) is None or json_type(meta) != "object":
        return fields
    if entries := end_to_end(jsonrpc.decode(meta, FIELDS)):
        fields["_meta"] = Raw(_encode(entries))
    return fields


def encode_reply(result: Fields) -> bytes:
    return _encode({"isError": _TRUE} | result if result.get("isError") == _TRUE else result)


def reports_failure(reply: bytes) -> bool:
    """Judged without parsing: `encode_reply` and `Outcome` put the verdict first."""
    return reply.startswith(_FAILED)


def decode_reply(reply: bytes) -> Fields:
    """Return a result that has `content` and `isError`."""
    fields = without_era(jsonrpc.decode(reply, FIELDS))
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


def for_legacy_host(result: Fields, revision: str = revisions.LEGACY[-1]) -> Fields:
    """Legacy revisions allow only an object as structured content, and the oldest fewer blocks."""
    structured = result.get("structuredContent")
    if structured is not None and json_type(structured) != "object":
        result["structuredContent"] = Raw(_encode({"result": structured}))
    if revision < _INTRODUCED[b'"resource_link"']:
        with contextlib.suppress(Malformed):
            if content := result.get("content"):
                blocks = [_known_block(each, revision) for each in jsonrpc.decode(content, _BLOCKS)]
                result["content"] = Raw(_encode(blocks))
            if listed := result.get("messages"):
                messages = jsonrpc.decode(listed, _BLOCKS)
                for message in messages:
                    block = jsonrpc.decode(message.get("content", jsonrpc.EMPTY), FIELDS)
                    message["content"] = Raw(_encode(_known_block(block, revision)))
                result["messages"] = Raw(_encode(messages))
    return result


def _known_block(block: Fields, revision: str) -> object:
    if revision >= _INTRODUCED.get(bytes(block.get("type", b"")), ""):
        return block
    summary = {key: value for key, value in block.items() if key != "data"}
    return {"type": "text", "text": _encode(summary).decode()}
