"""As `netmesh_joined`, with a provider that is supervised as `up` is, and holds a replica."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from loadtests.bench import deployment
from loadtests.bench.adapters import netmesh_joined
from loadtests.bench.job import Job
from loadtests.bench.supervised import supervision
from netmesh import Access

connect = netmesh_joined.connect


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    token, subnet, _ = job.options
    respond = job.workload.responder()

    async def answer(request: bytes) -> bytes:
        return respond(request)

    async with await deployment.device(token, f"{subnet}.1") as mesh:
        mesh.require_discovery().watch()
        async with (operations := supervision(mesh)).running(None):
            while not operations.agent.report.replicas:
                await asyncio.sleep(0.02)
            mesh.serve("answer", answer, access=Access.PUBLIC)
            await mesh.announce(name := uuid.uuid4().hex, Access.PUBLIC)
            yield name
