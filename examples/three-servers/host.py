"""An MCP host, on the official SDK, that uses three servers through one entry.

    python host.py http://gateway:8931/mcp /run/netmesh/token

It prints a line of JSON for each round of requests. It connects once, and never again.
"""

import asyncio
import json
import sys
import time
from pathlib import Path

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

PAUSE = 0.5


async def invoke(client: Client, cap_id: str, **arguments: object) -> str:
    wanted = {"cap_id": cap_id, "arguments": arguments}
    result = await client.call_tool("net_invoke_capability", wanted)
    if result.is_error:
        raise RuntimeError(result.content[0].text)
    return result.content[0].text


async def one_round(client: Client) -> dict[str, object]:
    now = await invoke(client, "time/get_current_time", timezone="Asia/Tokyo")
    memo = await client.read_resource("memo://insights")
    prompt = await client.get_prompt("sqlite_mcp-demo", {"topic": "tea"})
    return {
        "time": json.loads(now)["datetime"],
        "query": await invoke(client, "sqlite/read_query", query="SELECT 6 * 7 AS answer"),
        "power": await invoke(client, "calculator/calculate", expression="2 ** 10"),
        "resource": memo.contents[0].text,
        "prompt": prompt.description,
        "prompts": sorted(each.name for each in (await client.list_prompts()).prompts),
    }


async def main(url: str, token_file: str) -> None:
    headers = {"Authorization": f"Bearer {Path(token_file).read_text().strip()}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as web,
        Client(streamable_http_client(url, http_client=web), cache=None) as client,
    ):
        while True:
            began = time.time()
            try:
                outcome = await one_round(client)
            except (MCPError, RuntimeError) as error:
                outcome = {"error": str(error)}
            print(json.dumps({"began": began, **outcome}), flush=True)
            await asyncio.sleep(PAUSE)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
