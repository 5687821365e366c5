"""A provider whose services misbehave: `faulty_provider.py PSK_FILE RECORD`.

It prints its contact, and adds a byte to RECORD for each call of `upper`.
"""

import asyncio
import itertools
import json
import os
import signal
import sys
from pathlib import Path

from netmesh import Access, Mesh


async def main(psk_file, record):
    calls = itertools.count(1)

    async def upper(request):
        record.write(b".")
        return request.upper()

    async def wrong_once(request):
        return request[:-1] + b"?" if next(calls) == 2 else request

    async def die(request):
        if next(calls) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return request

    async def lose_an_item(stream):
        await anext(stream)
        async for item in stream:
            await stream.send(item)

    async with Mesh(bind="127.0.0.1:0", psk=psk_file.read_bytes()) as mesh:
        for handler in (upper, wrong_once, die):
            mesh.serve(handler.__name__, handler, access=Access.PUBLIC)
        mesh.serve_stream("lose_an_item", lose_an_item, access=Access.PUBLIC)
        print(json.dumps(str(mesh.contact)), flush=True)
        await asyncio.Event().wait()


with Path(sys.argv[2]).open("wb", buffering=0) as file:
    asyncio.run(main(Path(sys.argv[1]), file))
