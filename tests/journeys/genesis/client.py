"""The official MCP client on `genesismesh-mcp`. Each line of stdin is [tool, arguments]."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def main(config):
    server = StdioServerParameters(command="genesismesh-mcp", args=["--config", config])
    async with Client(server) as client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            result = await client.call_tool(*json.loads(line))
            print(json.dumps(result.structured_content), flush=True)


asyncio.run(main(sys.argv[1]))
