"""Many slow MCP calls at once."""

import asyncio
import statistics
from time import perf_counter

import uvloop

from loadtests.bench import bridge, mcp_server, report
from loadtests.bench.keys import NET_MESH
from loadtests.bench.mcp_host import Host
from loadtests.bench.trials import Bench
from loadtests.bench.workload import SMALL, payload

_CALLS = 500
_DELAY_MS = 100
_REQUIRED = 1.0
_PATIENCE = 30


async def _burst(host: Host, calls: int, bench: Bench) -> float:
    requests = [payload(SMALL, seed) for seed in range(calls)]
    replies = [asyncio.get_running_loop().create_future() for _ in requests]
    began = perf_counter()
    for request, reply in zip(requests, replies, strict=True):
        host.submit(request, reply.set_result)
    if await asyncio.wait_for(asyncio.gather(*replies), _PATIENCE) != requests:
        bench.failures.append("a call of the MCP burst failed or had the wrong reply")
    return perf_counter() - began


async def _measure(bench: Bench) -> float:
    server = mcp_server.command(SMALL, delay_ms=_DELAY_MS)
    with bridge.wrapping(NET_MESH, server) as (_, wrap), bridge.serving(NET_MESH, wrap) as host:
        await _burst(host, 1, bench)
        return statistics.median([await _burst(host, _CALLS, bench) for _ in range(bench.runs)])


def run(bench: Bench) -> None:
    report.heading(
        "Concurrent MCP calls",
        f"A raw host sends {_CALLS} calls at once to a tool that takes {_DELAY_MS} ms.",
    )
    seconds = uvloop.run(_measure(bench))
    report.table(
        ["First call to last reply", "Required now", "Verdict"],
        [
            [
                f"{report.number(seconds)} s",
                f"under {_REQUIRED:g} s",
                report.verdict(seconds < _REQUIRED),
            ]
        ],
    )
