"""JSON-RPC with one child process.

Every request ends in exactly one of: its result, its error, its cancellation (which the child is
told of), or the child's exit. Whatever the child writes, at most one request suffers.
"""

import asyncio
import contextlib
import itertools
import logging
import os
from collections.abc import Callable
from typing import Self

from msgspec import UNSET, Raw

from netmesh.base.errors import SdkError
from netmesh.base.limits import MIB
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.channel import LineChannel
from netmesh.mcp.jsonrpc import Code, JsonRpcError, Malformed, Message
from netmesh.mcp.lines import LongLine
from netmesh.mcp.process import STOP_GRACE, Command, describe_exit, spawn, stop_group
from netmesh.mcp.server_log import ServerLog

log = logging.getLogger(__name__)

MAX_PENDING = 16384
MAX_BACKLOG = 128 * MIB
"""Bytes that the child has yet to read, above which it is sent nothing more."""


class NotSent(SdkError):
    """The request never reached the child."""


class ChildExited(SdkError):
    """The child ended before it answered."""


class Child:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        stdin: int,
        stdout: int,
        server_log: ServerLog,
        on_notification: Callable[[str, Raw], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._process = process
        self._server_log = server_log
        self._on_notification = on_notification
        self._ids = itertools.count(1)
        self._pending: dict[object, asyncio.Future[Raw]] = {}
        self._stopping: asyncio.Future[float] = self._loop.create_future()
        self._channel = LineChannel(stdout, stdin, self._receive, self._begin_stop)
        self._life = asyncio.create_task(self._live(stdin, stdout))

    @classmethod
    async def start(cls, command: Command, on_notification: Callable[[str, Raw], None]) -> Self:
        its_stdin, stdin = os.pipe()
        stdout, its_stdout = os.pipe()
        server_log = ServerLog()
        try:
            process = await spawn(command, its_stdin, its_stdout, server_log.stderr)
        except BaseException:
            server_log.close()
            os.close(stdin)
            os.close(stdout)
            raise
        finally:
            os.close(its_stdin)
            os.close(its_stdout)
        return cls(process, stdin, stdout, server_log, on_notification)

    async def request(self, method: str, params: object, *, cancellable: bool = True) -> Raw:
        """A request that opens the session is not `cancellable`: nothing may precede its answer."""
        if self._stopping.done():
            raise NotSent("the server has stopped")
        if len(self._pending) >= MAX_PENDING or self._channel.backlog > MAX_BACKLOG:
            raise NotSent("the server has too many calls waiting")
        request_id = next(self._ids)
        answer: asyncio.Future[Raw] = self._loop.create_future()
        self._pending[request_id] = answer
        self._channel.send(jsonrpc.request(request_id, method, params))
        try:
            return await answer
        finally:
            if self._pending.pop(request_id, None) is not None and cancellable:
                self.notify(revisions.CANCELLED, {"requestId": request_id})

    def notify(self, method: str, params: object = jsonrpc.EMPTY) -> None:
        self._channel.send(jsonrpc.notification(method, params))

    async def wait(self) -> int:
        """Return the exit status, once the child's descendants are gone too."""
        return await asyncio.shield(self._life)

    async def stop(self, patience: float = STOP_GRACE) -> None:
        self._begin_stop(patience)
        await self.wait()

    def _begin_stop(self, patience: float = STOP_GRACE) -> None:
        if not self._stopping.done():
            self._stopping.set_result(patience)

    async def _live(self, stdin: int, stdout: int) -> int:
        watcher = asyncio.create_task(self._fail_pending_on_exit())
        patience = 0.0
        try:
            patience = await asyncio.shield(self._stopping)
        finally:
            self._channel.close_output()
            os.close(stdin)
            try:
                await stop_group(self._process, patience)
                status = await watcher
            finally:
                watcher.cancel()
                self._channel.close()
                os.close(stdout)
                self._server_log.close()
        return status

    async def _fail_pending_on_exit(self) -> int:
        # A descendant may hold the pipe open, so the end of the output is not the signal.
        status = await self._process.wait()
        self._channel.read_remainder()
        for request_id in list(self._pending):
            self._settle(request_id, ChildExited(f"the server {describe_exit(status)}"))
        return status

    def _receive(self, line: bytes | LongLine) -> None:
        # Failing to parse is slow enough that a flood of plain text would hold up a stop.
        if isinstance(line, bytes) and b"{" not in line:
            log.debug("skipped a line of the server's output: it holds no JSON object")
            return
        try:
            message = jsonrpc.parse(line)
        except Malformed as error:
            self._receive_junk(line, error)
            return
        if message.method is None:
            self._receive_answer(message)
        elif message.id is UNSET or message.id is None:
            self._on_notification(message.method, message.params)
        elif message.method == "ping":
            self._answer(jsonrpc.response(message.id, jsonrpc.EMPTY))
        else:
            refusal = JsonRpcError(Code.METHOD_NOT_FOUND, "the bridge does not relay this request")
            self._answer(jsonrpc.failure(message.id, refusal))

    def _receive_answer(self, message: Message) -> None:
        if failure := message.error:
            if message.id is None or message.id is UNSET:
                log.warning("the server could not read a request: %.200s", failure.message)
            self._settle(message.id, JsonRpcError(failure.code, failure.message, failure.data))
        elif message.result:
            self._settle(message.id, message.result)
        elif message.jsonrpc:
            self._settle(message.id, Malformed("it has neither a result nor an error"))

    def _receive_junk(self, line: bytes | LongLine, error: Malformed) -> None:
        # Text printed without a newline ends up in front of the next answer.
        if isinstance(line, bytes) and (start := line.find(b'{"')) > 0:
            with contextlib.suppress(Malformed):
                message = jsonrpc.parse(line[start:])
                if message.jsonrpc and message.method is None:
                    self._receive_answer(message)
                    return
        log.debug("skipped a line of the server's output: %s", error)
        request_id, has_method = jsonrpc.outline(line)
        if not has_method:
            self._settle(request_id, error)
        elif request_id is not None:
            self._answer(jsonrpc.failure(request_id, JsonRpcError(Code.PARSE_ERROR, str(error))))

    def _answer(self, line: bytes) -> None:
        if self._channel.backlog <= MAX_BACKLOG:
            self._channel.send(line)

    def _settle(self, request_id: object, outcome: Raw | Exception) -> None:
        answer = self._pending.pop(request_id, None)
        if answer is None or answer.done():
            return
        if isinstance(outcome, Raw):
            answer.set_result(outcome)
        else:
            answer.set_exception(outcome)
