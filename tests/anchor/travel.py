"""An MCP server on the official SDK, so that the console meets schemas as generators write them."""

import asyncio
from pathlib import Path
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import TextContent
from pydantic import BaseModel, Field

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
DOT = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"

server = MCPServer("travel")


class Stop(BaseModel):
    city: str
    nights: int = 1
    then: "Stop | None" = None


@server.tool()
def find_trains(
    origin: Annotated[str, Field(description="The city to leave from.")],
    destination: str,
    seats: Annotated[int, Field(ge=1, le=9)] = 1,
    travel_class: Literal["first", "second"] = "second",
) -> dict[str, Any]:
    """Find today's next train between two cities, with its fare."""
    fare = {"amount": 42.5 * seats, "currency": "EUR", "class": travel_class}
    return {"from": origin, "to": destination, "departs": "09:12", "direct": True, "fare": fare}


@server.tool()
def plan_trip(
    stops: list[Stop],
    flexible: bool,
    budget: float | None = None,
    home: Stop | None = None,
    extras: dict[str, Any] | None = None,
) -> str:
    """Plan a trip through several cities."""
    return '{"booking": 12345678901234567891}'


@server.tool()
async def watch_fares(context: Context) -> str:
    """Watch the fares until cancelled."""
    await context.report_progress(1, 4, "Asking the first operator")
    try:
        await asyncio.Event().wait()
    finally:
        Path("cancelled").touch()


@server.tool(description=MARKUP, structured_output=False)
def brochure(page: Annotated[Literal[MARKUP, "gone"], Field(description=MARKUP)]):
    if page == "gone":
        raise ValueError(MARKUP)
    return [TextContent(type="text", text=page), Image(data=DOT, format="gif")]


if __name__ == "__main__":
    server.run()
