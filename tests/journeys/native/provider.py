"""An SDK provider, which publishes its tool once it reads a line, and records each run."""

import asyncio
import json
import sys
from pathlib import Path

from pydantic import BaseModel, Field

from netmesh import Access, Mesh


class Request(BaseModel):
    message: str = Field(min_length=1)


class Response(BaseModel):
    message: str
    provider: int


async def main(bind):
    psk = bytes.fromhex(Path("mesh.psk").read_text())
    async with Mesh(bind=bind, psk=psk) as mesh:

        async def native_echo(request: Request) -> Response:
            with Path("record").open("a") as record:
                print(request.message, file=record)
            return Response(message=request.message, provider=mesh.identity.node_id)

        contact = mesh.contact
        keys = {"node_id": contact.node_id, "key": contact.noise_key.hex(), "contact": str(contact)}
        print(json.dumps(keys), flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        tool = mesh.serve_tool(native_echo, access=Access.PUBLIC, server="native")
        print(json.dumps([tool.input_schema, tool.output_schema]), flush=True)
        await asyncio.to_thread(sys.stdin.read)


asyncio.run(main(sys.argv[1]))
