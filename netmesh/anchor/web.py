"""The anchor's HTTP routes: signalling, open issuing, the client and the console page."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from importlib.resources import files
from typing import TypeVar

import msgspec
from aiohttp import web

from netmesh.anchor.carriers import MAX_FRAME, SILENCE, SealedSocket
from netmesh.anchor.games import OpenIssuer
from netmesh.anchor.handshake import Hello
from netmesh.anchor.limits import Rate, source_of
from netmesh.anchor.reception import Reception
from netmesh.anchor.refusals import HTTP_STATUS, Refusal
from netmesh.base.address import HostPort
from netmesh.base.limits import KIB
from netmesh.transport.network import Network

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_BODY = 32 * KIB
PATIENCE = 10.0
"""Seconds for each of a TLS handshake, a request's head and its body."""

_CLIENT = ("netmesh.js", "netmesh.d.ts")
_TYPES = {
    "html": "text/html",
    "js": "text/javascript",
    "css": "text/css",
    "svg": "image/svg+xml",
    "ts": "application/typescript",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "media-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
    "Server": "netmesh",
    # So that a page can read why it was refused. No cookie counts, and the routes check origins.
    "Access-Control-Allow-Origin": "*",
}
_PREFLIGHT = {"Access-Control-Allow-Headers": "Content-Type", "Access-Control-Max-Age": "7200"}


class _GameRequest(msgspec.Struct):
    game: str


class Site:
    def __init__(
        self,
        reception: Reception,
        network: Network,
        origins: Collection[str],
        offers: Rate,
        addresses: Callable[[str], Sequence[HostPort]],
        contact: Callable[[], Mapping[str, object]],
        issuer: OpenIssuer | None,
        *,
        console: bool,
    ) -> None:
        """`addresses` gives those to advertise to a page that reached us at some local host."""
        self.refusals: Counter[str] = Counter()
        self.carrying: set[object] = set()
        """The connections that are a session's WebSocket."""
        self._reception, self._network, self._origins = reception, network, origins
        self._offers, self._addresses, self._contact = offers, addresses, contact
        self._issuer = issuer
        self._files = {
            f"/{each.name.removesuffix('index.html')}": (each.read_bytes(), kind)
            for each in files("netmesh.anchor").joinpath("static").iterdir()
            if (kind := _TYPES.get(each.name.rpartition(".")[2]))
            and (console or each.name in _CLIENT)
        }
        self._routes: dict[str, Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]] = {
            "GET /rtc/anchor": self._describe,
            "POST /rtc/offer": self._offer,
            "GET /rtc/trickle": self._socket,
        }
        if issuer:
            self._routes["POST /credential"] = self._credential

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            if route := self._routes.get(f"{request.method} {request.path}"):
                return await route(request)
            if request.method == "OPTIONS":
                return web.Response(status=204, headers=_HEADERS | _PREFLIGHT)
            if request.method in ("GET", "HEAD") and request.path in self._files:
                body, kind = self._files[request.path]
                return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)
            raise Refusal("not_found", "this anchor has no such route")
        except Refusal as refusal:
            self.refusals[refusal.code] += 1
            response = _json({"refusal": refusal.code, "message": str(refusal)})
            response.set_status(HTTP_STATUS[refusal.code])
            response.force_close()
            return response
        except Exception:
            log.exception("%s failed", request.path)
            return web.Response(status=500, headers=_HEADERS)

    async def _describe(self, _: web.BaseRequest) -> web.Response:
        return _json(self._contact())

    async def _offer(self, request: web.BaseRequest) -> web.Response:
        local, source = _ends(request)
        self._require_origin(request, unless=self._has_open_games)
        self._offers.take(source, self._network.clock())
        hello = await _read(request, Hello)
        terms = self._reception.terms_of(hello)
        is_open = self._issuer is not None and self._issuer.is_for_any_origin(terms.game)
        self._require_origin(request, unless=is_open)
        return _json(await self._reception.admit(hello, terms, source, self._addresses(local)))

    async def _credential(self, request: web.BaseRequest) -> web.Response:
        issuer, now, (_, source) = self._issuer, self._network.clock(), _ends(request)
        assert issuer
        self._require_origin(request, unless=self._has_open_games)
        issuer.by_address.take(source, now)
        name = (await _read(request, _GameRequest)).game
        self._require_origin(request, unless=issuer.is_for_any_origin(name))
        credential = issuer.issue(name, now, self._network.wall_clock())
        return _json({"credential": credential.text, "game": name})

    async def _socket(self, request: web.BaseRequest) -> web.StreamResponse:
        self._require_origin(request, unless=self._has_open_games)
        session = self._reception.sessions.get(request.query.get("dialog", ""))
        if session is None or session.has_had_socket:
            raise Refusal("not_found", "no such dialog is waiting for a socket; make a new offer")
        socket = web.WebSocketResponse(
            timeout=1, heartbeat=SILENCE * 2 / 3, compress=False, max_msg_size=MAX_FRAME + KIB
        )
        if not socket.can_prepare(request).ok:
            raise Refusal("malformed", "this route takes a WebSocket")
        session.has_had_socket = True
        self.carrying.add(request.protocol)
        try:
            await socket.prepare(request)
            await session.carry_socket(
                SealedSocket(session.conversation.receive, socket, session.keys)
            )
            async with asyncio.timeout(PATIENCE):
                await socket.close(drain=False)
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
        finally:
            self.carrying.discard(request.protocol)
        return socket

    @property
    def _has_open_games(self) -> bool:
        return self._issuer is not None and any(g.any_origin for g in self._issuer.games.values())

    def _require_origin(self, request: web.BaseRequest, *, unless: bool) -> None:
        if not unless and request.headers.get("Origin") not in self._origins:
            message = "this page's origin is not allowed; the anchor needs --allow-origin for it"
            raise Refusal("origin", message)


def _ends(request: web.BaseRequest) -> tuple[str, str]:
    """The local host that a request reached, and its source."""
    local = request.get_extra_info("sockname")
    if not (local and request.remote):
        raise Refusal("timeout", "the connection has closed")
    return local[0].removeprefix("::ffff:"), source_of(request.remote)


async def _read(request: web.BaseRequest, kind: type[T]) -> T:
    body = b""
    try:
        async with asyncio.timeout(PATIENCE):
            while max(len(body), request.content_length or 0) <= MAX_BODY:
                if not (more := await request.content.read(MAX_BODY)):
                    return msgspec.json.decode(body, type=kind)
                body += more
    except (TimeoutError, ConnectionError):
        raise Refusal("timeout", "the request's body did not arrive") from None
    except msgspec.ValidationError as error:
        raise Refusal("malformed", f"the request is unusable: {error}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError, web.RequestPayloadError):
        raise Refusal("malformed", "the request is not JSON") from None
    raise Refusal("too_large", f"a request has at most {MAX_BODY // KIB} KiB")


def _json(body: object) -> web.Response:
    headers = _HEADERS | {"Cache-Control": "no-store"}
    return web.Response(
        body=msgspec.json.encode(body), content_type="application/json", headers=headers
    )
