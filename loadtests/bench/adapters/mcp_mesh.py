"""`mcp serve` attached to `wrap --listen`. Option: `original`, for its program and not ours."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from loadtests.bench import bridge, mcp_server
from loadtests.bench.job import Job
from loadtests.bench.keys import NET_MESH
from loadtests.bench.meter import Driver, calling_back


def _program(job: Job) -> Path:
    return Path(job.peers, "net-mesh") if "original" in job.options else NET_MESH


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    server = mcp_server.command(job.workload.reply_size)
    with bridge.wrapping(_program(job), server) as (_, connection):
        yield json.dumps(connection)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    with bridge.serving(_program(job), json.loads(address)) as host:
        yield calling_back(host.submit)
