"""Two devices that join a running mesh. The options are the token, their subnet, and the path.

A run fails unless the calls are on that path after the warm-up, and again at the end.
"""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from loadtests.bench import deployment
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver, Meter, awaiting
from loadtests.bench.processes import ChildError
from netmesh import Access


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    token, subnet, _ = job.options
    respond = job.workload.responder()

    async def answer(request: bytes) -> bytes:
        return respond(request)

    async with await deployment.device(token, f"{subnet}.1") as mesh:
        mesh.serve("answer", answer, access=Access.PUBLIC)
        await mesh.announce(name := uuid.uuid4().hex, Access.PUBLIC)
        yield name


@asynccontextmanager
async def connect(job: Job, name: str) -> AsyncIterator[Driver]:
    token, subnet, path = job.options
    async with await deployment.device(token, f"{subnet}.2") as mesh:
        peer = await mesh.find(name)
        await peer.connect()
        drive = awaiting(partial(peer.call, "answer"))

        async def drive_on_path(meter: Meter) -> None:
            await drive(meter)
            if peer.path != path:
                raise ChildError(f"the path is {peer.path}, not {path}")

        yield drive_on_path
