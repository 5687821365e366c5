"""The handlers behind a bridged server's capabilities: a mesh call in, an MCP request out."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec import Raw

from netmesh.base.background import background
from netmesh.base.errors import SdkError
from netmesh.mcp import jsonrpc, payloads
from netmesh.mcp.jsonrpc import Failure, Fields, JsonRpcError, Malformed
from netmesh.mcp.payloads import Outcome, Request
from netmesh.mcp.provider.callback import Line
from netmesh.mcp.provider.isolation import Booths
from netmesh.mcp.provider.service import Service
from netmesh.mcp.upstream.session import Upstream
from netmesh.mcp.upstream.supervisor import Supervisor
from netmesh.mcp.upstream.wire import NotSent
from netmesh.rpc.context import CALLER
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.stream import Stream
from netmesh.rpc.switchboard import Switchboard
from netmesh.wire.status import Status

_Work = Callable[[Upstream, Line], Awaitable[Fields]]
_COMPLETE = "completion/complete"
_NO_COMPLETION = {"completion": Raw(b'{"values":[]}')}
_encode = msgspec.json.Encoder().encode


class _Params(msgspec.Struct):
    """Requests are rebuilt from these, so that a right to one thing cannot name another."""

    arguments: Raw = jsonrpc.EMPTY
    uri: str | None = None
    argument: Raw = jsonrpc.EMPTY
    context: Raw = Raw()


_PARAMS = msgspec.json.Decoder(_Params)


class Relay:
    def __init__(
        self, board: Switchboard, service: Service, shared: Supervisor, booths: Booths
    ) -> None:
        self._board, self._shared, self._booths = board, shared, booths
        self._isolates = service.isolate
        self._redact = service.command.redact

    def tool(self, name: str, data: bytes) -> Awaitable[bytes]:
        """Not a coroutine, because each one that a call passes through costs it time twice."""
        request = _read(data)
        params = {"name": name, "arguments": request.arguments}
        return self._run(request, lambda to, line: to.call("tools/call", params, line), True)

    async def prompt(self, name: str, data: bytes) -> bytes:
        request, given = _read_with_params(data)
        if request.method == _COMPLETE:
            return await self._complete(request, {"type": "ref/prompt", "name": name}, given)
        return await self._ask(request, "prompts/get", {"name": name, "arguments": given.arguments})

    async def resources(self, data: bytes) -> bytes:
        """Without a URI, the reply has both lists."""
        request, given = _read_with_params(data)
        if given.uri is None:
            return await self._outcome(request, _list_resources)
        if request.method == _COMPLETE:
            return await self._complete(request, {"type": "ref/resource", "uri": given.uri}, given)
        return await self._ask(request, "resources/read", {"uri": given.uri})

    async def watch(self, stream: Stream) -> None:
        uri = (await anext(stream, b"")).decode(errors="replace")
        updated = asyncio.Event()

        async def report() -> None:
            while True:
                updated.clear()
                await stream.send(b"")
                await updated.wait()

        async def follow(upstream: Upstream, _: Line) -> Fields:
            if not upstream.offers("resources", "subscribe"):
                raise Refused(Status.BAD_REQUEST, "its server does not announce updates")
            async with upstream.watching(uri, updated.set), background(report()):
                await upstream.wire.wait()
            return {}

        try:
            await self._run(Request(), follow)
        except JsonRpcError as error:
            raise Refused(Status.BAD_REQUEST, self._redact(error.message)) from None

    async def _complete(self, request: Request, ref: dict[str, str], given: _Params) -> bytes:
        params: dict[str, Any] = {"ref": ref, "argument": given.argument}
        if given.context:
            params["context"] = given.context

        async def complete(upstream: Upstream, line: Line) -> Fields:
            try:
                return await upstream.call(_COMPLETE, params, line)
            except JsonRpcError as error:
                if error.code == jsonrpc.Code.METHOD_NOT_FOUND:
                    return _NO_COMPLETION
                raise

        return await self._outcome(request, complete)

    async def _ask(self, request: Request, method: str, params: dict[str, Any]) -> bytes:
        return await self._outcome(request, lambda to, line: to.call(method, params, line))

    async def _outcome(self, request: Request, work: _Work) -> bytes:
        try:
            return await self._run(request, work)
        except JsonRpcError as error:
            data = None if self._redact(text := str(error.data)) != text else error.data
            return _encode(Outcome(error=Failure(error.code, self._redact(error.message), data)))

    async def _run(self, request: Request, work: _Work, is_tool: bool = False) -> bytes:
        """A server's error is an RPC error for a tool, and otherwise raised as it is."""
        encode = payloads.encode_reply if is_tool else _encode_outcome
        caller = CALLER.get()
        line = Line(self._board, caller, request)
        try:
            if self._isolates or request.headers:
                async with self._booths.of(caller.entity_id, request.headers or {}) as own:
                    return encode(await work(await own.ready(), line))
            # A request that a server which has just ended never saw goes to its successor.
            if upstream := self._shared.upstream:
                try:
                    return encode(await work(upstream, line))
                except NotSent:
                    if upstream.wire.is_open:
                        raise
            return encode(await work(await self._shared.ready(), line))
        except JsonRpcError as error:
            if not is_tool:
                raise
            reason = f"the server answered with error {error.code}: {self._redact(error.message)}"
            raise RpcError(Status.HANDLER_ERROR, reason) from None
        except NotSent as error:
            raise Refused(Status.BACKPRESSURE, self._redact(str(error))) from None
        except SdkError as error:
            raise RpcError(Status.HANDLER_ERROR, self._redact(str(error))) from None
        except Malformed as error:
            reason = f"the server's answer is unusable: {error}"
            raise RpcError(Status.HANDLER_ERROR, reason) from None
        finally:
            if line.is_used:
                with contextlib.closing(line):
                    if (task := asyncio.current_task()) and not task.cancelling():
                        await line.flush()


def _encode_outcome(result: Fields) -> bytes:
    return _encode(Outcome(result))


async def _list_resources(upstream: Upstream, _: Line) -> Fields:
    kinds = ("resources", "resourceTemplates")
    return {kind: Raw(_encode(await upstream.list_all(kind))) for kind in kinds}


def _read(data: bytes) -> Request:
    try:
        return payloads.decode_request(data)
    except Malformed as error:
        raise _unusable(error) from None


def _read_with_params(data: bytes) -> tuple[Request, _Params]:
    request = _read(data)
    try:
        return request, jsonrpc.decode(request.arguments, _PARAMS)
    except Malformed as error:
        raise _unusable(error) from None


def _unusable(error: Malformed) -> Refused:
    return Refused(Status.BAD_REQUEST, f"the request is unusable: {error}")
