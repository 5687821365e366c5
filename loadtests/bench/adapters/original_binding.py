"""The original's Python binding, with raw bytes and a plain handler. Option: `sync` calls."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from net import AsyncMeshRpc, Identity, MeshRpc, NetMesh

from loadtests.bench.job import Job
from loadtests.bench.keys import PSK
from loadtests.bench.meter import Driver, awaiting, blocking

_CALLER_SEED = bytes([1]) * 32
_SETTLE = 0.1


def new_mesh(seed: bytes | None = None) -> NetMesh:
    return NetMesh("127.0.0.1:0", PSK.hex(), identity_seed=seed, permissive_channels=True)


def listen(mesh: NetMesh, caller_seed: bytes) -> str:
    def accept() -> None:
        # A node must know who will dial it, and cannot start until that handshake is over.
        mesh.accept(Identity.from_seed(caller_seed).node_id)
        mesh.start()

    threading.Thread(target=accept, daemon=True).start()
    return f"{mesh.local_addr} {mesh.public_key} {mesh.node_id}"


async def dial(mesh: NetMesh, address: str) -> int:
    host, key, node_id = address.split()
    mesh.connect(host, key, int(node_id))
    mesh.start()
    await asyncio.sleep(_SETTLE)  # The server starts only now, and gives no sign of it.
    return int(node_id)


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    mesh = new_mesh()
    with MeshRpc(mesh).serve("answer", job.workload.responder()):
        yield listen(mesh, _CALLER_SEED)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    node_id = await dial(mesh := new_mesh(_CALLER_SEED), address)
    if "sync" in job.options:
        yield blocking(partial(MeshRpc(mesh).call, node_id, "answer"))
    else:
        yield awaiting(partial(AsyncMeshRpc(mesh).call, node_id, "answer"))
