"""A raw stdio MCP server: `mcp_server REPLY_SIZE TOOLS DELAY_MS WORK_US`.

It answers as the workload does, and all that one read brings with one write, so that it is never
the bottleneck. With WORK_US it is one: it takes that long over each request in turn.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec

from loadtests.bench.workload import Workload

REVISION = "2025-06-18"


def tool_name(number: int) -> str:
    return f"tool_{number:05}"


def command(reply_size: int, tools: int = 1, delay_ms: int = 0, work_us: int = 0) -> list[str]:
    # `wrap` gives its child a minimal environment, so the import path travels in the command.
    path = f"PYTHONPATH={os.environ['PYTHONPATH']}"
    numbers = map(str, (reply_size, tools, delay_ms, work_us))
    return ["env", path, sys.executable, "-m", __name__, *numbers]


def _describe(number: int) -> dict[str, Any]:
    text = {"type": "string", "description": "The text that the tool is to answer."}
    return {
        "name": tool_name(number),
        "description": f"Answers a text with another. This is tool {number} of the benchmark.",
        "inputSchema": {"type": "object", "properties": {"text": text}, "required": ["text"]},
    }


def _outcome(request: dict[str, Any], respond: Callable[[bytes], bytes], tools: int) -> dict:
    match request["method"]:
        case "tools/call":
            text = respond(request["params"]["arguments"]["text"].encode()).decode()
            return {"result": {"content": [{"type": "text", "text": text}], "isError": False}}
        case "tools/list":
            return {"result": {"tools": [_describe(number) for number in range(tools)]}}
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}
            return {"result": {"protocolVersion": REVISION, **about}}
    return {"error": {"code": -32601, "message": "method not found"}}


def _write(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()


def main(reply_size: int, tools: int, delay_ms: int, work_us: int) -> None:
    respond = Workload(1, reply_size=reply_size).responder()
    encoder, unread = msgspec.json.Encoder(), b""
    while chunk := os.read(0, 1 << 16):
        *lines, unread = (unread + chunk).split(b"\n")
        replies = [
            {"jsonrpc": "2.0", "id": request["id"], **_outcome(request, respond, tools)}
            for request in map(msgspec.json.decode, lines)
            if "id" in request
        ]
        if work_us:
            for reply in replies:
                time.sleep(work_us / 1e6)
                _write(encoder.encode_lines([reply]))
        elif delay_ms:
            threading.Timer(delay_ms / 1000, _write, [encoder.encode_lines(replies)]).start()
        else:
            _write(encoder.encode_lines(replies))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
