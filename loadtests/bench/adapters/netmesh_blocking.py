"""netmesh's blocking facade, on both sides."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from loadtests.bench.job import Job
from loadtests.bench.keys import PSK
from loadtests.bench.meter import Driver, blocking
from netmesh import Access, BlockingMesh


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    with BlockingMesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        mesh.serve("answer", job.workload.responder(), access=Access.PUBLIC)
        yield str(mesh.contact)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    with BlockingMesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        yield blocking(partial(mesh.connect(address).call, "answer"))
