"""The lines that the SDK's stdio transport reads and writes.

The SDK would hold a line of any length, and keeps the last of two equal keys. Here a line is
bounded, and a call whose JSON the core would refuse is marked before the SDK parses it.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec import UNSET

from netmesh.base.limits import KIB, MIB
from netmesh.base.text import printable
from netmesh.genesis.server.errors import ToolError
from netmesh.genesis.server.tool import Json
from netmesh.mcp import jsonrpc
from netmesh.mcp.channel import LineChannel
from netmesh.mcp.lines import LongLine

_REFUSED = "\0refused"
_MAX_UNREAD = 16 * MIB
_FLUSH_TIMEOUT = _FINISH_TIMEOUT = 5


class Lines:
    def __init__(self, read_fd: int, write_fd: int, max_input_bytes: int) -> None:
        self._max_input_bytes = max_input_bytes
        self._unanswered = 0
        self._received: asyncio.Queue[bytes | LongLine | None] = asyncio.Queue()
        self._channel = LineChannel(
            read_fd,
            write_fd,
            self._received.put_nowait,
            lambda: self._received.put_nowait(None),
            pause_above=_MAX_UNREAD,
            # Room for the envelope, white space and escapes, which the limit does not count.
            max_line=3 * max_input_bytes + 64 * KIB,
        )

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._received.get():
            if isinstance(line, LongLine):
                self._refuse_long(line)
            else:
                self._unanswered += _is_request(line)
                yield _screened(line)
        # The SDK drops the open calls when this ends, and a script closes its output and reads on.
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_TIMEOUT):
                while self._unanswered > 0 and self._channel.is_heard():
                    await asyncio.sleep(0.02)

    async def write(self, text: str) -> None:
        # This server sends nothing but answers.
        self._unanswered -= 1
        self._channel.send(text.removesuffix("\n").encode())

    async def flush(self) -> None:
        """The channel writes by itself, at the end of this turn of the loop."""

    async def aclose(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._channel.flush(), _FLUSH_TIMEOUT)
        self._channel.close()

    def _refuse_long(self, line: LongLine) -> None:
        message = f"the request exceeds max_input_bytes ({self._max_input_bytes})"
        details = {"code": "input_too_large"}
        error = jsonrpc.JsonRpcError(jsonrpc.Code.INVALID_REQUEST, message, details)
        self._channel.send(jsonrpc.failure(jsonrpc.outline(line).id, error))


def _is_request(line: bytes) -> bool:
    try:
        message = jsonrpc.parse(line)
    except jsonrpc.Malformed:
        return jsonrpc.outline(line).id is not None
    return message.method is not None and message.id is not UNSET


def _screened(line: bytes) -> str:
    from genesis_mesh import strict_json

    text = line.decode("utf-8-sig", "replace")
    try:
        strict_json.loads(line.removeprefix(b"\xef\xbb\xbf"))
    except strict_json.StrictJSONError as fault:
        # Only the detail of a duplicate is a name. The others quote values.
        reason = fault.detail if fault.reason == "duplicate_key" else fault.reason
        # What cannot be marked is no call, or no JSON, and the SDK answers it.
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            message = json.loads(text)
            if message["method"] == "tools/call":
                message["params"]["arguments"] = {_REFUSED: reason}
                return json.dumps(message)
    return text


def require_strict(given: Json) -> None:
    if _REFUSED in given:
        reason = printable(str(given[_REFUSED])[:120])
        raise ToolError("invalid_record", f"the call is not strict JSON: {reason}")
