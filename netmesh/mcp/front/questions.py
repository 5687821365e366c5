"""Putting a remote server's questions to a host, in the way of the host's era.

A legacy host is sent requests. A modern host is answered `input_required`, while the call stays
open on the mesh; its retry then resumes that call, so the tool never runs twice.
"""

import asyncio
import itertools
import secrets
from collections.abc import Coroutine, Mapping
from typing import Any

from msgspec import Raw

from netmesh.base.tasks import start_task, stop_tasks
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.front.exchange import Exchange
from netmesh.mcp.jsonrpc import Code, Fields, JsonRpcError, Message
from netmesh.mcp.payloads import Note

MAX_PARKED = 1024
PARKING_TIME = 600.0
"""Seconds that a call waits for a modern host to come back with its answers."""

Result = Mapping[str, object]


class Requests:
    """To a legacy host."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._open: dict[object, asyncio.Future[Raw]] = {}

    async def ask(self, exchange: Exchange, questions: dict[str, Note]) -> Fields:
        return {key: await self._request(exchange, note) for key, note in questions.items()}

    def receive(self, message: Message) -> None:
        if (answer := self._open.pop(message.id, None)) and not answer.done():
            if message.error:
                answer.set_exception(jsonrpc.relayed(message.error))
            else:
                answer.set_result(message.result)

    async def _request(self, exchange: Exchange, note: Note) -> Raw:
        request_id = f"net-{next(self._ids)}"
        answer = self._open[request_id] = asyncio.Future[Raw]()
        exchange.send(jsonrpc.request(request_id, note.method, note.params))
        try:
            return await answer
        finally:
            if self._open.pop(request_id, None):
                exchange.send(jsonrpc.notification(revisions.CANCELLED, {"requestId": request_id}))


class _Call:
    task: asyncio.Task[Result]
    expiry: asyncio.TimerHandle

    def __init__(self, exchange: Exchange, subject: object) -> None:
        self.exchange, self.subject = exchange, subject
        self.waiting: dict[str, tuple[Note, asyncio.Future[Raw]]] = {}
        self.stirred = asyncio.Event()

    async def ask(self, _: Exchange, questions: dict[str, Note]) -> Fields:
        shown, create = {}, asyncio.get_running_loop().create_future
        for key, note in questions.items():
            name = f"{key}-{secrets.token_hex(4)}" if key in self.waiting else key
            self.waiting[name] = (note, create())
            shown[key] = name
        self.stirred.set()
        try:
            return {key: await self.waiting[name][1] for key, name in shown.items()}
        finally:
            for name in shown.values():
                del self.waiting[name]

    def unanswered(self) -> dict[str, object]:
        return {
            key: {"method": note.method, "params": note.params}
            for key, (note, answer) in self.waiting.items()
            if not answer.done()
        }


class Parking:
    """For modern hosts. A handle is unguessable, single-use, and tied to its call's subject."""

    def __init__(self) -> None:
        self._parked: dict[str, _Call] = {}

    async def begin(
        self, exchange: Exchange, subject: object, work: Coroutine[Any, Any, Result]
    ) -> Result:
        call = _Call(exchange, subject)
        exchange.asker = call.ask
        call.task = start_task(work, asyncio.get_running_loop())
        call.task.add_done_callback(lambda _: call.stirred.set())
        return await self._attend(call)

    async def resume(
        self, exchange: Exchange, subject: object, handle: str, answers: Fields
    ) -> Result:
        call = self._parked.get(handle)
        if call is None or call.subject != subject:
            reason = "this requestState is used, expired or another call's; nothing ran again"
            raise JsonRpcError(Code.INVALID_PARAMS, reason)
        del self._parked[handle]
        call.expiry.cancel()
        call.exchange.send, call.exchange.meta = exchange.send, exchange.meta
        for key, (_, answer) in call.waiting.items():
            if key in answers and not answer.done():
                answer.set_result(answers[key])
        return await self._attend(call)

    async def close(self) -> None:
        await stop_tasks([self._expire(handle) for handle in list(self._parked)])

    async def _attend(self, call: _Call) -> Result:
        try:
            while not call.task.done() and not call.unanswered():
                call.stirred.clear()
                await call.stirred.wait()
        except asyncio.CancelledError:
            await stop_tasks([call.task])
            raise
        if call.task.done():
            return call.task.result()
        if len(self._parked) >= MAX_PARKED:
            self._expire(next(iter(self._parked)))
        self._parked[handle := secrets.token_urlsafe(24)] = call
        call.exchange.send = lambda _: None
        call.expiry = asyncio.get_running_loop().call_later(PARKING_TIME, self._expire, handle)
        asked = {"inputRequests": call.unanswered(), "requestState": handle}
        return {"resultType": "input_required", **asked}

    def _expire(self, handle: str) -> asyncio.Task[Result]:
        call = self._parked.pop(handle)
        call.expiry.cancel()
        if not call.task.cancel():
            call.task.exception()  # Nobody will come for its outcome.
        return call.task
