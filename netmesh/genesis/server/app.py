"""The server on the official SDK. Whatever may be slow runs on a thread."""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar, cast

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from netmesh.base.threads import Workers
from netmesh.genesis.server import dispatch, listing
from netmesh.genesis.server.errors import ToolError
from netmesh.genesis.server.session import Session
from netmesh.genesis.server.stdio import Lines, require_strict
from netmesh.mcp.jsonrpc import Code

T = TypeVar("T")

MAX_IN_FLIGHT = 256

_CODES = {"not_found": Code.RESOURCE_NOT_FOUND, "busy": Code.INTERNAL_ERROR}


class Handlers:
    def __init__(self, session: Session, workers: Workers) -> None:
        self._session = session
        self._workers = workers
        self._in_flight = 0

    def server(self) -> Server[Any]:
        server: Server[Any] = Server(
            "genesismesh",
            version=version("netmesh"),
            instructions=listing.INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
        )
        # The SDK's default traces each message, and nothing here collects the spans.
        server.middleware.clear()
        return server

    async def _on_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._in_flight >= MAX_IN_FLIGHT:
            raise ToolError("busy", f"{MAX_IN_FLIGHT} calls are in progress; wait for some to end")
        self._in_flight += 1
        try:
            return await self._workers.run(function, *arguments)
        finally:
            self._in_flight -= 1

    async def _list_tools(self, *_: Any) -> types.ListToolsResult:
        tools = await self._or_raise(listing.definitions, self._session)
        return types.ListToolsResult.model_validate({"tools": tools})

    async def _call_tool(self, _: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        given = params.arguments or {}
        try:
            require_strict(given)
            answer = await self._on_thread(listing.call, self._session, params.name, given)
        except ToolError as error:
            answer = dispatch.failure(self._session, error)
        return types.CallToolResult(
            content=[types.TextContent(text=answer.text)],
            structured_content=answer.body,
            is_error=answer.is_error,
        )

    async def _from_reference(self, take: Callable[[Any], T]) -> T:
        def work() -> T:
            from netmesh.genesis import reference

            return take(reference)

        return await self._or_raise(work)

    async def _or_raise(self, function: Callable[..., T], *arguments: Any) -> T:
        """Only a tool's call has a result for a failure. The rest have a JSON-RPC error."""
        try:
            return await self._on_thread(function, *arguments)
        except ToolError as error:
            details = dispatch.failure(self._session, error).body["error"]
            code = _CODES.get(error.code, Code.INVALID_PARAMS)
            raise MCPError(code, details["message"], details) from None

    async def _list_resources(self, *_: Any) -> types.ListResourcesResult:
        found = await self._from_reference(lambda it: list(it.resources(self._session)))
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=each.uri, name=each.name, description=each.description)
                for each in found
            ]
        )

    async def _list_templates(self, *_: Any) -> types.ListResourceTemplatesResult:
        found = await self._from_reference(lambda it: it.TEMPLATES)
        return types.ListResourceTemplatesResult(
            resource_templates=[
                types.ResourceTemplate(
                    uri_template=each.uri, name=each.name, description=each.description
                )
                for each in found
            ]
        )

    async def _read_resource(
        self, _: Any, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        def read(reference: Any) -> types.TextResourceContents:
            dispatch.load_core()
            value = reference.read(self._session, params.uri)
            is_text = isinstance(value, str)
            text = value if is_text else json.dumps(value, separators=(",", ":"))
            dispatch.guard_output(self._session, text)
            kind = "text/plain" if is_text else "application/json"
            return types.TextResourceContents(uri=params.uri, text=text, mime_type=kind)

        return types.ReadResourceResult(contents=[await self._from_reference(read)])

    async def _list_prompts(self, *_: Any) -> types.ListPromptsResult:
        found = await self._from_reference(lambda it: it.PROMPTS)
        return types.ListPromptsResult(
            prompts=[
                types.Prompt(
                    name=each.name,
                    description=each.description,
                    arguments=[
                        types.PromptArgument(name=name, description=description)
                        for name, description in each.arguments.items()
                    ],
                )
                for each in found
            ]
        )

    async def _get_prompt(
        self, _: Any, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        def render(reference: Any) -> str:
            prompts = {prompt.name: prompt for prompt in reference.PROMPTS}
            if params.name not in prompts:
                raise ToolError("unknown_prompt", f"the prompts are {', '.join(prompts)}")
            text: str = prompts[params.name].render(params.arguments or {})
            dispatch.guard_output(self._session, text)
            return text

        content = types.TextContent(text=await self._from_reference(render))
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])


async def serve(session: Session, read_fd: int, write_fd: int) -> None:
    """Serve until the input ends. A call that has started runs to its end."""
    lines = Lines(read_fd, write_fd, session.config.max_input_bytes)
    with Workers() as workers:
        server = Handlers(session, workers).server()
        try:
            async with stdio_server(cast(Any, lines), cast(Any, lines)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            await lines.aclose()
