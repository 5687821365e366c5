"""A FastMCP server that uses every feature: on stdio, or on HTTP at a listening descriptor."""

import socket
import sys
from typing import Annotated

import mcp_types as types
import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.tools import ToolResult
from pydantic import Field

server = FastMCP("everything", version="1.0")
COLOUR = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}


@server.tool(annotations={"readOnlyHint": True}, meta={"example.com/cost": 3})
def add(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


@server.tool
def place(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@server.tool
def fail() -> str:
    raise ToolError("out of order")


@server.tool
def media(ctx: Context) -> ToolResult:
    blocks = [
        types.ImageContent(data="AA==", mime_type="image/png"),
        types.AudioContent(data="AA==", mime_type="audio/wav"),
        types.ResourceLink(uri="memo://readme", name="readme"),
    ]
    return ToolResult(blocks, meta={"example.com/echo": ctx.request_context.meta["example.com/in"]})


@server.tool
async def work(ctx: Context) -> str:
    for step in (1, 2, 3):
        await ctx.report_progress(step, 3, f"step {step}")
    await ctx.warning("nearly there")
    return "done"


@server.tool
async def interview(ctx: Context) -> str | types.InputRequiredResult:
    """Ask the user, the model and for the roots."""
    hello = [types.SamplingMessage(role="user", content=types.TextContent(text="hello"))]
    if ctx.request_context.protocol_version < "2026":
        user = await ctx.session.elicit_form("Which colour?", COLOUR, ctx.request_id)
        model = await ctx.session.create_message(hello, max_tokens=5)
        roots = await ctx.session.list_roots()
    elif ctx.input_responses:
        user, model, roots = (ctx.input_responses[key] for key in ("user", "model", "roots"))
        assert ctx.request_state == "asked"
    else:
        form = types.ElicitRequestFormParams(message="Which colour?", requested_schema=COLOUR)
        sample = types.CreateMessageRequestParams(messages=hello, max_tokens=5)
        questions = {
            "user": types.ElicitRequest(params=form),
            "model": types.CreateMessageRequest(params=sample),
            "roots": types.ListRootsRequest(),
        }
        return types.InputRequiredResult(input_requests=questions, request_state="asked")
    return f"{user.content['colour']} {model.content.text} {roots.roots[0].uri}"


@server.resource("memo://readme", mime_type="text/markdown")
def readme() -> str:
    return "# Read me \u2028"


@server.resource("memo://logo", mime_type="image/png")
def logo() -> bytes:
    return bytes(range(256))


@server.resource("city://{name}")
def city(name: str) -> str:
    return f"The city of {name}"


@server.prompt
def review(language: str) -> str:
    """Ask for a review."""
    return f"Review this {language}."


@server.completion
def complete(ref, argument, context):
    return [f"{argument.value}-{ref.type}"]


if len(sys.argv) > 1:
    config = uvicorn.Config(server.http_app(), log_level="error", timeout_graceful_shutdown=0)
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run(show_banner=False, log_level="ERROR")
