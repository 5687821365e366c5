"""What both ends of Streamable HTTP share: h11 on a stream, events, and the routing headers."""

import asyncio
import base64
import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

import h11
import msgspec

from netmesh.base.limits import KIB, MIB
from netmesh.contracts.arguments import json_type
from netmesh.mcp import jsonrpc
from netmesh.mcp.jsonrpc import Fields, Malformed
from netmesh.mcp.lines import MAX_LINE, LineSplitter, LongLine

SESSION = "mcp-session-id"
VERSION = "mcp-protocol-version"
METHOD = "mcp-method"
NAME = "mcp-name"
JSON, EVENTS = "application/json", "text/event-stream"
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
"""The parameter that a modern request repeats in `Mcp-Name`."""

_READ_SIZE = 256 * KIB
_MIRROR = "mcp-param-"
_TEXT = msgspec.json.Decoder(str)
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")
_TOO_LARGE = f"it is larger than {MAX_LINE // MIB} MiB"


class HttpStream:
    """Raises `h11.ProtocolError` and `OSError`."""

    def __init__(
        self,
        role: type[h11.CLIENT | h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.state = h11.Connection(role)
        self.reader, self.writer = reader, writer

    def write(self, *events: h11.Event) -> None:
        if not self.writer.is_closing():
            self.writer.write(b"".join([self.state.send(event) or b"" for event in events]))

    async def next(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            await self.fill()
        return event

    async def fill(self) -> int:
        self.state.receive_data(data := await self.reader.read(_READ_SIZE))
        return len(data)

    async def body(self) -> bytes:
        pieces, size = [], 0
        while isinstance(event := await self.next(), h11.Data):
            pieces.append(event.data)
            if (size := size + len(event.data)) > MAX_LINE:
                raise Malformed(_TOO_LARGE, is_json=True)
        return b"".join(pieces)

    async def messages(self) -> AsyncIterator[bytes]:
        """The data of each server-sent event."""
        splitter, data = LineSplitter(), bytearray()
        while isinstance(event := await self.next(), h11.Data):
            for line in splitter.feed(bytes(event.data)):
                if isinstance(line, LongLine) or len(data) > MAX_LINE:
                    raise Malformed(_TOO_LARGE, is_json=True)
                if line.startswith(b"data:"):
                    data += line[5:] + b"\n"
                elif data and line in (b"", b"\r"):
                    yield bytes(data)
                    data.clear()

    def recycle(self) -> bool:
        """Make ready for another exchange, if the last one ended so that there can be one."""
        is_done = self.state.our_state is self.state.their_state is h11.DONE
        if is_done:
            self.state.start_next_cycle()
        return is_done


def headers_of(head: h11.Request | h11.Response) -> dict[str, str]:
    """A repeated header is joined, so that it matches nothing that one of its values would."""
    found: dict[str, str] = {}
    for raw_name, raw_value in head.headers.raw_items():
        name, value = raw_name.decode().lower(), raw_value.decode("latin-1")
        found[name] = f"{found[name]}, {value}" if name in found else value
    return found


def media_type(headers: dict[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def is_mirror(header: str) -> bool:
    return header.startswith(_MIRROR)


def mirrored(schema: dict[str, Any], arguments: Fields) -> dict[str, str]:
    """The header of each argument whose schema has `x-mcp-header`, and its value."""
    headers: dict[str, str] = {}
    properties = schema.get("properties")
    for name, value in arguments.items():
        rule = properties.get(name) if isinstance(properties, dict) else None
        if not isinstance(rule, dict):
            continue
        kind, token = json_type(value), str(rule.get("x-mcp-header", "")).lower()
        with contextlib.suppress(Malformed):  # Half a surrogate pair, which the server will report.
            if kind == "object":
                headers |= mirrored(rule, jsonrpc.decode(value, jsonrpc.FIELDS))
            elif kind not in ("array", "null") and re.fullmatch(r"[\w.-]+", token, re.ASCII):
                text = jsonrpc.decode(value, _TEXT) if kind == "string" else bytes(value).decode()
                headers[_MIRROR + token] = text
    return headers


def to_header(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not _WRAPPED.match(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def from_header(value: str | None) -> str | None:
    if value and (wrapped := _WRAPPED.fullmatch(value)):
        with contextlib.suppress(ValueError):
            return base64.b64decode(wrapped[1], validate=True).decode()
    return value
