"""The MCP server that a host talks to. Each request is answered in the era that it was put in."""

import asyncio
import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from netmesh.base.errors import NetMeshError
from netmesh.base.tasks import stop_tasks
from netmesh.mcp import jsonrpc, payloads, revisions
from netmesh.mcp.front.exchange import Exchange, Send
from netmesh.mcp.front.questions import Requests
from netmesh.mcp.front.storefront import Storefront
from netmesh.mcp.jsonrpc import FIELDS, Code, Fields, JsonRpcError, Malformed, RequestId
from netmesh.mcp.meta_tools import INSTRUCTIONS

MAX_SUBSCRIPTIONS = 1024

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_COMPLETE = "completion/complete"


class _Reference(msgspec.Struct):
    name: str | None = None
    uri: str | None = None


class Params(msgspec.Struct, rename="camel"):
    """The parameters of every method that is served, so that one pass reads any request."""

    meta: Fields | None = msgspec.field(default=None, name="_meta")
    name: str | None = None
    arguments: Fields | None = None
    uri: str | None = None
    ref: _Reference | None = None
    argument: Raw = jsonrpc.EMPTY
    context: Raw = Raw()
    level: str | None = None
    protocol_version: str | None = None
    capabilities: Fields | None = None
    notifications: dict[str, Any] | None = None
    request_state: str | None = None
    input_responses: Fields | None = None


PARAMS = msgspec.json.Decoder(Params | None)
_TEXT = msgspec.json.Decoder(str | None)


class Host:
    def __init__(self, storefront: Storefront, send: Send, *, is_anyone: bool = False) -> None:
        """`send` takes what belongs to no request. `is_anyone` makes each request a host apart."""
        self.requests = Requests()
        self.revision = revisions.LEGACY[-1]
        self._storefront, self._send = storefront, send
        self._toolbox, self._library = storefront.toolbox, storefront.library
        self._number = 0 if is_anyone else next(storefront.host_numbers)
        self._info = revisions.implementation("net")
        self._declared: Fields = {}
        self._level = "info"
        self._subscriptions: dict[str, asyncio.Task[None]] = {}
        self._closing = asyncio.Event()

    async def answer(self, request_id: RequestId, method: str, raw: Raw, send: Send) -> object:
        """`send` takes what belongs to this request."""
        try:
            params = jsonrpc.decode(raw, PARAMS) or Params()
            meta = params.meta
            modern = _envelope(meta) if meta and method != "initialize" else None
        except Malformed as error:
            raise JsonRpcError(Code.INVALID_PARAMS, f"bad parameters: {error}") from None
        declared, level = modern or (self._declared, self._level)
        trust, asker = self._storefront.trust, self.requests.ask
        number = self._number or next(self._storefront.host_numbers)
        exchange = Exchange(number, trust, send, asker, meta, declared, level)
        try:
            if modern:
                return self._stamped(await self._modern(request_id, method, params, exchange))
            if method == "tools/call":
                result = await self._toolbox.call(_name(params), params.arguments or {}, exchange)
                return payloads.for_legacy_host(result, self.revision)
            return await self._legacy(method, params, exchange)
        except JsonRpcError as error:
            if modern and error.code == Code.RESOURCE_NOT_FOUND:
                error.code = Code.INVALID_PARAMS
            elif not modern and method == "resources/read" and _means_not_found(error):
                error.code = Code.RESOURCE_NOT_FOUND
            raise
        except (NetMeshError, OSError) as error:
            raise JsonRpcError(Code.INTERNAL_ERROR, str(error)) from None

    def end_subscriptions(self) -> None:
        self._closing.set()
        self._storefront.watchers.discard(self._announce)
        while self._subscriptions:
            self._subscriptions.popitem()[1].cancel()

    def _announce(self, kind: str) -> None:
        self._send(jsonrpc.notification(revisions.list_changed(kind)))

    def _initialize(self, params: Params) -> object:
        self._storefront.watchers.add(self._announce)
        self._declared, asked = params.capabilities or {}, params.protocol_version
        self.revision = asked if asked in revisions.LEGACY else revisions.LEGACY[-1]
        return {
            "protocolVersion": self.revision,
            "capabilities": _CAPABILITIES,
            "serverInfo": self._info,
            "instructions": INSTRUCTIONS,
        }

    async def _legacy(self, method: str, params: Params, exchange: Exchange) -> object:
        match method:
            case "initialize":
                return self._initialize(params)
            case "tools/list":
                self._storefront.watchers.add(self._announce)
                return {"tools": await self._toolbox.definitions()}
            case "logging/setLevel":
                if params.level not in revisions.LEVELS:
                    raise JsonRpcError(Code.INVALID_PARAMS, "that is not a log level")
                self._level = params.level
            case "resources/subscribe":
                _require_room(len(self._subscriptions))
                task = await self._subscribe(uri := _uri(params), self._send, {})
                if self._closing.is_set() or self._subscriptions.setdefault(uri, task) is not task:
                    task.cancel()
            case "resources/unsubscribe":
                if ended := self._subscriptions.pop(_uri(params), None):
                    ended.cancel()
            case "server/discover" | revisions.LISTEN:
                raise JsonRpcError(Code.INVALID_PARAMS, f"_meta lacks {revisions.PROTOCOL_VERSION}")
            case "ping":
                pass
            case _:
                result = await self._either(method, params, exchange)
                return payloads.for_legacy_host(result, self.revision)
        return {}

    async def _modern(
        self, request_id: RequestId, method: str, params: Params, exchange: Exchange
    ) -> Mapping[str, object]:
        if method in _MAY_ASK:
            parking, subject = self._storefront.parking, (method, params.name, params.uri)
            if params.request_state is not None:
                answers = params.input_responses or {}
                result = await parking.resume(exchange, subject, params.request_state, answers)
            elif exchange.declared.keys() & revisions.NEEDS.values():
                work = self._either(method, params, exchange)
                result = await parking.begin(exchange, subject, work)
            else:
                result = await self._either(method, params, exchange)
            is_read = method == "resources/read" and "resultType" not in result
            # What was public to one server's clients is private to those whom the provider admits.
            return {**_UNCACHED, **result, "cacheScope": "private"} if is_read else result
        match method:
            case "tools/list":
                return {"tools": await self._toolbox.definitions(modern=True), **_UNCACHED}
            case "server/discover":
                about = {"capabilities": _CAPABILITIES, "instructions": INSTRUCTIONS}
                return {"supportedVersions": [revisions.MODERN], **about, **_UNCACHED}
            case revisions.LISTEN:
                return await self._listen(request_id, params.notifications or {}, exchange.send)
        result = await self._either(method, params, exchange)
        return result if method == _COMPLETE else {**result, **_UNCACHED}

    async def _either(self, method: str, params: Params, exchange: Exchange) -> dict[str, Any]:
        """What the eras have in common."""
        library = self._library
        match method:
            case "tools/call":
                return await self._toolbox.call(_name(params), params.arguments or {}, exchange)
            case "prompts/list":
                return {"prompts": await library.list_prompts()}
            case "prompts/get":
                given = {"arguments": Raw(msgspec.json.encode(params.arguments or {}))}
                return await library.prompt(_name(params), method, given, exchange)
            case "resources/list":
                return {"resources": await library.list_resources("resources")}
            case "resources/templates/list":
                return {"resourceTemplates": await library.list_resources("resourceTemplates")}
            case "resources/read":
                return await library.resource(_uri(params), method, {}, exchange)
            case "completion/complete":
                ref, given = params.ref or _Reference(), {"argument": params.argument}
                given |= {"context": params.context} if params.context else {}
                if ref.uri is not None:
                    return await library.resource(ref.uri, method, given, exchange)
                return await library.prompt(_name(ref), method, given, exchange)
        raise JsonRpcError(Code.METHOD_NOT_FOUND, f"method not found: {method[:100]!r}")

    async def _subscribe(self, uri: str, send: Send, tag: dict[str, object]) -> asyncio.Task[None]:
        updated = jsonrpc.notification(revisions.UPDATED, {"uri": uri, **tag})
        return await self._library.subscribe(uri, functools.partial(send, updated))

    async def _listen(
        self, request_id: RequestId, wanted: dict[str, Any], send: Send
    ) -> dict[str, object]:
        tag: dict[str, object] = {"_meta": {revisions.SUBSCRIPTION_ID: request_id}}
        keys = [f"{kind}ListChanged" for kind in revisions.LISTS]
        granted: dict[str, object] = {key: True for key in keys if wanted.get(key) is True}
        uris = wanted.get("resourceSubscriptions")
        uris = [uri for uri in uris if isinstance(uri, str)] if isinstance(uris, list) else []
        _require_room(len(uris))
        early: list[bytes] | None = []
        watching: dict[str, asyncio.Task[None]] = {}

        def deliver(line: bytes) -> None:
            (send if early is None else early.append)(line)

        def announce(kind: str) -> None:
            if f"{kind}ListChanged" in granted:
                deliver(jsonrpc.notification(revisions.list_changed(kind), tag))

        self._storefront.watchers.add(announce)
        try:
            for uri in dict.fromkeys(uris):
                with contextlib.suppress(NetMeshError):  # The acknowledgement leaves it out.
                    watching[uri] = await self._subscribe(uri, deliver, tag)
            granted |= {"resourceSubscriptions": [*watching]} if watching else {}
            send(jsonrpc.notification(revisions.LISTENING, {"notifications": granted, **tag}))
            missed, early = early or [], None
            for line in missed:
                send(line)
            await self._closing.wait()
        finally:
            self._storefront.watchers.discard(announce)
            await stop_tasks(watching.values())
        return tag

    def _stamped(self, result: Mapping[str, object]) -> dict[str, object]:
        meta: Any = result.get("_meta", {})
        if isinstance(meta, Raw):
            meta = jsonrpc.decode(meta, FIELDS)
        meta = meta | {revisions.SERVER_INFO: self._info}
        return {"resultType": "complete", **result, "_meta": meta}


def _envelope(meta: Fields) -> tuple[Fields, str | None] | None:
    """The capabilities and log level of a modern request. None for a legacy one."""
    version = jsonrpc.decode(meta.get(revisions.PROTOCOL_VERSION, b"null"), _TEXT)
    if version is None:
        return None
    if version != revisions.MODERN:
        versions = {"supported": [revisions.MODERN], "requested": version}
        raise JsonRpcError(Code.UNSUPPORTED_VERSION, "unsupported protocol version", versions)
    if revisions.CLIENT_CAPABILITIES not in meta:
        raise JsonRpcError(Code.INVALID_PARAMS, f"_meta lacks {revisions.CLIENT_CAPABILITIES}")
    level = jsonrpc.decode(meta.get(revisions.LOG_LEVEL, b"null"), _TEXT)
    return jsonrpc.decode(meta[revisions.CLIENT_CAPABILITIES], FIELDS), level


def _means_not_found(error: JsonRpcError) -> bool:
    return (
        error.code == Code.INVALID_PARAMS and isinstance(error.data, dict) and "uri" in error.data
    )


def _require_room(subscriptions: int) -> None:
    if subscriptions >= MAX_SUBSCRIPTIONS:
        raise JsonRpcError(Code.INVALID_PARAMS, "too many subscriptions")


def _name(params: Params | _Reference) -> str:
    if params.name is None:
        raise JsonRpcError(Code.INVALID_PARAMS, "the request needs a name")
    return params.name


def _uri(params: Params) -> str:
    if params.uri is None:
        raise JsonRpcError(Code.INVALID_PARAMS, "the request needs a uri")
    return params.uri
