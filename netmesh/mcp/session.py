"""The requests of one host: run side by side, cancellable, and each answered exactly once.

A request that the host cancels is the one exception: the protocol forbids answering it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import msgspec
from msgspec import UNSET, Raw

from netmesh.base.limits import MAX_CALLS, MAX_HELD_BYTES
from netmesh.base.tasks import start_task
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.jsonrpc import Code, JsonRpcError, Malformed, Message, RequestId
from netmesh.mcp.lines import LongLine

log = logging.getLogger(__name__)

MAX_REQUESTS = 4 * MAX_CALLS

Answerer = Callable[[RequestId, str, Raw], Awaitable[object]]
"""Takes the id, method and parameters. Returns the result, or raises `JsonRpcError`."""


class _Cancellation(msgspec.Struct, rename="camel"):
    request_id: RequestId


_CANCELLATION = msgspec.json.Decoder(_Cancellation)


class Session:
    def __init__(self, answer: Answerer, send: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._answer = answer
        self._send = send
        self._open: dict[RequestId, asyncio.Future[None]] = {}
        self._cancelled: set[asyncio.Future[None]] = set()
        self._held_bytes = 0

    @property
    def is_idle(self) -> bool:
        return not self._open

    def receive(self, line: bytes | LongLine) -> None:
        try:
            message = jsonrpc.parse(line)
        except Malformed as error:
            code = Code.INVALID_REQUEST if error.is_json else Code.PARSE_ERROR
            self._refuse(jsonrpc.outline(line).id, code, f"the message is unusable: {error}")
            return
        request_id = message.id
        if message.method is None:
            if not message.result and not message.error:
                known_id = None if request_id is UNSET else request_id
                self._refuse(known_id, Code.INVALID_REQUEST, "the message has no method")
        elif request_id is UNSET:
            if message.method == revisions.CANCELLED:
                self._cancel(message)
        elif request_id is None:
            self._refuse(None, Code.INVALID_REQUEST, "an id must be a string or a number")
        elif request_id in self._open:
            self._refuse(request_id, Code.INVALID_REQUEST, "a request with this id is in progress")
        elif len(self._open) >= MAX_REQUESTS or self._held_bytes > MAX_HELD_BYTES:
            self._refuse(request_id, Code.INTERNAL_ERROR, "too many requests; this one did not run")
        else:
            task = start_task(self._run(request_id, message.method, message.params), self._loop)
            if not task.done():
                self._open[request_id] = task

    async def close(self) -> None:
        """Cancel what is still running, and tell the host so."""
        for request_id in list(self._open):
            self._abandon(request_id)
            self._refuse(request_id, Code.INTERNAL_ERROR, "the bridge stopped; this may have run")
        if self._cancelled:
            await asyncio.wait(self._cancelled)

    async def _run(self, request_id: RequestId, method: str, params: Raw) -> None:
        self._held_bytes += len(params)
        try:
            result = await self._answer(request_id, method, params or jsonrpc.EMPTY)
            line = jsonrpc.response(request_id, result)
        except JsonRpcError as error:
            line = jsonrpc.failure(request_id, error)
        except Exception:
            log.exception("answering %r failed", method)
            bug = JsonRpcError(Code.INTERNAL_ERROR, "the bridge failed; this may have run")
            line = jsonrpc.failure(request_id, bug)
        finally:
            self._held_bytes -= len(params)
        if not self._cancelled or asyncio.current_task() not in self._cancelled:
            self._open.pop(request_id, None)
            self._send(line)

    def _cancel(self, message: Message) -> None:
        try:
            self._abandon(jsonrpc.decode(message.params, _CANCELLATION).request_id)
        except Malformed as error:
            log.debug("ignored a cancellation: %s", error)

    def _abandon(self, request_id: RequestId) -> None:
        if task := self._open.pop(request_id, None):
            task.cancel()
            self._cancelled.add(task)
            task.add_done_callback(self._cancelled.discard)

    def _refuse(self, request_id: RequestId | None, code: Code, reason: str) -> None:
        self._send(jsonrpc.failure(request_id, JsonRpcError(code, reason)))
