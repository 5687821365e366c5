"""The wire to a server that is a child process."""

import asyncio
import os
from typing import Any, Self

from netmesh.base.limits import MIB
from netmesh.mcp import jsonrpc
from netmesh.mcp.channel import LineChannel
from netmesh.mcp.upstream.process import (
    STOP_GRACE,
    Command,
    Family,
    describe_exit,
    spawn,
    stop_family,
)
from netmesh.mcp.upstream.server_log import ServerLog
from netmesh.mcp.upstream.wire import NotSent, OnNotification, Wire

MAX_BACKLOG = 128 * MIB
"""Bytes that the child has yet to read, above which it is sent nothing more."""


class Child(Wire):
    def __init__(
        self,
        family: Family,
        stdin: int,
        stdout: int,
        server_log: ServerLog,
        on_notification: OnNotification,
    ) -> None:
        super().__init__(on_notification)
        self._family = family
        self._server_log = server_log
        self._stopping: asyncio.Future[float] = self._loop.create_future()
        self._channel = LineChannel(stdout, stdin, self._receive, self._begin_stop)
        self._life = asyncio.create_task(self._live(stdin, stdout))

    @classmethod
    async def start(cls, command: Command, name: str, on_notification: OnNotification) -> Self:
        its_stdin, stdin = os.pipe()
        stdout, its_stdout = os.pipe()
        server_log = ServerLog(name, command)
        try:
            family = await spawn(command, its_stdin, its_stdout, server_log.stderr)
        except BaseException:
            server_log.close()
            os.close(stdin)
            os.close(stdout)
            raise
        finally:
            os.close(its_stdin)
            os.close(its_stdout)
        return cls(family, stdin, stdout, server_log, on_notification)

    async def wait(self) -> int:
        return await asyncio.shield(self._life)

    async def stop(self, *, gently: bool = True) -> None:
        self._begin_stop(STOP_GRACE if gently else 0)
        await self.wait()

    def _send(self, request_id: int, method: str, params: dict[str, Any]) -> None:
        if self._channel.backlog > MAX_BACKLOG:
            raise NotSent("the server has too many calls waiting")
        self._channel.send(jsonrpc.request(request_id, method, params))

    def _post(self, line: bytes) -> None:
        if self._channel.backlog <= MAX_BACKLOG:
            self._channel.send(line)

    def _begin_stop(self, patience: float = STOP_GRACE) -> None:
        self.is_open = False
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
                await stop_family(self._family, patience)
                status = await watcher
            finally:
                watcher.cancel()
                self._channel.close()
                os.close(stdout)
                self._server_log.close()
        return status

    async def _fail_pending_on_exit(self) -> int:
        # A descendant may hold the pipe open, so the end of the output is not the signal.
        status = await self._family.process.wait()
        self._channel.read_remainder()
        self._fail_all(describe_exit(status))
        return status
