"""What a daemon that floods its stderr, and a `log tail` that has stalled, cost a node's calls."""

import asyncio
import json
import os
import statistics
import time
from pathlib import Path
from unittest import mock

from loadtests.bench import deployment, mcp_server, report, usage
from loadtests.bench.keys import NET_MESH
from loadtests.bench.processes import started
from loadtests.bench.trials import Bench
from netmesh import Mesh

_HOST = "127.0.0.1"
_IN_FLIGHT = 32
_SECONDS = 0.5
_FLOOD = 'yes "a line of the length that a server might log for a request" >&2 & exec "$@"'


def run(bench: Bench) -> None:
    report.heading(
        "Logs",
        f"Calls to a raw MCP server under `up`, {_IN_FLIGHT} in flight. A second daemon is silent, "
        "or writes to stderr as fast as it is read. The tail's output is never read.",
    )
    rounds = 2 if bench.quick else 8
    with mock.patch.dict(os.environ, NET_MESH_LOG="server=off"):
        rows = [asyncio.run(_measure(floods, rounds)) for floods in (False, True)]
    header = ["Daemon", "Node's CPU between calls", "No tail", "Stalled tail", "Under 5%"]
    report.table(header, rows)


async def _measure(floods: bool, rounds: int) -> list[str]:
    operator = deployment.Operator(_HOST, "--services", _services_file(floods))
    command = [NET_MESH, "log", "tail", "--state-dir", operator.directory]
    alone, tailed = [], []
    with operator.running() as pid:
        async with await deployment.device(operator.invite(2), _HOST) as mesh:
            await mesh.find("raw")
            await _call_rate(mesh)
            cpu = await asyncio.to_thread(usage.cpu_percent, pid, 2)
            for _ in range(rounds):
                alone.append(await _call_rate(mesh))
                with started(command) as tail:
                    tail.receive()
                    tailed.append(await _call_rate(mesh))
    rates = [statistics.median(each) for each in (alone, tailed)]
    verdict = report.verdict(rates[1] > 0.95 * rates[0])
    shown = map(report.CALL_RATE.show, rates)
    return ["floods" if floods else "silent", f"{cpu:.0f}%", *shown, verdict]


def _services_file(floods: bool) -> str:
    server = mcp_server.command(64)
    other = ["sh", "-c", _FLOOD, "sh", *server] if floods else server
    entries = {
        name: {"command": argv[0], "args": argv[1:], "allow": "members"}
        for name, argv in (("raw", server), ("other", other))
    }
    (path := Path("tails.json")).write_text(json.dumps({"mcpServers": entries}))
    return str(path)


async def _call_rate(mesh: Mesh) -> float:
    began, tool = time.monotonic(), f"raw/{mcp_server.tool_name(0)}"

    async def caller() -> int:
        calls = 0
        while time.monotonic() - began < _SECONDS:
            await mesh.call(tool, {"text": "x" * 64})
            calls += 1
        return calls

    counts = await asyncio.gather(*(caller() for _ in range(_IN_FLIGHT)))
    return sum(counts) / (time.monotonic() - began)
