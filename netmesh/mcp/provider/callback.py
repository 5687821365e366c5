"""Calling a consumer back during its call, on the connection that the call came by."""

import asyncio
import contextlib
import math

import msgspec

from netmesh.base.limits import MIB
from netmesh.mcp import jsonrpc, payloads, revisions
from netmesh.mcp.jsonrpc import Code, Fields, JsonRpcError, Malformed
from netmesh.mcp.payloads import Callback, Note, Request
from netmesh.mcp.upstream.wire import CallEnded
from netmesh.rpc.access import Caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.switchboard import Switchboard
from netmesh.wire.status import Status

MAX_UNSENT = 4 * MIB
"""Bytes of progress and log messages that may wait for a slow consumer. Further ones are lost."""
_NOTE_COST = 100


class Line:
    """The audience of one call. It does nothing until the server has something to say."""

    __slots__ = (
        *("_asking", "_caller", "_has_ended", "_link", "_sender", "_switchboard", "_unsent"),
        *("_unsent_size", "is_used", "request"),
    )

    _sender: asyncio.Task[None] | None

    def __init__(self, switchboard: Switchboard, caller: Caller, request: Request) -> None:
        self._switchboard, self._caller, self.request = switchboard, caller, request
        self.is_used = False

    @property
    def identity(self) -> bytes:
        return self._caller.entity_id

    @property
    def host(self) -> object:
        return self._caller, self.request.host

    def tell(self, note: Note) -> None:
        request = self.request
        if note.method == revisions.LOG:
            level = bytes(note.params.get("level", b"")).decode().strip('"')
            if not revisions.is_loud_enough(level, request.level):
                return
        self._use()
        if request.ticket and self._unsent_size < MAX_UNSENT:
            self._unsent.append(Note(note.method, payloads.without_era(note.params)))
            self._unsent_size += _NOTE_COST + sum(map(len, note.params.values()))
            self._sender = self._sender or asyncio.create_task(self._send_all())

    async def ask(self, questions: dict[str, Note]) -> Fields:
        if not self.request.ticket:
            raise JsonRpcError(
                Code.INVALID_REQUEST, "it needs more input, and this caller has none"
            )
        self._use()
        await self.flush()
        if self._has_ended:
            raise CallEnded
        asking = asyncio.create_task(self._call(Callback(self.request.ticket, questions=questions)))
        self._asking.add(asking)
        try:
            outcome = jsonrpc.decode(await asking, payloads.OUTCOME)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise CallEnded from None
        except (RpcError, Malformed) as error:
            raise JsonRpcError(Code.INTERNAL_ERROR, f"the host was not reached: {error}") from None
        finally:
            self._asking.discard(asking)
        if outcome.error:
            raise jsonrpc.relayed(outcome.error)
        if outcome.result is None or outcome.result.keys() != questions.keys():
            raise JsonRpcError(Code.INTERNAL_ERROR, "the host did not answer what was asked")
        return outcome.result

    async def flush(self) -> None:
        """Wait until the consumer has all that was told, so that nothing overtakes it."""
        if self._sender:
            await asyncio.wait([self._sender])

    def close(self) -> None:
        self._has_ended = True
        for task in filter(None, (self._sender, *self._asking)):
            task.cancel()

    def _use(self) -> None:
        if not self.is_used:
            self.is_used, self._has_ended = True, False
            self._unsent: list[Note] = []
            self._unsent_size = 0
            self._sender = None
            self._asking: set[asyncio.Task[bytes]] = set()
            links = self._switchboard.links.values()
            self._link = next((link for link in links if link.caller is self._caller), None)

    async def _send_all(self) -> None:
        while self._unsent:
            events, self._unsent, self._unsent_size = self._unsent, [], 0
            with contextlib.suppress(RpcError):
                await self._call(Callback(self.request.ticket, events))
        self._sender = None

    async def _call(self, callback: Callback) -> bytes:
        if self._link is None or self._link.connection.is_closed:
            raise RpcError(Status.UNREACHABLE, "the connection has ended")
        calls = self._link.calls
        call, reply = calls.call(payloads.CALLBACK_SERVICE, msgspec.json.encode(callback), math.inf)
        try:
            return await reply
        finally:
            calls.cancel(call)
