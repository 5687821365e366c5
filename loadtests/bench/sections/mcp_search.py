"""Search over many tools, as a host sees it."""

import statistics
from time import perf_counter

from loadtests.bench import bridge, mcp_server, report
from loadtests.bench.keys import NET_MESH
from loadtests.bench.processes import Child, ChildError, started
from loadtests.bench.trials import Bench
from loadtests.bench.workload import SMALL

_TOOLS = 10_000
_REQUIRED = 0.02
_REPEATS = 10
_QUERIES = {
    "One rare word": "04711",
    "No word": "",
    "A word that every tool has": "benchmark",
    "A sentence of such words": "a tool that answers text with another, from benchmark 04711",
    "Words that each fit a tenth": "000 001 002 003 004 005 006 007 008 009",
}


def _search(server: Child, query: str) -> float:
    params = {"name": "net_search_capabilities", "arguments": {"query": query}}
    began = perf_counter()
    server.send({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    answer = server.receive()
    seconds = perf_counter() - began
    if not answer["result"].get("structuredContent"):
        raise ChildError(f"the search for {query!r} found nothing: {answer}")
    return seconds


def run(bench: Bench) -> None:
    report.heading(
        "MCP search",
        f"A raw host searches {_TOOLS:,} tools through `mcp serve`, and gets the first page.",
    )
    with (
        bridge.wrapping(NET_MESH, mcp_server.command(SMALL, _TOOLS)) as (_, wrap),
        started([NET_MESH, "mcp", "serve", *bridge.consumer_flags(wrap)]) as server,
    ):
        first = _search(server, "tool")
        rows = [["The first, with start-up, fetching and indexing", _ms(first), "", ""]]
        for label, query in _QUERIES.items():
            times = [_search(server, query) for _ in range(_REPEATS * bench.runs)]
            median = statistics.median(times)
            required = f"under {_REQUIRED * 1e3:g} ms"
            rows.append([label, _ms(median), required, report.verdict(median < _REQUIRED)])
    report.table(["Query", "Median", "Required now", "Verdict"], rows)


def _ms(seconds: float) -> str:
    return f"{report.number(seconds * 1e3)} ms"
