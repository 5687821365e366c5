"""No bridge: the host starts the server itself. This is the limit of the two."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from loadtests.bench import mcp_server
from loadtests.bench.job import Job
from loadtests.bench.mcp_host import hosting
from loadtests.bench.meter import Driver, calling_back


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    yield "stdio"


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    with hosting(mcp_server.command(job.workload.reply_size)) as host:
        yield calling_back(host.submit)
