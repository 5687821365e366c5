"""One HTTP response: JSON if the answer is all there is, and otherwise a stream of events."""

import asyncio
from http import HTTPStatus

import h11

from netmesh.base.limits import MIB
from netmesh.mcp import http, jsonrpc
from netmesh.mcp.http import HttpStream
from netmesh.mcp.jsonrpc import Code, JsonRpcError

MAX_UNREAD = 128 * MIB
"""Bytes that a client has yet to read, above which it is hung up on."""

_UNREADABLE: dict[int, int] = {Code.PARSE_ERROR: 400, Code.INVALID_REQUEST: 400}
_MODERN = _UNREADABLE | {
    Code.METHOD_NOT_FOUND: 404,
    Code.INVALID_PARAMS: 400,
    Code.HEADER_MISMATCH: 400,
    Code.UNSUPPORTED_VERSION: 400,
}


class Reply:
    def __init__(self, stream: HttpStream) -> None:
        self.headers: list[tuple[str, str]] = []
        self.finished = asyncio.Event()
        self.is_modern = False
        self.is_awaited = False
        """The client is waiting for an answer, so 202 would be none."""
        self._stream = stream
        self._is_streaming = False

    def begin_stream(self) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            own = [("content-type", http.EVENTS), ("cache-control", "no-cache")]
            self._stream.write(h11.Response(status_code=200, headers=self.headers + own))

    def send(self, line: bytes) -> None:
        if self.finished.is_set():
            return
        self.begin_stream()
        self._stream.write(h11.Data(b"event: message\ndata: %b\n\n" % line))
        transport = self._stream.writer.transport
        if not transport.is_closing() and transport.get_write_buffer_size() > MAX_UNREAD:
            transport.abort()

    def finish(self, answer: bytes | None, code: int = 0) -> None:
        if self.finished.is_set():
            return
        if self._is_streaming or (self.is_awaited and answer is None):
            self.begin_stream()
            if answer:
                self.send(answer)
            self._end()
        else:
            status = (_MODERN if self.is_modern else _UNREADABLE).get(code, 200)
            self.whole(status if answer else 202, answer or b"")

    def reject(self, status: HTTPStatus, reason: str) -> None:
        if status == HTTPStatus.UNAUTHORIZED:
            self.headers.append(("www-authenticate", "Bearer"))
        elif status == HTTPStatus.METHOD_NOT_ALLOWED:
            self.headers.append(("allow", "POST"))
        self.whole(status, jsonrpc.failure(None, JsonRpcError(Code.INVALID_REQUEST, reason)))

    def whole(self, status: int, body: bytes) -> None:
        own = [("content-type", http.JSON), ("content-length", str(len(body)))]
        self._end(h11.Response(status_code=status, headers=self.headers + own), h11.Data(body))

    def _end(self, *events: h11.Event) -> None:
        self.finished.set()
        self._stream.write(*events, h11.EndOfMessage())
        if self._stream.state.our_state is h11.MUST_CLOSE:
            self._stream.writer.close()
