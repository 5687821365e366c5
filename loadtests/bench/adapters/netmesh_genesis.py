"""netmesh between two enrolled nodes. Option: `governed` calls a governed tool."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from loadtests.bench import keys
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver, awaiting
from netmesh import Access, Mesh, load_identity, tool

CAPABILITY = "bench/echo"


def state_of(identity: Path) -> Path:
    return identity.with_suffix(".genesis")


@asynccontextmanager
async def _enrolled(identity: Path) -> AsyncIterator[Mesh]:
    async with Mesh(bind="127.0.0.1:0", psk=keys.PSK, identity=load_identity(identity)) as mesh:
        mesh.use_genesis(state_of(identity))
        yield mesh


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    respond = job.workload.responder()

    async def answer(request: bytes) -> bytes:
        return respond(request)

    @tool(governed=True)
    async def echo(text: str) -> str:
        return respond(text.encode()).decode()

    async with _enrolled(keys.PROVIDER) as mesh:
        if "governed" in job.options:
            mesh.serve_tool(echo, server="bench", access=Access.genesis("client"))
        else:
            mesh.serve("answer", answer, access=Access.genesis("client"))
        yield str(mesh.contact)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    async with _enrolled(keys.CONSUMER) as mesh:
        peer = await mesh.connect(address)

        async def governed(request: bytes) -> bytes:
            reply = await mesh.tools(peer).call_typed(CAPABILITY, {"text": request.decode()}, str)
            return reply.encode()

        if "governed" in job.options:
            await governed(b"")  # The first loads the core and fetches the attestation.
            yield awaiting(governed)
        else:
            yield awaiting(partial(peer.call, "answer"))
