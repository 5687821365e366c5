"""The wire to a Streamable HTTP server: a POST for each message, on connections that are reused.

No redirect is followed and no proxy is used, so the headers go to the configured host alone.
"""

import asyncio
import logging
import ssl
from collections.abc import Coroutine
from typing import Any
from urllib.parse import urlsplit

import h11

from netmesh.base.tasks import stop_tasks
from netmesh.mcp import http, jsonrpc, revisions
from netmesh.mcp.http import HttpStream
from netmesh.mcp.jsonrpc import Code, JsonRpcError, Malformed
from netmesh.mcp.upstream.echoes import Echoes
from netmesh.mcp.upstream.endpoint import Endpoint
from netmesh.mcp.upstream.wire import NotSent, OnNotification, Unanswered, Wire

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 10.0
MAX_IDLE = 64
IDLE_TIME = 2.0
"""Below what servers allow: a request that crosses their hang-up could not be repeated."""
POST_TIMEOUT = 30.0
GOODBYE_TIMEOUT = 0.5
SETTLE_TIME = 5.0
REOPEN_DELAY = 1.0

_FAILURES = (OSError, h11.ProtocolError, NotSent, Malformed, JsonRpcError)


class Remote(Wire):
    def __init__(self, endpoint: Endpoint, on_notification: OnNotification) -> None:
        super().__init__(on_notification)
        self._url = url = urlsplit(endpoint.url)
        self._target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._tls = ssl.create_default_context() if url.scheme == "https" else None
        self._headers = {
            **endpoint.headers,
            "host": url.netloc,
            "accept": f"{http.JSON}, {http.EVENTS}",
        }
        self._hide = Echoes(endpoint.forwarded).hide
        self._suspect = "the forwarded value" if endpoint.forwarded else 'its "headers"'
        self._idle: list[tuple[float, HttpStream]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._exchanges: dict[int, asyncio.Task[None]] = {}
        self._ended = asyncio.Event()

    async def wait(self) -> int:
        await self._ended.wait()
        # Only its own exchange can tell whether a call that is on its way was refused or has run.
        if calls := [task for key, task in self._exchanges.items() if key in self._audiences]:
            await asyncio.wait(calls, timeout=SETTLE_TIME)
        return 1

    async def stop(self, *, gently: bool = True) -> None:
        was_open = self.is_open
        self._fail_all("was disconnected")
        self._ended.set()
        try:
            await stop_tasks(self._tasks)
            if was_open and http.SESSION in self._headers:
                await self._quietly("DELETE", b"", GOODBYE_TIMEOUT)
        finally:
            for _, stream in self._idle:
                stream.writer.transport.abort()
            self._idle.clear()

    async def greet(self) -> None:
        # Requests travel on other connections, and must not overtake it.
        await self._quietly("POST", jsonrpc.notification("notifications/initialized"))
        self._start(self._follow())

    def _end(self, ending: str) -> None:
        self.is_open, self.ending = False, self.ending or ending
        self._ended.set()

    def _send(self, request_id: int, method: str, params: dict[str, Any]) -> None:
        line = jsonrpc.request(request_id, method, params)
        task = self._start(self._carry(request_id, line, self._routing(method, params)))
        self._exchanges[request_id] = task
        task.add_done_callback(lambda _: self._exchanges.pop(request_id))

    def _post(self, line: bytes) -> None:
        if self.is_open and self.revision != revisions.MODERN:
            self._start(self._quietly("POST", line))

    def _abandon(self, request_id: int) -> None:
        super()._abandon(request_id)
        if exchange := self._exchanges.get(request_id):
            exchange.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _routing(self, method: str, params: dict[str, Any]) -> dict[str, str]:
        """The headers in which a modern request repeats parts of its body."""
        if revisions.PROTOCOL_VERSION not in params.get("_meta", ()):
            return {}
        headers = {http.VERSION: revisions.MODERN, http.METHOD: method}
        if isinstance(name := params.get(http.NAMED_BY.get(method, "")), str):
            headers[http.NAME] = http.to_header(name)
            if method == "tools/call" and (schema := self.mirrored.get(name)):
                values = http.mirrored(schema, jsonrpc.decode(params["arguments"], jsonrpc.FIELDS))
                headers |= {key: http.to_header(value) for key, value in values.items()}
        return headers

    async def _carry(self, request_id: int, line: bytes, headers: dict[str, str]) -> None:
        outcome: Exception = Unanswered("the server closed the connection without an answer")
        try:
            await self._exchange("POST", line, headers, request_id)
        except (OSError, h11.ProtocolError):
            pass
        except (NotSent, Malformed, JsonRpcError) as error:
            outcome = error
        self._settle(request_id, outcome)
        if isinstance(outcome, NotSent) and (
            not self.is_open or not self._audiences.keys() - {request_id}
        ):
            self._end(f"is out of reach: {outcome}")

    async def _quietly(self, verb: str, line: bytes, timeout: float = POST_TIMEOUT) -> None:
        try:
            await asyncio.wait_for(self._exchange(verb, line, {}), timeout)
        except _FAILURES as error:
            log.debug("the server did not take a message: %s", type(error).__name__)

    async def _follow(self) -> None:
        """A legacy server sends what belongs to no request on a stream, if it has one."""
        while self.is_open:
            try:
                await self._exchange("GET", b"", {})
            except (JsonRpcError, Malformed):
                return
            except NotSent as error:
                self._end(f"is out of reach: {error}")
            except (OSError, h11.ProtocolError):
                pass
            await asyncio.sleep(REOPEN_DELAY)

    async def _exchange(
        self, verb: str, body: bytes, extra: dict[str, str], parent: int | None = None
    ) -> None:
        headers = self._headers | extra
        if self.revision in revisions.LEGACY:
            headers[http.VERSION] = self.revision
        if body:
            headers |= {"content-type": http.JSON, "content-length": str(len(body))}
        head = h11.Request(method=verb, target=self._target, headers=list(headers.items()))
        stream = await self._connect()
        try:
            stream.write(head, h11.Data(body), h11.EndOfMessage())
            while not isinstance(response := await stream.next(), h11.Response):
                if not isinstance(response, h11.InformationalResponse):
                    raise ConnectionResetError
            await self._read(stream, response, verb, parent)
        finally:
            if len(self._idle) < MAX_IDLE and stream.recycle():
                self._idle.append((self._loop.time(), stream))
            else:
                stream.writer.transport.abort()

    async def _read(
        self, stream: HttpStream, response: h11.Response, verb: str, parent: int | None
    ) -> None:
        headers, status = http.headers_of(response), response.status_code
        if self.revision is None and status == 200 and http.SESSION in headers:
            if not headers[http.SESSION].isascii():
                raise Malformed("its session id is not ASCII")
            self._headers[http.SESSION] = headers[http.SESSION]
        if status == 200 and http.media_type(headers) == http.EVENTS:
            async with asyncio.timeout(None) as limit:
                async for message in stream.messages():
                    self._receive(self._hide(message), parent)
                    if parent and parent not in self._pending and not limit.when():
                        limit.reschedule(self._loop.time() + IDLE_TIME)  # It should end now.
            return
        body = await stream.body()
        if status == 404 and verb == "POST" and http.SESSION in self._headers:
            self.is_open = False
            raise NotSent("it has forgotten the session")
        if status in (401, 403):
            raise JsonRpcError(Code.INTERNAL_ERROR, f"HTTP status {status}; check {self._suspect}")
        if http.media_type(headers) == http.JSON and b'"jsonrpc"' in body:
            self._receive(self._hide(body), parent)
        if status >= 300:
            raise JsonRpcError(Code.INTERNAL_ERROR, f"HTTP status {status}")
        if parent in self._pending or verb == "GET":
            raise Malformed("it is not an MCP answer; is the URL right?")

    async def _connect(self) -> HttpStream:
        while self._idle:
            since, stream = self._idle.pop()
            is_alive = not stream.reader.at_eof() and not stream.writer.is_closing()
            if is_alive and self._loop.time() - since < IDLE_TIME:
                return stream
            stream.writer.transport.abort()
        url = self._url
        port = url.port or (443 if self._tls else 80)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                pair = await asyncio.open_connection(url.hostname, port, ssl=self._tls)
        except (OSError, UnicodeError) as error:
            raise NotSent(f"cannot connect to {url.netloc}: {str(error) or 'no answer'}") from None
        return HttpStream(h11.CLIENT, *pair)
