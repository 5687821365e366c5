"""Calls through the SDK, first by hand and then with the bindings in `python/`."""

import asyncio
import json
import sys
from pathlib import Path

from pydantic import BaseModel, ValidationError
from python.native_echo import NativeEchoRequest, call_native_echo

from netmesh import Mesh, RpcError


class Response(BaseModel):
    message: str
    provider: int


async def main(bind, contact):
    seen = {}
    async with Mesh(bind=bind, psk=bytes.fromhex(Path("mesh.psk").read_text())) as mesh:
        mesh.attach(await mesh.connect(contact))
        try:
            await mesh.call("native_echo", {"message": 7})
        except RpcError as error:
            seen["malformed"] = [error.status, "message" in error.message]
        seen["typed"] = dict(await mesh.call_typed("native_echo", {"message": "typed"}, Response))
        try:
            NativeEchoRequest(message="")
        except ValidationError as error:
            seen["invalid"] = error.errors()[0]["loc"]
        reply = await call_native_echo(mesh, NativeEchoRequest(message="generated"))
        seen["generated"] = {"message": reply.message, "provider": reply.provider}
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
