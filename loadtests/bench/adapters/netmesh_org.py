"""netmesh's protected calls, with raw bytes. Option: `floors` holds many revocations."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from loadtests.bench import keys
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver, awaiting
from netmesh import Mesh, OrgAccess, OrgCredentials, load_identity
from netmesh.authority.facts import decode_fact


@asynccontextmanager
async def _member(job: Job, identity: Path) -> AsyncIterator[Mesh]:
    async with Mesh(bind="127.0.0.1:0", psk=keys.PSK, identity=load_identity(identity)) as mesh:
        mesh.install_org_authority(keys.authority_of(identity))
        if "floors" in job.options:  # In memory, since other trials use the same directory.
            data = keys.MANY_FLOORS.read_bytes()
            mesh.verifier.trust.facts.add(decode_fact(data), data)
        yield mesh


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    respond = job.workload.responder()

    async def answer(request: bytes) -> bytes:
        return respond(request)

    async with _member(job, keys.PROVIDER) as mesh:
        mesh.serve("answer", answer, access=mesh.org_access("answer", OrgAccess.SameOrg))
        yield str(mesh.contact)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    async with _member(job, keys.CONSUMER) as mesh:
        peer = await mesh.org(OrgCredentials.load(keys.DISPATCHER)).connect(address, "answer")
        yield awaiting(partial(peer.call, "answer"))
