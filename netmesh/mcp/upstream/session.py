"""An MCP session with a wrapped server, in whichever era the server speaks."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from netmesh.base.background import background
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import NetMeshError, SdkError
from netmesh.mcp import jsonrpc, payloads, revisions
from netmesh.mcp.jsonrpc import FIELDS, Code, Fields, JsonRpcError, Malformed
from netmesh.mcp.payloads import Note
from netmesh.mcp.upstream.child import Child
from netmesh.mcp.upstream.endpoint import Endpoint
from netmesh.mcp.upstream.process import Command
from netmesh.mcp.upstream.wire import Audience, NotSent, Unanswered, Wire
from netmesh.services.catalog import MAX_CATALOG_BYTES, MAX_TOOLS

log = logging.getLogger(__name__)
T = TypeVar("T")

PROBE_TIMEOUT = 3.0
"""Seconds of silence after `server/discover` that suggest a legacy server."""
ANSWER_TIMEOUT = 120.0
"""Seconds for the handshake or a whole listing. A first start may download the server."""
SUBSCRIBE_TIMEOUT = 10.0
RELISTEN_DELAY = 1.0
MAX_ROUNDS = 32
"""Times that a modern server may ask for input during one call."""
ROUND_PAUSE = 0.1
"""Seconds before a retry that a server asked for without asking anything."""

_NOT_SUBSCRIBED = "the server did not accept the subscription"
_COMPLETE = Raw(b'"complete"')
_ASKABLE: dict[str, Any] = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
"""A legacy server is told this once, so each question is checked against its own caller's host."""


class _Greeting(msgspec.Struct, rename="camel"):
    """The answer to `initialize` or `server/discover`."""

    protocol_version: str = revisions.LEGACY[-1]
    supported_versions: list[str] = []
    capabilities: dict[str, Any] = {}
    server_info: Any = None
    meta: dict[str, Any] | None = msgspec.field(default=None, name="_meta")


class _Unfinished(msgspec.Struct, rename="camel"):
    input_requests: dict[str, Note] | None = None
    request_state: str | None = None


_GREETING = msgspec.json.Decoder(_Greeting)
_UNFINISHED = msgspec.json.Decoder(_Unfinished)
_ITEMS = msgspec.json.Decoder(list[Raw])
_URIS = msgspec.json.Decoder(list[str] | None)
_TEXT = msgspec.json.Decoder(str | None)


class Upstream:
    """Made by `open_upstream`. The server sees one handshake, however many callers there are."""

    wire: Wire

    def __init__(self, name: str) -> None:
        self.lists_changed = asyncio.Event()
        """Set when a list may have changed. The one who lists them clears it."""
        self.resource_changes = 0
        self._name = name
        self._client = revisions.implementation(f"net-wrap/{name}")
        self._greeting = _Greeting()
        self._envelope: dict[str, object] = {}
        """The `_meta` of each request: nothing, for a legacy server."""
        self._watchers: dict[str, set[Callable[[], None]]] = {}
        self._acknowledgements: dict[str, asyncio.Event] = {}
        self._logs_debug = False

    @property
    def version(self) -> str:
        info = self._greeting.server_info or (self._greeting.meta or {}).get(revisions.SERVER_INFO)
        version = info.get("version") if isinstance(info, dict) else None
        return version if isinstance(version, str) else ""

    def offers(self, capability: str, feature: str | None = None) -> bool:
        offered = self._greeting.capabilities.get(capability)
        return isinstance(offered, dict) and (feature is None or bool(offered.get(feature)))

    async def call(self, method: str, params: dict[str, Any], audience: Audience) -> Fields:
        """Return a result of neither era. Questions on the way go to the audience."""
        request = audience.request
        if request.meta:
            params["_meta"] = payloads.end_to_end(request.meta)
        if self._envelope:
            meta = params["_meta"] = params.get("_meta", {}) | self._envelope
            meta[revisions.CLIENT_CAPABILITIES] = request.capabilities
            if request.level:
                meta[revisions.LOG_LEVEL] = request.level
        elif request.level == "debug" and not self._logs_debug and self.offers("logging"):
            self._logs_debug = True
            with contextlib.suppress(JsonRpcError, Malformed):
                await self.wire.request("logging/setLevel", {"level": "debug"})
        result, rounds = await self.wire.request(method, params, audience), 0
        while "resultType" in result and result["resultType"] != _COMPLETE:
            if (rounds := rounds + 1) > MAX_ROUNDS:
                raise Malformed(f"it asked for more input {MAX_ROUNDS} times", is_json=True)
            retry = params | await _fulfil(_read(result, _UNFINISHED), audience)
            try:
                result = await self.wire.request(method, retry, audience)
            except NotSent as error:
                raise Unanswered(str(error)) from None
        return payloads.without_era(result)

    async def list_all(self, kind: str) -> list[Raw]:
        """All the `tools`, `prompts`, `resources` or `resourceTemplates`."""
        async with _step(f"list its {kind}"):
            try:
                return [item async for item in self._pages(kind)]
            except JsonRpcError as error:
                if error.code == Code.METHOD_NOT_FOUND:
                    return []
                raise

    async def _pages(self, kind: str) -> AsyncIterator[Raw]:
        method = "resources/templates/list" if kind == "resourceTemplates" else f"{kind}/list"
        cursors: set[str] = set()
        params = self._params()
        size = count = 0
        while True:
            page = await self.wire.request(method, params)
            items = jsonrpc.decode(page.get(kind, b"null"), _ITEMS)
            cursor = jsonrpc.decode(page.get("nextCursor", b"null"), _TEXT)
            size, count = size + sum(map(len, page.values())), count + len(items)
            if size > MAX_CATALOG_BYTES or max(count, len(cursors)) > MAX_TOOLS:
                raise SdkError("the list is larger than a catalogue may be")
            for item in items:
                yield item
            if cursor is None:
                return
            if cursor in cursors:
                log.warning("the server repeated a cursor, so its %s may be incomplete", kind)
                return
            cursors.add(cursor)
            params = self._params(cursor=cursor)

    async def listen(self) -> None:
        """Keep a subscription open, without which a modern server announces no changes."""
        kinds = [kind for kind in revisions.LISTS if self.offers(kind, "listChanged")]
        if self._envelope and kinds:
            await self._listen({f"{kind}ListChanged": True for kind in kinds})

    @contextlib.asynccontextmanager
    async def watching(self, uri: str, on_update: Callable[[], None]) -> AsyncIterator[None]:
        watchers = self._watchers.setdefault(uri, set())
        watchers.add(on_update)
        try:
            if self._envelope:
                async with background(self._listen_to(uri)):
                    acknowledged = self._acknowledgements.setdefault(uri, asyncio.Event())
                    if not await wait_for_event(acknowledged, SUBSCRIBE_TIMEOUT):
                        raise Unanswered(_NOT_SUBSCRIBED)
                    yield
            else:
                subscribing = self.wire.request("resources/subscribe", {"uri": uri})
                try:
                    await asyncio.wait_for(subscribing, SUBSCRIBE_TIMEOUT)
                except TimeoutError:
                    raise Unanswered(_NOT_SUBSCRIBED) from None
                yield
        finally:
            watchers.discard(on_update)
            if not watchers:
                del self._watchers[uri]
                self._acknowledgements.pop(uri, None)
                if not self._envelope:
                    self.wire.send_and_forget("resources/unsubscribe", {"uri": uri})

    async def _listen_to(self, uri: str) -> None:
        await self._listen({"resourceSubscriptions": [uri]})
        raise Unanswered("the server ended the subscription")

    async def _listen(self, wanted: dict[str, object]) -> None:
        while self.wire.is_open:
            try:
                await self.wire.request(revisions.LISTEN, self._params(notifications=wanted))
            except (JsonRpcError, Malformed) as error:
                reason = self.wire.redact(str(error))
                log.warning("the server will not announce changes: %s", reason)
                return
            except (NotSent, Unanswered):
                pass
            await asyncio.sleep(RELISTEN_DELAY)

    def _params(self, **params: object) -> dict[str, Any]:
        return params | {"_meta": self._envelope} if self._envelope else params

    def _notified(self, method: str, params: Fields) -> None:
        if method == revisions.UPDATED:
            changed = jsonrpc.decode(params.get("uri", b""), _TEXT) or ""
            for uri, watchers in self._watchers.items():
                # A server may name the part that changed, such as a file of a watched folder.
                if changed == uri or changed.startswith(uri.removesuffix("/") + "/"):
                    for on_update in watchers:
                        on_update()
        elif method == revisions.LISTENING and (uris := _subscribed(params)):
            for uri in self._acknowledgements.keys() & uris:
                self._acknowledgements[uri].set()
        # A change made before a subscription took hold is never announced.
        elif method == revisions.LISTENING or method in map(
            revisions.list_changed, revisions.LISTS
        ):
            self.resource_changes += method == revisions.list_changed("resources")
            self.lists_changed.set()

    async def open(self, server: Command | Endpoint, *, probe: bool) -> None:
        if isinstance(server, Command):
            self.wire = await Child.start(server, self._name, self._notified)
        else:
            from netmesh.mcp.upstream.remote import Remote

            self.wire = Remote(server, self._notified)
        self.wire.redact = server.redact
        try:
            await self._negotiate(probe)
        except BaseException:
            await self.wire.stop(gently=False)
            raise

    async def _negotiate(self, probe: bool) -> None:
        if probe:
            with contextlib.suppress(JsonRpcError, Malformed, TimeoutError):
                return await asyncio.wait_for(self._discover(), PROBE_TIMEOUT)
        about = {"capabilities": _ASKABLE, "clientInfo": self._client}
        params = {"protocolVersion": revisions.LEGACY[-1], **about}
        try:
            answer = await self.wire.request("initialize", params, cancellable=False)
        except JsonRpcError as error:
            if error.code != Code.UNSUPPORTED_VERSION:
                raise
            # A slow starter took the probe after we gave up on it, and now speaks only that era.
            return await self._discover()
        self._greeting = _read(answer, _GREETING)
        self.wire.revision = self._greeting.protocol_version
        return await self.wire.greet()

    async def _discover(self) -> None:
        meta: dict[str, object] = {
            revisions.PROTOCOL_VERSION: revisions.MODERN,
            revisions.CLIENT_CAPABILITIES: {},
            revisions.CLIENT_INFO: self._client,
        }
        answer = await self.wire.request("server/discover", {"_meta": meta}, cancellable=False)
        greeting = _read(answer, _GREETING)
        if revisions.MODERN not in greeting.supported_versions:
            raise JsonRpcError(Code.UNSUPPORTED_VERSION, f"it does not speak {revisions.MODERN}")
        self._greeting, self._envelope, self.wire.revision = greeting, meta, revisions.MODERN


def _read(result: Fields, decoder: msgspec.json.Decoder[T]) -> T:
    return jsonrpc.decode(msgspec.json.encode(result), decoder)


def _subscribed(acknowledgement: Fields) -> list[str]:
    granted = jsonrpc.decode(acknowledgement.get("notifications", jsonrpc.EMPTY), FIELDS)
    return jsonrpc.decode(granted.get("resourceSubscriptions", b"null"), _URIS) or []


async def _fulfil(unfinished: _Unfinished, audience: Audience) -> dict[str, object]:
    """What to add to a request that a modern server sent back."""
    state = unfinished.request_state
    added: dict[str, object] = {} if state is None else {"requestState": state}
    if unfinished.input_requests:
        added["inputResponses"] = await audience.ask(unfinished.input_requests)
    elif added:
        await asyncio.sleep(ROUND_PAUSE)
    else:
        raise Malformed("it wants more input, and does not say what", is_json=True)
    return added


@contextlib.asynccontextmanager
async def open_upstream(server: Command | Endpoint, name: str) -> AsyncIterator[Upstream]:
    """Start the server and open a session. Leaving the block stops all that it started."""
    upstream = Upstream(name)
    async with _step("start"):
        try:
            await upstream.open(server, probe=True)
        except (Unanswered, NotSent):
            # Some legacy servers exit when their first request is not `initialize`.
            await upstream.open(server, probe=False)
    try:
        yield upstream
    finally:
        await upstream.wire.stop()


@contextlib.asynccontextmanager
async def _step(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ANSWER_TIMEOUT):
            yield
    except TimeoutError:
        raise SdkError(f"the MCP server did not {what} within {ANSWER_TIMEOUT:.0f} s") from None
    except Malformed as error:
        raise SdkError(f"the MCP server did not {what}: its answer is unusable: {error}") from None
    except NetMeshError as error:
        raise SdkError(f"the MCP server did not {what}: {error}") from None
