"""The least that a server on the official MCP SDK can cost: one tool, which does nothing."""

import asyncio

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def list_tools(*_: object) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[types.Tool(name="nothing", input_schema={"type": "object"})]
    )


async def call_tool(*_: object) -> types.CallToolResult:
    return types.CallToolResult(content=[])


async def main() -> None:
    server = Server("minimal", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
