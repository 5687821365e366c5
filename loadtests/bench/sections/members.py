"""What one operator costs as its members multiply, and how soon they return after it crashes."""

import os
import signal
import sys
import time

from loadtests.bench import crowd, deployment, report, usage
from loadtests.bench.processes import started
from loadtests.bench.trials import Bench

_SIZES = (10, 100, 1_000)
_MAX_MIB = 300
_SETTLE = 2
_MEMBERS = (sys.executable, "-m", "loadtests.bench.members")


def run(bench: Bench) -> None:
    sizes, seconds = (_SIZES[:2], 4) if bench.quick else (_SIZES, 8)
    report.heading(
        "Members",
        f"One `up --enroll`, and members that each announce a service and watch the directory. "
        f"They idle for {seconds} s, and then the operator is killed and at once restarted. The "
        f"members share one process, so their work is part of each time.",
    )
    columns = [_measure(size, seconds) for size in sizes]
    rows = ([title, *(column[title] for column in columns)] for title in columns[0])
    report.table(["Members", *(f"{size:,}" for size in sizes)], rows)


def _measure(size: int, seconds: float) -> dict[str, str]:
    operator, figures = deployment.Operator("127.0.0.1"), {}
    with (
        operator.running() as pid,
        deployment.memory_directory() as states,
        started([*_MEMBERS, operator.invite(size), states]) as nodes,
    ):
        began = time.monotonic()
        crowd.ask(nodes, "grow", size)
        figures["All have joined and list each other"] = _since(began)
        figures["Operator's CPU time until then"] = f"{usage.cpu_seconds(pid):.1f} s"
        time.sleep(_SETTLE)
        crowd.ask(nodes, "mark")
        figures["Idle CPU"] = f"{usage.cpu_percent(pid, seconds):.1f}%"
        crowd.ask(nodes, "check_unmoved")
        began = time.monotonic()
        crowd.ask(nodes, "spread_news")
        figures["A new service is listed, and called"] = _since(began)
        figures["RSS"], peak = f"{usage.rss_mib(pid):.0f} MiB", usage.peak_mib(pid)

        os.kill(pid, signal.SIGKILL)
        began = time.monotonic()
        with operator.running() as pid:
            crowd.ask(nodes, "await_return")
            figures["After the kill: all are attached again"] = _since(began)
            crowd.ask(nodes, "spread_news")
            figures["After the kill: a new service is listed, and called"] = _since(began)
            figures["Operator's CPU time since the kill"] = f"{usage.cpu_seconds(pid):.1f} s"
            peak = max(peak, usage.peak_mib(pid))
    figures["Peak RSS, of either run"] = f"{peak:.0f} MiB"
    return figures | {f"Under {_MAX_MIB} MiB": report.verdict(peak < _MAX_MIB)}


def _since(began: float) -> str:
    return f"{time.monotonic() - began:.2f} s"
