"""The requests of one host: run side by side, cancellable, and each answered exactly once.

A request that the host cancels is the one exception: the protocol forbids answering it.
"""

import asyncio
import logging
from typing import Protocol

import msgspec
from msgspec import UNSET, Raw

from netmesh.base.limits import MAX_CALLS, MAX_HELD_BYTES
from netmesh.base.tasks import start_task
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.front.host import Host
from netmesh.mcp.jsonrpc import Code, Failure, JsonRpcError, Malformed, Message, RequestId
from netmesh.mcp.lines import LongLine

log = logging.getLogger(__name__)

MAX_REQUESTS = 4 * MAX_CALLS
_BATCHING = "2025-03-26"
"""The one revision that has batches."""


class Outlet(Protocol):
    """Where the messages about one message go."""

    def send(self, line: bytes) -> None: ...

    def finish(self, answer: bytes | None, code: int = 0) -> None:
        """Called once for each message. `code` is that of an answer which is an error."""


class _Batch:
    def __init__(self, outlet: Outlet, size: int) -> None:
        self._outlet, self._left = outlet, size
        self._answers: list[bytes] = []

    def send(self, line: bytes) -> None:
        self._outlet.send(line)

    def finish(self, answer: bytes | None, code: int = 0) -> None:
        self._answers += [answer] if answer else []
        self._left -= 1
        if not self._left:
            self._outlet.finish(b"[%b]" % b",".join(self._answers) if self._answers else None)


class _Cancellation(msgspec.Struct, rename="camel"):
    request_id: RequestId


_CANCELLATION = msgspec.json.Decoder(_Cancellation)
_BATCH = msgspec.json.Decoder(list[Raw])


class Session:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._loop = asyncio.get_running_loop()
        self._open: dict[RequestId, tuple[asyncio.Future[None], Outlet]] = {}
        self._cancelled: set[asyncio.Future[None]] = set()
        self._held_bytes = 0

    @property
    def is_idle(self) -> bool:
        return not self._open

    def receive(self, line: bytes | LongLine, out: Outlet) -> None:
        try:
            message = jsonrpc.parse(line)
        except Malformed as error:
            if isinstance(out, _Batch) or not self._receive_batch(line, out):
                self._receive_junk(line, error, out)
            return
        request_id = message.id
        if message.method is None:
            if message.result or message.error:
                self.host.requests.receive(message)
                out.finish(None)
            else:
                known_id = None if request_id is UNSET else request_id
                refuse(out, known_id, Code.INVALID_REQUEST, "the message has no method")
        elif request_id is UNSET:
            if message.method == revisions.CANCELLED:
                self._cancel(message)
            out.finish(None)
        elif request_id is None:
            refuse(out, None, Code.INVALID_REQUEST, "an id must be a string or a number")
        elif request_id in self._open:
            refuse(out, request_id, Code.INVALID_REQUEST, "a request with this id is in progress")
        elif len(self._open) >= MAX_REQUESTS or self._held_bytes > MAX_HELD_BYTES:
            refuse(out, request_id, Code.INTERNAL_ERROR, "too many requests; this one did not run")
        else:
            task = start_task(
                self._run(request_id, message.method, message.params, out), self._loop
            )
            if not task.done():
                self._open[request_id] = (task, out)

    async def close(self) -> None:
        """Cancel what is still running, and tell the host so."""
        for request_id in list(self._open):
            if out := self._abandon(request_id):
                refuse(
                    out, request_id, Code.INTERNAL_ERROR, "the bridge stopped; this may have run"
                )
        if self._cancelled:
            await asyncio.wait(self._cancelled)

    def _receive_batch(self, line: bytes | LongLine, out: Outlet) -> bool:
        if self.host.revision != _BATCHING or isinstance(line, LongLine):
            return False
        try:
            members = jsonrpc.decode(line, _BATCH)
        except Malformed:
            return False
        if len(members) > MAX_REQUESTS:
            return False
        batch = _Batch(out, len(members))
        for member in members:
            self.receive(bytes(member), batch)
        return bool(members)

    def _receive_junk(self, line: bytes | LongLine, error: Malformed, out: Outlet) -> None:
        code = Code.INVALID_REQUEST if error.is_json else Code.PARSE_ERROR
        request_id, has_method = jsonrpc.outline(line)
        reason = f"the message is unusable: {error}"
        if not has_method:  # It may be the answer that a server is waiting for.
            self.host.requests.receive(Message(id=request_id, error=Failure(code, reason)))
        refuse(out, request_id, code, reason)

    async def _run(self, request_id: RequestId, method: str, params: Raw, out: Outlet) -> None:
        self._held_bytes += len(params)
        code = 0
        try:
            result = await self.host.answer(request_id, method, params or jsonrpc.EMPTY, out.send)
            line = jsonrpc.response(request_id, result)
        except JsonRpcError as error:
            line, code = jsonrpc.failure(request_id, error), error.code
        except Exception:
            log.exception("answering %r failed", method)
            bug = JsonRpcError(Code.INTERNAL_ERROR, "the bridge failed; this may have run")
            line = jsonrpc.failure(request_id, bug)
        finally:
            self._held_bytes -= len(params)
        if not self._cancelled or asyncio.current_task() not in self._cancelled:
            self._open.pop(request_id, None)
            out.finish(line, code)

    def _cancel(self, message: Message) -> None:
        try:
            if out := self._abandon(jsonrpc.decode(message.params, _CANCELLATION).request_id):
                out.finish(None)
        except Malformed as error:
            log.debug("ignored a cancellation: %s", error)

    def _abandon(self, request_id: RequestId) -> Outlet | None:
        if request_id not in self._open:
            return None
        task, out = self._open.pop(request_id)
        task.cancel()
        self._cancelled.add(task)
        task.add_done_callback(self._cancelled.discard)
        return out


def refuse(out: Outlet, request_id: RequestId | None, code: Code, reason: str) -> None:
    out.finish(jsonrpc.failure(request_id, JsonRpcError(code, reason)), code)
