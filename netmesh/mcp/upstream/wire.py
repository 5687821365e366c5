"""JSON-RPC with one server, over any transport.

Every request ends in exactly one of: its result, its error, its cancellation (which the server is
told of), or the server's end. Whatever the server writes, at most one request suffers.
"""

import asyncio
import contextlib
import itertools
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import msgspec
from msgspec import UNSET, Raw

from netmesh.base.errors import SdkError
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.jsonrpc import Code, Fields, JsonRpcError, Malformed, Message, RequestId
from netmesh.mcp.lines import LongLine
from netmesh.mcp.payloads import Note, Request

log = logging.getLogger(__name__)

MAX_PENDING = 16384
MAX_QUESTIONS = 256
AFTERMATH = 30.0
"""Seconds for which a server may still be at work on a call that was cancelled."""

OnNotification = Callable[[str, Fields], None]
_NULL = Raw(b"null")
_ID = msgspec.json.Decoder(RequestId)
_OPENING = re.compile(rb'\{\s*+(?:"id"\s*+:\s*+\d++\s*+,\s*+)?"(?:jsonrpc|result|error)"')
_MAX_OPENINGS = 8
"""Places in a broken line at which an answer is looked for. Each costs a pass over the rest."""


class _Success(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """Nearly every message. Reading it as this takes one pass over its result, and not two."""

    id: int
    result: Fields
    jsonrpc: str = ""


_SUCCESS = msgspec.json.Decoder(_Success)


class NotSent(SdkError):
    """The request never reached the server."""


class Unanswered(SdkError):
    """The server, or the connection to it, ended before it answered."""


class CallEnded(Exception):
    """The call ended while a question was being put to its host."""


class Audience(Protocol):
    """Whoever made a request, for what the server says before it answers."""

    request: Request

    @property
    def identity(self) -> bytes: ...

    @property
    def host(self) -> object:
        """Equal for the requests of one host."""

    def tell(self, note: Note) -> None: ...

    async def ask(self, questions: dict[str, Note]) -> Fields: ...


class Wire(ABC):
    def __init__(self, on_notification: OnNotification) -> None:
        self.is_open = True
        self.ending = ""
        """How the server ended, to follow the words "the server"."""
        self.revision: str | None = None
        """Set once it is agreed."""
        self.mirrored: dict[str, dict[str, Any]] = {}
        """The input schema of each tool whose arguments HTTP repeats in headers."""
        self.redact: Callable[[str], str] = str
        """Hides the operator's secrets in what the server says."""
        self._loop = asyncio.get_running_loop()
        self._on_notification = on_notification
        self._ids = itertools.count(1)
        self._pending: dict[object, asyncio.Future[Fields]] = {}
        self._audiences: dict[object, Audience] = {}
        self._questions: dict[RequestId, asyncio.Task[None]] = {}
        self._deserted: dict[bytes, float] = {}
        """Until when the server may still speak of a call that each identity gave up on."""

    @abstractmethod
    async def wait(self) -> int:
        """Return the exit status, once nothing of the server is left."""

    @abstractmethod
    async def stop(self, *, gently: bool = True) -> None: ...

    @abstractmethod
    def _send(self, request_id: int, method: str, params: dict[str, Any]) -> None:
        """Send a request, or raise `NotSent`."""

    @abstractmethod
    def _post(self, line: bytes) -> None:
        """Send a message that gets no answer."""

    def _abandon(self, request_id: int) -> None:
        self.notify(revisions.CANCELLED, {"requestId": request_id})

    async def greet(self) -> None:
        """End a legacy handshake."""
        self.notify("notifications/initialized")

    async def request(
        self,
        method: str,
        params: dict[str, Any],
        audience: Audience | None = None,
        *,
        cancellable: bool = True,
    ) -> Fields:
        """A request that opens the session is not `cancellable`: nothing may precede its answer."""
        if not self.is_open:
            raise NotSent("the server has stopped")
        if len(self._pending) >= MAX_PENDING:
            raise NotSent("the server has too many calls waiting")
        request_id = next(self._ids)
        if audience and audience.request.progress:
            meta = params.get("_meta", {}) | {revisions.PROGRESS_TOKEN: request_id}
            params = params | {"_meta": meta}
        self._send(request_id, method, params)
        answer: asyncio.Future[Fields] = self._loop.create_future()
        self._pending[request_id] = answer
        if audience:
            self._audiences[request_id] = audience
        try:
            return await answer
        finally:
            self._audiences.pop(request_id, None)
            if self._pending.pop(request_id, None) is not None and cancellable:
                self._abandon(request_id)
                if audience:
                    self._note_desertion(audience.identity)

    def _note_desertion(self, identity: bytes) -> None:
        self._deserted.pop(identity, None)
        self._deserted[identity] = self._loop.time() + AFTERMATH
        if len(self._deserted) > 2:  # For any caller, one of the last two is somebody else.
            del self._deserted[next(iter(self._deserted))]

    def send_and_forget(self, method: str, params: object) -> None:
        """A request whose answer is of no use."""
        self._post(jsonrpc.request(next(self._ids), method, params))

    def notify(self, method: str, params: object = jsonrpc.EMPTY) -> None:
        self._post(jsonrpc.notification(method, params))

    def _fail_all(self, ending: str) -> None:
        self.is_open, self.ending = False, self.ending or ending
        for request_id in list(self._pending):
            self._settle(request_id, Unanswered(f"the server {self.ending}"))
        for question in self._questions.values():
            question.cancel()

    def _receive(self, line: bytes | LongLine, parent: int | None = None) -> None:
        """`parent` is the request that the line belongs to, where the transport can tell."""
        # Failing to parse is slow enough that a flood of plain text would hold up a stop.
        if isinstance(line, bytes):
            if line.find(b"{") < 0:
                log.debug("skipped a line of the server's output: it holds no JSON object")
                return
            try:
                success = jsonrpc.decode(line, _SUCCESS)
            except Malformed:
                pass
            else:
                answer = self._pending.pop(success.id, None)
                if answer and not answer.done():
                    answer.set_result(success.result)
                return
        try:
            message = jsonrpc.parse(line)
            if message.method is None:
                self._receive_answer(message)
                return
            has_params = message.params and message.params != _NULL
            params = jsonrpc.decode(message.params, jsonrpc.FIELDS) if has_params else {}
            if message.id is UNSET or message.id is None:
                self._receive_notification(Note(message.method, params), parent)
            else:
                self._receive_question(message.id, Note(message.method, params), parent)
        except Malformed as error:
            self._receive_junk(line, error, parent)

    def _receive_notification(self, note: Note, parent: int | None) -> None:
        if note.method == revisions.PROGRESS:
            token = jsonrpc.decode(note.params.get(revisions.PROGRESS_TOKEN, b""), _ID)
            if token in self._pending and (audience := self._audiences.get(token)):
                audience.tell(note)
        elif note.method in (revisions.LOG, revisions.ELICITED):
            for audience in self._possible_askers(parent)[:1]:
                audience.tell(note)
        elif note.method == revisions.CANCELLED:
            withdrawn = jsonrpc.decode(note.params.get("requestId", b""), _ID)
            if question := self._questions.get(withdrawn):
                question.cancel()
        else:
            self._on_notification(note.method, note.params)

    def _possible_askers(self, parent: int | None) -> list[Audience]:
        """The calls that a message may be about, newest first. None, if it may be another's."""
        if parent is not None:
            return [self._audiences[parent]] if parent in self._audiences else []
        audiences = list(reversed(self._audiences.values()))
        if not audiences or any(each.host != audiences[0].host for each in audiences):
            return []
        now, own = self._loop.time(), audiences[0].identity
        is_unclear = any(who != own and now < until for who, until in self._deserted.items())
        return [] if is_unclear else audiences

    def _receive_question(self, request_id: RequestId, note: Note, parent: int | None) -> None:
        if note.method == "ping":
            self._post(jsonrpc.response(request_id, jsonrpc.EMPTY))
        elif note.method not in revisions.NEEDS:
            self._refuse(request_id, Code.METHOD_NOT_FOUND, "the bridge does not relay this")
        elif request_id in self._questions or len(self._questions) >= MAX_QUESTIONS:
            self._refuse(request_id, Code.INVALID_REQUEST, "this id or too many are in progress")
        else:
            asking = self._ask(request_id, note, self._possible_askers(parent))
            self._questions[request_id] = task = self._loop.create_task(asking)
            task.add_done_callback(lambda _: self._questions.pop(request_id))

    async def _ask(self, request_id: RequestId, note: Note, audiences: list[Audience]) -> None:
        try:
            for audience in audiences:
                with contextlib.suppress(CallEnded):
                    answers = await audience.ask({"question": note})
                    self._post(jsonrpc.response(request_id, answers["question"]))
                    return
            reason = "no call is running, or those of several hosts may be; nobody was asked"
            self._refuse(request_id, Code.INVALID_REQUEST, reason)
        except JsonRpcError as error:
            self._post(jsonrpc.failure(request_id, error))

    def _refuse(self, request_id: RequestId, code: Code, reason: str) -> None:
        self._post(jsonrpc.failure(request_id, JsonRpcError(code, reason)))

    def _receive_answer(self, message: Message) -> None:
        if failure := message.error:
            if message.id is None or message.id is UNSET:
                reason = self.redact(failure.message)
                log.warning("the server could not read a request: %.200s", reason)
            self._settle(message.id, jsonrpc.relayed(failure))
        elif message.result:
            try:
                self._settle(message.id, jsonrpc.decode(message.result, jsonrpc.FIELDS))
            except Malformed as error:
                self._settle(message.id, error)
        elif message.jsonrpc:
            self._settle(message.id, Malformed("it has neither a result nor an error"))

    def _receive_junk(self, line: bytes | LongLine, error: Malformed, parent: int | None) -> None:
        if isinstance(line, bytes) and (found := _glued_answer(line)):
            start, answer = found
            self._receive(line[:start], parent)
            self._receive_answer(answer)
            return
        log.debug("skipped a line of the server's output: %s", error)
        request_id, has_method = jsonrpc.outline(line)
        if not has_method:
            self._settle(request_id, error)
        elif request_id is not None:
            self._post(jsonrpc.failure(request_id, JsonRpcError(Code.PARSE_ERROR, str(error))))

    def _settle(self, request_id: object, outcome: Fields | Exception) -> None:
        answer = self._pending.pop(request_id, None)
        if answer is None or answer.done():
            return
        if isinstance(outcome, dict):
            answer.set_result(outcome)
        else:
            answer.set_exception(outcome)


def _glued_answer(line: bytes) -> tuple[int, Message] | None:
    """Whatever is written without a newline, even half a message, ends up before the next one."""
    for opening in itertools.islice(_OPENING.finditer(line, 1), _MAX_OPENINGS):
        with contextlib.suppress(Malformed):
            message = jsonrpc.parse(line[opening.start() :])
            if message.jsonrpc and message.method is None:
                return opening.start(), message
    return None
