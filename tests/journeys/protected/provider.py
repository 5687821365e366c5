"""Serves `protected.echo` to one kind of caller, and records whom each run was for."""

import asyncio
import dataclasses
import json
import sys
from pathlib import Path

from pydantic import BaseModel, Field

from netmesh import Mesh, OrgAccess, OrgCaller


class Request(BaseModel):
    message: str = Field(min_length=1)


class Response(BaseModel):
    message: str
    caller: dict[str, str]


async def echo(caller: OrgCaller, request: Request) -> Response:
    verified = {name: value.hex() for name, value in dataclasses.asdict(caller).items()}
    response = Response(message=request.message, caller=verified)
    with Path("record").open("a") as record:
        print(response.model_dump_json(), file=record)
    return response


async def main(bind, access):
    async with Mesh.joined("node", bind=bind) as mesh:
        tool = mesh.serve_org("protected.echo", OrgAccess[access], echo)
        schemas = {"input_schema": tool.input_schema, "output_schema": tool.output_schema}
        print(json.dumps({"contact": str(mesh.contact), "schemas": schemas}), flush=True)
        await asyncio.to_thread(sys.stdin.read)


asyncio.run(main(*sys.argv[1:]))
