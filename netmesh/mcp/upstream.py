"""An MCP session with a wrapped server, in whichever era the server speaks."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from netmesh.base.errors import NetMeshError, SdkError
from netmesh.mcp import jsonrpc, revisions
from netmesh.mcp.child import Child, ChildExited, NotSent
from netmesh.mcp.jsonrpc import Code, JsonRpcError, Malformed
from netmesh.mcp.process import Command
from netmesh.services.catalog import MAX_CATALOG_BYTES, MAX_TOOLS

log = logging.getLogger(__name__)

PROBE_TIMEOUT = 3.0
"""Seconds of silence after `server/discover` that suggest a legacy server."""
ANSWER_TIMEOUT = 120.0
"""Seconds for the handshake or a whole listing. A first start may download the server."""
RELISTEN_DELAY = 1.0


class _Greeting(msgspec.Struct, rename="camel"):
    """The answer to `initialize` or `server/discover`."""

    supported_versions: list[str] = []
    capabilities: dict[str, Any] = {}
    server_info: Any = None
    meta: dict[str, Any] | None = msgspec.field(default=None, name="_meta")


class _Page(msgspec.Struct, rename="camel"):
    tools: list[Raw]
    next_cursor: str | None = None


_GREETING = msgspec.json.Decoder(_Greeting)
_PAGE = msgspec.json.Decoder(_Page)


class _Session(NamedTuple):
    child: Child
    greeting: _Greeting
    envelope: dict[str, Raw]
    """What each request carries besides its own parameters: nothing, for a legacy server."""


class Upstream:
    """Made by `open_upstream`. The server sees one handshake, however many callers there are."""

    def __init__(self, session: _Session, tools_changed: asyncio.Event) -> None:
        self._child, self._greeting, self._envelope = session
        self.tools_changed = tools_changed
        """Set when the tools may have changed. The one who lists them clears it."""

    @property
    def version(self) -> str:
        info = self._greeting.server_info or (self._greeting.meta or {}).get(revisions.SERVER_INFO)
        version = info.get("version") if isinstance(info, dict) else None
        return version if isinstance(version, str) else ""

    async def wait(self) -> int:
        """Return the server's exit status when it has one."""
        return await self._child.wait()

    async def call_tool(self, name: str, arguments: Raw) -> Raw:
        params = {"name": name, "arguments": arguments, **self._envelope}
        return await self._child.request("tools/call", params)

    async def list_tools(self) -> list[Raw]:
        async with _step("list its tools"):
            try:
                return await self._list_pages()
            except JsonRpcError as error:
                if error.code == Code.METHOD_NOT_FOUND:
                    return []
                raise

    async def _list_pages(self) -> list[Raw]:
        tools: list[Raw] = []
        cursors: set[str] = set()
        params: dict[str, object] = dict(self._envelope)
        size = 0
        while True:
            answer = await self._child.request("tools/list", params)
            page = jsonrpc.decode(answer, _PAGE)
            tools += page.tools
            size += len(answer)
            if size > MAX_CATALOG_BYTES or max(len(tools), len(cursors)) > MAX_TOOLS:
                raise SdkError("the list is larger than a catalogue may be")
            if page.next_cursor is None:
                return tools
            if page.next_cursor in cursors:
                log.warning("the server repeated a cursor, so its tool list may be incomplete")
                return tools
            cursors.add(page.next_cursor)
            params["cursor"] = page.next_cursor

    async def listen(self) -> None:
        """Keep a subscription open, without which a modern server announces no changes."""
        tools = self._greeting.capabilities.get("tools")
        if not (self._envelope and isinstance(tools, dict) and tools.get("listChanged")):
            return
        params = {"notifications": {"toolsListChanged": True}, **self._envelope}
        while True:
            try:
                await self._child.request(revisions.LISTEN, params)
            except (JsonRpcError, Malformed) as error:
                log.warning("the server will not announce changes to its tools: %s", error)
                return
            except ChildExited:
                return
            except NotSent:
                pass
            await asyncio.sleep(RELISTEN_DELAY)


@contextlib.asynccontextmanager
async def open_upstream(command: Command, name: str) -> AsyncIterator[Upstream]:
    """Start the server and open a session. Leaving the block stops its whole process group."""
    changed = asyncio.Event()

    def on_notification(method: str, _params: Raw) -> None:
        # A change made before a subscription took hold is never announced.
        if method in (revisions.TOOLS_CHANGED, revisions.LISTENING):
            changed.set()

    async def start(*, probe: bool) -> _Session:
        child = await Child.start(command, on_notification)
        try:
            return await _negotiate(child, revisions.implementation(f"net-wrap/{name}"), probe)
        except BaseException:
            await child.stop(patience=0)
            raise

    async with _step("start"):
        try:
            session = await start(probe=True)
        except (ChildExited, NotSent):
            # Some legacy servers exit when their first request is not `initialize`.
            session = await start(probe=False)
    try:
        yield Upstream(session, changed)
    finally:
        await session.child.stop()


async def _negotiate(child: Child, client: dict[str, str], probe: bool) -> _Session:
    if probe:
        with contextlib.suppress(JsonRpcError, Malformed, TimeoutError):
            return await asyncio.wait_for(_discover(child, client), PROBE_TIMEOUT)
    params = {"protocolVersion": revisions.LEGACY[-1], "capabilities": {}, "clientInfo": client}
    try:
        answer = await child.request("initialize", params, cancellable=False)
    except JsonRpcError as error:
        if error.code != Code.UNSUPPORTED_VERSION:
            raise
        # A slow starter took the probe after we gave up on it, and now speaks only that era.
        return await _discover(child, client)
    child.notify("notifications/initialized")
    return _Session(child, jsonrpc.decode(answer, _GREETING), {})


async def _discover(child: Child, client: dict[str, str]) -> _Session:
    meta = {
        revisions.PROTOCOL_VERSION: revisions.MODERN,
        revisions.CLIENT_CAPABILITIES: {},
        revisions.CLIENT_INFO: client,
    }
    envelope = {"_meta": Raw(msgspec.json.encode(meta))}
    answer = await child.request("server/discover", envelope, cancellable=False)
    greeting = jsonrpc.decode(answer, _GREETING)
    if revisions.MODERN not in greeting.supported_versions:
        raise JsonRpcError(Code.UNSUPPORTED_VERSION, f"it does not speak {revisions.MODERN}")
    return _Session(child, greeting, envelope)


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
