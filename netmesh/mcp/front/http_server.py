"""Serving hosts over Streamable HTTP.

A legacy host has a session, with a stream for what belongs to no request. A modern request stands
alone, and is cancelled if its connection ends.
"""

import asyncio
import contextlib
import secrets
from collections import deque
from collections.abc import AsyncIterator
from http import HTTPStatus

import h11
from msgspec import UNSET

from netmesh.base.address import HostPort
from netmesh.base.listener import listen_tcp
from netmesh.mcp import http, jsonrpc, revisions
from netmesh.mcp.front.doorman import PATH, Doorman
from netmesh.mcp.front.host import PARAMS, Host, Params
from netmesh.mcp.front.http_reply import Reply
from netmesh.mcp.front.session import Session, refuse
from netmesh.mcp.front.storefront import Storefront
from netmesh.mcp.http import HttpStream
from netmesh.mcp.jsonrpc import Code, Malformed, Message
from netmesh.mcp.lines import MAX_LINE

MAX_CONNECTIONS = 4096
MAX_SESSIONS = 1024
"""Past this, the one that has been quiet longest is ended. Its host opens another."""
FIRST_REQUEST = 10.0
"""Seconds for which a connection may say nothing before it has shown the token."""
LINGER = 2.0
_KEPT_EVENTS = 64


class _Visitor:
    """A legacy session. Events wait, the last few of them, while it has no stream."""

    def __init__(self, storefront: Storefront) -> None:
        self.session = Session(Host(storefront, self._send))
        self._stream: Reply | None = None
        self._missed: deque[bytes] = deque(maxlen=_KEPT_EVENTS)

    def follow(self, reply: Reply) -> None:
        if self._stream:
            self._stream.finish(None)
        self._stream = reply
        reply.begin_stream()
        while self._missed:
            reply.send(self._missed.popleft())

    async def close(self) -> None:
        self.session.host.end_subscriptions()
        if self._stream:
            self._stream.finish(None)
        await self.session.close()

    def _send(self, line: bytes) -> None:
        if self._stream and not self._stream.finished.is_set():
            self._stream.send(line)
        else:
            self._missed.append(line)


class _Server:
    def __init__(self, storefront: Storefront, doorman: Doorman) -> None:
        self._storefront, self._doorman = storefront, doorman
        self._visitors: dict[str, _Visitor] = {}
        self._stateless = Host(storefront, lambda _: None, is_anyone=True)

    async def close(self) -> None:
        self._stateless.end_subscriptions()
        while self._visitors:
            await self._visitors.popitem()[1].close()

    async def attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        stream = HttpStream(h11.SERVER, reader, writer)
        try:
            head = await asyncio.wait_for(stream.next(), FIRST_REQUEST)
            while isinstance(head, h11.Request) and await self._exchange(stream, head):
                head = await stream.next()
        except h11.RemoteProtocolError as error:
            if stream.state.our_state in (h11.IDLE, h11.SEND_RESPONSE):
                Reply(stream).reject(HTTPStatus(error.error_status_hint), "this is not valid HTTP")
        # Closing on unread input would reset the connection, and lose the response with it.
        async with asyncio.timeout(LINGER):
            if not writer.is_closing():
                writer.write_eof()
            while await reader.read(1 << 16):
                pass
        writer.close()
        await writer.wait_closed()

    async def _exchange(self, stream: HttpStream, head: h11.Request) -> bool:
        """Return whether the connection can carry another."""
        reply, headers = Reply(stream), http.headers_of(head)
        if objection := self._doorman.objection(headers) or _unfit(head, headers):
            if head.method == b"HEAD":
                reply.whole(objection[0], b"")
            else:
                reply.headers.append(("connection", "close"))
                reply.reject(*objection)
            return False
        if stream.state.they_are_waiting_for_100_continue:
            stream.write(h11.InformationalResponse(status_code=100, headers=[]))
        try:
            body = await stream.body()
        except Malformed as error:
            reply.reject(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error))
            return False
        alone = await self._dispatch(head.method, headers, body, reply)
        try:
            if not reply.finished.is_set():
                if not await stream.fill():
                    return False
                await reply.finished.wait()
        except asyncio.CancelledError:
            if alone:
                await alone.close()
            raise
        finally:
            reply.finished.set()
            if alone and not alone.is_idle:
                await alone.close()
        await stream.writer.drain()
        return stream.recycle()

    async def _dispatch(
        self, verb: bytes, headers: dict[str, str], body: bytes, reply: Reply
    ) -> Session | None:
        """Return the session that this request has to itself, if it is modern."""
        message, params = _peek(body)
        reply.is_awaited = message.method is not None and message.id is not UNSET
        version = headers.get(http.VERSION, revisions.LEGACY[1])
        has_envelope = revisions.PROTOCOL_VERSION in (params.meta or ())
        if message.method == "initialize":
            await self._admit(reply, body)
        elif has_envelope or version not in revisions.LEGACY:
            return self._serve_alone(verb, headers, body, message, params, reply)
        elif (key := headers.get(http.SESSION)) is None:
            if verb != b"POST":
                reply.reject(HTTPStatus.METHOD_NOT_ALLOWED, "without a session, use POST")
            else:
                reply.reject(HTTPStatus.BAD_REQUEST, "send `initialize`, and then Mcp-Session-Id")
        elif (visitor := self._visitors.pop(key, None)) is None:
            reply.reject(HTTPStatus.NOT_FOUND, "this session has ended; send `initialize` again")
        elif verb == b"DELETE":
            await visitor.close()
            reply.whole(HTTPStatus.OK, b"")
        else:
            self._visitors[key] = visitor
            if verb == b"GET":
                visitor.follow(reply)
            else:
                visitor.session.receive(body, reply)
        return None

    async def _admit(self, reply: Reply, greeting: bytes) -> None:
        if len(self._visitors) >= MAX_SESSIONS:
            await self._visitors.pop(next(iter(self._visitors))).close()
        visitor = self._visitors[key := secrets.token_urlsafe(24)] = _Visitor(self._storefront)
        reply.headers.append((http.SESSION, key))
        visitor.session.receive(greeting, reply)

    def _serve_alone(
        self,
        verb: bytes,
        headers: dict[str, str],
        body: bytes,
        message: Message,
        params: Params,
        reply: Reply,
    ) -> Session | None:
        reply.is_modern = True
        if verb != b"POST":
            reply.reject(HTTPStatus.METHOD_NOT_ALLOWED, "this revision has only POST")
        elif message.id is not UNSET and (name := self._mismatch(headers, message, params)):
            reason = f"the header {name} does not match the body"
            refuse(reply, message.id, Code.HEADER_MISMATCH, reason)
        else:
            session = Session(self._stateless)
            session.receive(body, reply)
            return session
        return None

    def _mismatch(self, headers: dict[str, str], message: Message, params: Params) -> str | None:
        version = bytes((params.meta or {}).get(revisions.PROTOCOL_VERSION, b"")).decode()
        said = {http.VERSION: version.strip('"'), http.METHOD: message.method}
        if key := http.NAMED_BY.get(message.method or ""):
            said[http.NAME] = getattr(params, key)
        if message.method == "tools/call" and any(map(http.is_mirror, headers)):
            schema = self._storefront.toolbox.input_schema(params.name or "")
            said |= http.mirrored(schema, params.arguments or {})
        return next((k for k, v in said.items() if http.from_header(headers.get(k)) != v), None)


def _unfit(head: h11.Request, headers: dict[str, str]) -> tuple[HTTPStatus, str] | None:
    if head.target.partition(b"?")[0].rstrip(b"/") != PATH.encode():
        return HTTPStatus.NOT_FOUND, f"the endpoint is {PATH}"
    if head.method not in (b"POST", b"GET", b"DELETE"):
        return HTTPStatus.METHOD_NOT_ALLOWED, "use POST"
    if head.method == b"POST" and http.media_type(headers) != http.JSON:
        return HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {http.JSON}"
    if int(headers.get("content-length", 0)) > MAX_LINE:
        return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a message is at most {MAX_LINE} bytes"
    return None


def _peek(body: bytes) -> tuple[Message, Params]:
    """As much as can be read. The session reports what is wrong with the rest."""
    message, params = Message(), None
    with contextlib.suppress(Malformed):
        message = jsonrpc.parse(body)
        params = jsonrpc.decode(message.params or jsonrpc.EMPTY, PARAMS)
    return message, params or Params()


@contextlib.asynccontextmanager
async def serve_http(
    storefront: Storefront, address: HostPort, doorman: Doorman
) -> AsyncIterator[HostPort]:
    """Yield the bound address."""
    server = _Server(storefront, doorman)
    listening = listen_tcp(address, server.attend, "the HTTP address", most=MAX_CONNECTIONS)
    async with storefront.open(), listening as bound:
        try:
            yield bound
        finally:
            await server.close()
