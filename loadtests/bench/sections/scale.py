"""netmesh alone, with more calls, larger messages, streams and larger catalogues."""

import json
import statistics
from time import perf_counter

from loadtests.bench import bridge, mcp_server, report
from loadtests.bench.keys import NET_MESH
from loadtests.bench.processes import ChildError, output_of
from loadtests.bench.report import CALL_RATE, Figure, bandwidth
from loadtests.bench.trials import NETMESH, Bench, Contender, Trial
from loadtests.bench.workload import MB, SMALL, Workload

_KIB, _MIB = 1 << 10, 1 << 20
_PLAIN = Contender("netmesh, plain sends", "netmesh_sdk", ("plain",), ours=True)
_STREAM = Contender("netmesh, stream", "netmesh_sdk", ("stream",), ours=True)


def _bulk(contender: Contender, workload: Workload) -> tuple[Trial, Figure]:
    return Trial(contender, workload), bandwidth(max(workload.request_size, workload.reply_size))


_ROWS = {
    "64 B calls, 640 in flight": (Trial(NETMESH, Workload(640)), CALL_RATE),
    "10 MB replies, 4 in flight": _bulk(NETMESH, Workload(4, reply_size=10 * MB)),
    "64 MiB replies, 1 in flight": _bulk(NETMESH, Workload(1, reply_size=64 * _MIB)),
    "1 MB requests, 4 in flight": _bulk(NETMESH, Workload(4, request_size=MB)),
    "1 MB replies, 4 in flight, plain sends": _bulk(_PLAIN, Workload(4, reply_size=MB)),
    "One stream of 64 B items": (Trial(_STREAM, Workload(1, 0, SMALL)), Figure("rate", "items/s")),
    "One stream of 64 KiB items": _bulk(_STREAM, Workload(1, 0, 64 * _KIB)),
}
_CATALOGUES = (1, 1_000, 10_000)


def run(bench: Bench) -> None:
    report.heading(
        "Scale", "`cap search` is timed from its start to its exit, and asks for the last tool."
    )
    outcomes = bench.compare(trial for trial, _ in _ROWS.values())
    rows = [[title, figure.cell(outcomes[trial])] for title, (trial, figure) in _ROWS.items()]
    runs = [[_time_search(tools) for tools in _CATALOGUES] for _ in range(bench.runs)]
    for tools, times in zip(_CATALOGUES, zip(*runs, strict=True), strict=True):
        median = report.number(statistics.median(times) * 1e3)
        rows.append([f"`cap search` in a catalogue of {tools:,}", f"{median} ms"])
    report.table(["Measure", "netmesh"], rows)
    report.problems(outcomes)


def _time_search(tools: int) -> float:
    wanted = mcp_server.tool_name(tools - 1)
    with bridge.wrapping(NET_MESH, mcp_server.command(SMALL, tools)) as (_, connection):
        began = perf_counter()
        answer = output_of(NET_MESH, "cap", "search", wanted, *bridge.consumer_flags(connection))
        elapsed = perf_counter() - began
    if [row["cap_id"] for row in json.loads(answer)] != [bridge.cap_id(connection, wanted)]:
        raise ChildError(f"`cap search` among {tools} tools answered {answer[:200]}")
    return elapsed
