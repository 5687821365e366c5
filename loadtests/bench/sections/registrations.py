"""What one relay costs as its registrations multiply."""

import sys

from loadtests.bench import crowd, deployment, report, usage
from loadtests.bench.processes import started
from loadtests.bench.trials import Bench
from netmesh.transport.relay_link import KEEPALIVE

_SIZES = (10, 100, 1_000, 10_000)
_MAX_MIB = 300


def run(bench: Bench) -> None:
    sizes, seconds = (_SIZES[:2], KEEPALIVE) if bench.quick else (_SIZES, 2 * KEEPALIVE)
    report.heading(
        "Registrations",
        f"One `relay serve` gains registrations, each from a socket and an address of its own. At "
        f"each size they idle for {seconds:g} s, and then a random sample must be reached.",
    )
    rows = []
    with (
        deployment.relay("127.0.0.1") as (pid, address),
        started([sys.executable, "-m", "loadtests.bench.registrants", address]) as registrants,
    ):
        for size in sizes:
            crowd.ask(registrants, "grow", size)
            percent = usage.cpu_percent(pid, seconds)
            reached = crowd.ask(registrants, "check")
            peak = usage.peak_mib(pid)
            memory = [f"{usage.rss_mib(pid):.0f} MiB", f"{peak:.0f} MiB"]
            verdict = report.verdict(peak < _MAX_MIB)
            rows.append([f"{size:,}", str(reached), f"{percent:.1f}%", *memory, verdict])
    header = ["Registrations", "Reached", "Idle CPU", "RSS", "Peak RSS", f"Under {_MAX_MIB} MiB"]
    report.table(header, rows)
