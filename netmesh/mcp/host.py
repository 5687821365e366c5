"""The MCP server that a host talks to. Each request is answered in the era that it was put in."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from netmesh.mcp import jsonrpc, payloads, revisions
from netmesh.mcp.jsonrpc import Code, Fields, JsonRpcError, Malformed, RequestId
from netmesh.mcp.meta_tools import INSTRUCTIONS
from netmesh.mcp.toolbox import Toolbox

_CAPABILITIES = {"tools": {"listChanged": True}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


class _Envelope(msgspec.Struct, gc=False):
    version: str | None = msgspec.field(default=None, name=revisions.PROTOCOL_VERSION)
    capabilities: Raw = msgspec.field(default=Raw(), name=revisions.CLIENT_CAPABILITIES)


class _Params(msgspec.Struct, rename="camel"):
    """The parameters of every method that is served, so that one pass reads any request."""

    meta: _Envelope | None = msgspec.field(default=None, name="_meta")
    name: str | None = None
    arguments: Fields | None = None
    protocol_version: str | None = None
    notifications: dict[str, Any] | None = None


_PARAMS = msgspec.json.Decoder(_Params | None)


class Host:
    def __init__(self, toolbox: Toolbox, send: Callable[[bytes], None]) -> None:
        self._toolbox = toolbox
        self._send = send
        self._info = revisions.implementation("net")
        self._modern_fields = {
            "resultType": "complete",
            "_meta": {revisions.SERVER_INFO: self._info},
        }
        self._has_legacy_session = False
        self._listeners: set[RequestId] = set()
        self._closing = asyncio.Event()

    async def answer(self, request_id: RequestId, method: str, raw_params: Raw) -> object:
        try:
            params = jsonrpc.decode(raw_params, _PARAMS) or _Params()
        except Malformed as error:
            raise JsonRpcError(Code.INVALID_PARAMS, f"bad parameters: {error}") from None
        if method == "initialize":
            return self._initialize(params)
        if _is_modern(params.meta):
            return {**self._modern_fields, **await self._modern(request_id, method, params)}
        return await self._legacy(method, params)

    def announce_tools_changed(self) -> None:
        if self._has_legacy_session:
            self._send(jsonrpc.notification(revisions.TOOLS_CHANGED))
        for listener in self._listeners:
            self._send(jsonrpc.notification(revisions.TOOLS_CHANGED, _subscription(listener)))

    def end_subscriptions(self) -> None:
        self._closing.set()

    def _initialize(self, params: _Params) -> object:
        self._has_legacy_session = True
        asked = params.protocol_version
        return {
            "protocolVersion": asked if asked in revisions.LEGACY else revisions.LEGACY[-1],
            "capabilities": _CAPABILITIES,
            "serverInfo": self._info,
            "instructions": INSTRUCTIONS,
        }

    async def _legacy(self, method: str, params: _Params) -> object:
        match method:
            case "tools/call":
                return payloads.for_legacy_host(await self._call(params))
            case "tools/list":
                self._has_legacy_session = True
                return {"tools": await self._toolbox.definitions()}
            case "ping":
                return {}
            case "server/discover" | revisions.LISTEN:
                raise JsonRpcError(Code.INVALID_PARAMS, f"_meta lacks {revisions.PROTOCOL_VERSION}")
        raise _unknown(method)

    async def _modern(
        self, request_id: RequestId, method: str, params: _Params
    ) -> Mapping[str, object]:
        match method:
            case "tools/call":
                return await self._call(params)
            case "tools/list":
                return {"tools": await self._toolbox.definitions(), **_UNCACHED}
            case "server/discover":
                return {
                    "supportedVersions": [revisions.MODERN],
                    "capabilities": _CAPABILITIES,
                    "instructions": INSTRUCTIONS,
                    **_UNCACHED,
                }
            case revisions.LISTEN:
                return await self._listen(request_id, params.notifications or {})
        raise _unknown(method)

    async def _call(self, params: _Params) -> Fields:
        if params.name is None:
            raise JsonRpcError(Code.INVALID_PARAMS, "tools/call needs the name of a tool")
        return await self._toolbox.call(params.name, params.arguments or {})

    async def _listen(self, request_id: RequestId, wanted: dict[str, Any]) -> dict[str, object]:
        granted = {"toolsListChanged": True} if wanted.get("toolsListChanged") is True else {}
        subscription = _subscription(request_id)
        self._send(
            jsonrpc.notification(revisions.LISTENING, {"notifications": granted, **subscription})
        )
        if granted:
            self._listeners.add(request_id)
        try:
            await self._closing.wait()
        finally:
            self._listeners.discard(request_id)
        return subscription


def _is_modern(envelope: _Envelope | None) -> bool:
    if envelope is None or envelope.version is None:
        return False
    if envelope.version != revisions.MODERN:
        versions = {"supported": [revisions.MODERN], "requested": envelope.version}
        raise JsonRpcError(Code.UNSUPPORTED_VERSION, "unsupported protocol version", versions)
    if not envelope.capabilities:
        raise JsonRpcError(Code.INVALID_PARAMS, f"_meta lacks {revisions.CLIENT_CAPABILITIES}")
    return True


def _subscription(request_id: RequestId) -> dict[str, object]:
    return {"_meta": {revisions.SUBSCRIPTION_ID: request_id}}


def _unknown(method: str) -> JsonRpcError:
    return JsonRpcError(Code.METHOD_NOT_FOUND, f"method not found: {method[:100]!r}")
