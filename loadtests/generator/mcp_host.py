"""An MCP host with a `net-mesh mcp serve` of its own, as an agent's application would have."""

import asyncio
import itertools
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

import msgspec

from netmesh import NetMeshError
from netmesh.mcp import jsonrpc, meta_tools
from netmesh.mcp.channel import LineChannel
from netmesh.mcp.lines import LongLine

_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "netmesh-loadtest", "version": "1"},
}
_ERROR_LENGTH = 300
_EXIT_GRACE = 3.0


class _Block(msgspec.Struct, gc=False):
    text: str = ""


class _Result(msgspec.Struct, rename="camel", gc=False):
    content: list[_Block] = []
    structured_content: msgspec.Raw = msgspec.Raw()
    is_error: bool = False


_RESULT = msgspec.json.Decoder(_Result)


class Host:
    def __init__(self, read_fd: int, write_fd: int, cap_id: str) -> None:
        self.cap_id = cap_id
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count()
        self._waiting: dict[object, asyncio.Future[jsonrpc.Message]] = {}
        self._broken: str | None = None
        self.channel = LineChannel(read_fd, write_fd, self._receive, self._end)

    async def start(self) -> None:
        """Shake hands and find the capability, so that no timed call waits for discovery."""
        await self._ask("initialize", _GREETING)
        self.channel.send(jsonrpc.notification("notifications/initialized"))
        lookup = {"name": meta_tools.DESCRIBE, "arguments": {"cap_id": self.cap_id}}
        _reply(await self._ask("tools/call", lookup))

    async def invoke(self, arguments: bytes) -> bytes:
        """Call with a JSON object. Return the result's text, or else its structured content."""
        call = {"cap_id": self.cap_id, "arguments": msgspec.Raw(arguments)}
        return _reply(await self._ask("tools/call", {"name": meta_tools.INVOKE, "arguments": call}))

    async def _ask(self, method: str, params: object) -> msgspec.Raw:
        if self._broken:
            raise NetMeshError(self._broken)
        number = next(self._ids)
        answered = self._waiting[number] = self._loop.create_future()
        self.channel.send(jsonrpc.request(number, method, params))
        try:
            answer = await answered
        except asyncio.CancelledError:
            cancellation = {"requestId": number}
            self.channel.send(jsonrpc.notification("notifications/cancelled", cancellation))
            raise
        finally:
            del self._waiting[number]
        if answer.error:
            raise NetMeshError(answer.error.message[:_ERROR_LENGTH])
        return answer.result

    def _receive(self, line: bytes | LongLine) -> None:
        try:
            message = jsonrpc.parse(line)
        except jsonrpc.Malformed as error:
            self._break(f"`net-mesh mcp serve` sent a bad message: {error}")
            return
        if message.method is None and (asker := self._waiting.get(message.id)) and not asker.done():
            asker.set_result(message)

    def _end(self) -> None:
        self._break("`net-mesh mcp serve` has exited; the generator's stderr has its message")

    def _break(self, reason: str) -> None:
        self._broken = reason
        for asker in self._waiting.values():
            if not asker.done():
                asker.set_exception(NetMeshError(reason))


def _reply(raw: msgspec.Raw) -> bytes:
    result = jsonrpc.decode(raw, _RESULT)
    text = "".join([block.text for block in result.content])
    if result.is_error:
        raise NetMeshError(text[:_ERROR_LENGTH] or "the tool reported an error")
    return text.encode() or bytes(result.structured_content)


@asynccontextmanager
async def hosting(flags: Sequence[str], cap_id: str) -> AsyncIterator[Host]:
    command = [sys.executable, "-m", "netmesh", "mcp", "serve", f"--allow-capability={cap_id}"]
    with ExitStack() as exits:
        with ExitStack() as theirs:
            (stdin, write_fd), (read_fd, stdout) = os.pipe(), os.pipe()
            for owner, ends in ((theirs, (stdin, stdout)), (exits, (read_fd, write_fd))):
                for end in ends:
                    owner.callback(os.close, end)
            # Not asyncio's subprocess: gevent reaps this process's children. In a session of its
            # own, the server outlasts a Ctrl-C for long enough to answer the last calls.
            server = subprocess.Popen(
                [*command, *flags], stdin=stdin, stdout=stdout, start_new_session=True
            )
        exits.callback(_stop, server)
        host = Host(read_fd, write_fd, cap_id)
        exits.callback(host.channel.close)
        await host.start()
        yield host


def _stop(server: "subprocess.Popen[bytes]") -> None:
    server.terminate()
    try:
        server.wait(_EXIT_GRACE)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
