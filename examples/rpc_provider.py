"""Serve `echo` to every member of the mesh until stopped. The first line printed is the contact."""

import argparse
import asyncio
import os
import signal
from pathlib import Path

import uvloop

from netmesh import Access, Mesh, load_identity, load_psk


async def echo(request: bytes) -> bytes:
    return request


async def main(options: argparse.Namespace) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    mesh = Mesh(
        bind=options.bind,
        psk=load_psk(options.psk_file),
        identity=load_identity(options.identity) if options.identity else None,
        # The image sets this variable, and its health check asks that address.
        metrics_addr=os.environ.get("NET_MESH_METRICS_ADDR"),
    )
    # Before the node opens, so that it is never ready without its service.
    mesh.serve("echo", echo, access=Access.PUBLIC)
    async with mesh:
        print(mesh.contact, flush=True)
        await stop.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--psk-file", type=Path, required=True, help="holds 64 hex digits")
    parser.add_argument("--identity", help="without one, the contact changes at each start")
    parser.add_argument("--bind", default="127.0.0.1:7700", metavar="IP:PORT")
    uvloop.run(main(parser.parse_args()))
