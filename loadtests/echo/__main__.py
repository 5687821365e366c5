"""The provider that the users call by default: `python -m loadtests.echo DIRECTORY`.

It keeps the keys of a mesh of its own in the directory. Once it listens, it writes `config.toml`
there, whose default profile attaches to it as its owner, and prints one line of JSON.
"""

import argparse
import asyncio
import json
import secrets
import signal
import sys
from pathlib import Path

import tomli_w

from loadtests.echo import CONFIG, SERVICE, STREAM_SERVICE
from netmesh import Mesh, NetMeshError, Stream, load_identity
from netmesh.base import files
from netmesh.base.loops import new_event_loop
from netmesh.base.secret_files import read_secret
from netmesh.store.identity_file import IdentityFile


async def _echo(request: bytes) -> bytes:
    return request


async def _echo_stream(stream: Stream) -> None:
    async for item in stream:
        await stream.send(item)


async def _serve(directory: Path, bind: str, host: str | None) -> None:
    psk_file, identity_file = directory / "mesh.psk", directory / "identity.toml"
    if not psk_file.exists():
        files.write(psk_file, secrets.token_bytes(32))
    if not identity_file.exists():
        IdentityFile.generate().save(identity_file)
    psk = read_secret(psk_file)
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with Mesh(bind=bind, psk=psk, identity=load_identity(identity_file)) as mesh:
        mesh.serve(SERVICE, _echo)
        mesh.serve_stream(STREAM_SERVICE, _echo_stream)
        contact = mesh.contact
        profile = {
            "identity": str(identity_file),
            "psk_hex": psk.hex(),
            "node_addr": f"{host}:{contact.address.port}" if host else str(contact.address),
            "node_id": str(contact.node_id),
            "node_pubkey": contact.noise_key.hex(),
        }
        files.write(directory / CONFIG, tomli_w.dumps({"default": profile}).encode())
        print(json.dumps({"contact": str(contact)}), flush=True)
        await stopped.wait()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m loadtests.echo", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--bind", default="127.0.0.1:0", metavar="IP:PORT")
    parser.add_argument("--host", help="The name or address at which callers reach this machine.")
    options = parser.parse_args()
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(_serve(options.directory.absolute(), options.bind, options.host))
    except NetMeshError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}; give a directory that this user can write")


if __name__ == "__main__":
    main()
