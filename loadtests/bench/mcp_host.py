"""A raw stdio MCP host. The calls that one read sets off leave in one write."""

import asyncio
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from loadtests.bench.mcp_server import REVISION, tool_name
from loadtests.bench.meter import Done
from loadtests.bench.processes import Child, ChildError, Command, started

TOOL = tool_name(0)


class Host:
    """Calls the tool by its name, or through `net_invoke_capability` if given its `cap_id`."""

    def __init__(self, server: Child, cap_id: str | None) -> None:
        self.pid = server.pid
        self._server = server
        self._cap_id = cap_id
        self._ids = itertools.count(1)
        self._waiting: dict[int, Done] = {}
        self._unread = bytearray()
        self._unsent: list[dict[str, Any]] = []
        self._reading = False
        self._encoder = msgspec.json.Encoder()

    def submit(self, request: bytes, done: Done) -> None:
        params = {"name": TOOL, "arguments": {"text": request.decode()}}
        if self._cap_id:
            arguments = {"cap_id": self._cap_id, "arguments": params["arguments"]}
            params = {"name": "net_invoke_capability", "arguments": arguments}
        self._waiting[number := next(self._ids)] = done
        self._unsent.append(
            {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        )
        if not self._reading:
            self._flush()

    def read(self) -> None:
        if not (chunk := os.read(self._server.output, 1 << 16)):
            asyncio.get_running_loop().remove_reader(self._server.output)
            for done in self._waiting.values():
                done(ChildError("the MCP server ended"))
            return
        self._unread += chunk
        if b"\n" not in chunk:
            return
        *lines, self._unread = self._unread.split(b"\n")
        self._reading = True
        for message in map(msgspec.json.decode, lines):
            if "method" not in message:
                self._waiting.pop(message["id"])(_text_of(message))
        self._reading = False
        self._flush()

    def _flush(self) -> None:
        # The calls in flight fit in the pipe, so this never blocks.
        if self._unsent:
            os.write(self._server.input, self._encoder.encode_lines(self._unsent))
            self._unsent.clear()


def _text_of(message: dict[str, Any]) -> bytes | Exception:
    result = message.get("result")
    if result is None or result.get("isError"):
        return ChildError(message)
    return result["content"][0]["text"].encode()


@contextmanager
def hosting(command: Command, cap_id: str | None = None) -> Iterator[Host]:
    """Start a server and initialise it. Needs a running event loop."""
    with started(command) as server:
        about = {"capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}
        params = {"protocolVersion": REVISION, **about}
        server.send({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
        if "result" not in (answer := server.receive()):
            raise ChildError(f"initialize was refused: {answer}")
        server.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        host, loop = Host(server, cap_id), asyncio.get_running_loop()
        loop.add_reader(server.output, host.read)
        try:
            yield host
        finally:
            loop.remove_reader(server.output)
