"""A stdio MCP server whose one tool returns its `text`. It does little, so that `wrap` is timed."""

import os
import sys
from typing import Any

import msgspec

from loadtests.echo import TOOL

_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
_FIXED_RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "echo", "version": "1"},
    },
    "tools/list": {"tools": [{"name": TOOL, "description": "Echoes.", "inputSchema": _SCHEMA}]},
}


def _answer(request: dict[str, Any]) -> dict[str, object]:
    answer = {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] == "tools/call":
        text = request["params"]["arguments"]["text"]
        return answer | {"result": {"content": [{"type": "text", "text": text}]}}
    if result := _FIXED_RESULTS.get(request["method"]):
        return answer | {"result": result}
    return answer | {"error": {"code": -32601, "message": "method not found"}}


def main() -> None:
    encoder, decoder, unread = msgspec.json.Encoder(), msgspec.json.Decoder(), b""
    while data := os.read(0, 1 << 16):
        lines, _, unread = (unread + data).rpartition(b"\n")
        answers = [_answer(each) for each in decoder.decode_lines(lines) if "id" in each]
        sys.stdout.buffer.write(encoder.encode_lines(answers))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
