"""What netmesh costs while it does nothing, and how long an offline command takes."""

import asyncio
import statistics
import sys
from pathlib import Path
from time import perf_counter

import psutil
import uvloop

from loadtests.bench import bridge, keys, mcp_server, report, usage
from loadtests.bench.mcp_host import Host
from loadtests.bench.meter import Meter, calling_back
from loadtests.bench.processes import STARTUP, ChildError, output_of
from loadtests.bench.trials import Bench
from loadtests.bench.workload import SMALL, Workload
from netmesh.mcp.upstream import warden

_MAX_MIB, _MAX_PERCENT, _MAX_START_RATIO = 70, 0.2, 1.25
_SETTLE = 1

_BASELINE = "minimal typer command"
_COMMANDS = {
    _BASELINE: [sys.executable, Path(__file__).parents[1] / "minimal_typer.py", "--name", "x"],
    "`version`": [keys.NET_MESH, "version"],
    "`identity show`": [keys.NET_MESH, "identity", "show", keys.PROVIDER],
    "`mcp pin list`": [keys.NET_MESH, "mcp", "pin", "list"],
}


def run(bench: Bench) -> None:
    seconds, starts = (3, 5) if bench.quick else (30, 30)
    report.heading(
        "Footprint",
        f"`mcp serve` is attached to `wrap`, makes one call, and both idle for {seconds} s. "
        f"Start-up is the median of {starts} interleaved runs, from start to exit.",
    )
    report.table(["Idle", "Measured", "Target", "Verdict"], uvloop.run(_idle_rows(seconds)))
    report.table(["Start-up", "Time", "Ratio", "Target", "Verdict"], _start_rows(starts))


async def _idle_rows(seconds: float) -> list[list[str]]:
    with (
        bridge.wrapping(keys.NET_MESH, mcp_server.command(SMALL)) as (wrap_pid, connection),
        bridge.serving(keys.NET_MESH, connection) as host,
    ):
        processes = {
            "`wrap` and its warden": [wrap_pid, _warden_of(wrap_pid)],
            "`mcp serve`": [host.pid],
        }
        await _call_once(host)
        await asyncio.sleep(_SETTLE)
        before = {name: sum(map(usage.cpu_seconds, pids)) for name, pids in processes.items()}
        await asyncio.sleep(seconds)
        rows = []
        for name, pids in processes.items():
            mib = sum(map(usage.rss_mib, pids))
            percent = 100 * (sum(map(usage.cpu_seconds, pids)) - before[name]) / seconds
            rows += [
                [f"{name}, RSS", f"{mib:.1f} MiB", *_under(mib, _MAX_MIB, " MiB")],
                [f"{name}, CPU", f"{percent:.2f}% of a core", *_under(percent, _MAX_PERCENT, "%")],
            ]
        await _call_once(host)  # A process that had died would look very frugal.
    return rows


def _warden_of(wrap_pid: int) -> int:
    """It has left the tree of `wrap`, but its last argument starts the mark of the server."""
    [server] = psutil.Process(wrap_pid).children()
    ending = [warden.__file__, server.environ()[warden.VARIABLE].partition(".")[0]]
    everyone = psutil.process_iter(["cmdline"])
    [pid] = [each.pid for each in everyone if (each.info["cmdline"] or [])[-2:] == ending]
    return pid


async def _call_once(host: Host) -> None:
    meter = Meter(Workload(1), seconds=0, grace=STARTUP)
    await calling_back(host.submit)(meter)
    if problem := meter.sample().problem:
        raise ChildError(problem)


def _start_rows(starts: int) -> list[list[str]]:
    times: dict[str, list[float]] = {name: [] for name in _COMMANDS}
    for _ in range(1 + starts):
        for name, command in _COMMANDS.items():
            began = perf_counter()
            output_of(*command)
            times[name].append(perf_counter() - began)
    # The first start of each warms the caches.
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    rows = []
    for name, median in medians.items():
        ratio = median / medians[_BASELINE]
        judged = ["", ""] if name == _BASELINE else _under(ratio, _MAX_START_RATIO, "x")
        rows.append([name, f"{report.number(median * 1e3)} ms", f"{ratio:.2f}x", *judged])
    return rows


def _under(value: float, limit: float, unit: str) -> list[str]:
    return [f"at most {limit:g}{unit}", report.verdict(value <= limit)]
