"""Two mcp-proxy processes with plain HTTP between them. Option: `streamablehttp`, or else SSE."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from loadtests.bench import mcp_server
from loadtests.bench.job import Job
from loadtests.bench.mcp_host import hosting
from loadtests.bench.meter import Driver, calling_back
from loadtests.bench.processes import Command, await_listener, free_port, started

# Its own script has no way to choose the event loop.
_ON_UVLOOP = """
import asyncio, uvloop
from mcp_proxy.__main__ import main
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
main()
"""


def _proxy(job: Job, *arguments: str) -> Command:
    return [Path(job.peers, "python"), "-c", _ON_UVLOOP, "--log-level", "ERROR", *arguments]


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    port, server = free_port(), mcp_server.command(job.workload.reply_size)
    with started(_proxy(job, "--port", str(port), "--", *server)):
        await_listener(port)
        yield f"http://127.0.0.1:{port}"


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    transport, path = ("streamablehttp", "mcp") if "streamablehttp" in job.options else ("sse",) * 2
    with hosting(_proxy(job, "--transport", transport, f"{address}/{path}")) as host:
        yield calling_back(host.submit)
