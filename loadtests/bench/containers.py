"""Measure RPC between two containers against loopback, and print Markdown.

It stands apart from the other sections, which run in a namespace that is theirs alone. Exits 1 if a
call fails or is wrong. A missed target is printed, and is no failure.
"""

import argparse
import os
import sys
from pathlib import Path

from loadtests.bench import report
from loadtests.bench.job import Job
from loadtests.bench.meter import Sample
from loadtests.bench.network import Loss
from loadtests.bench.trials import Outcome
from loadtests.bench.workload import MB, Workload
from netmesh_harness import CheckFailed, HarnessError, Host, Lab, Machine, Topology

_TARGET = 0.7
_GRACE = 3
_MEASURES = {
    "64 B, 64 in flight": (Workload(64), report.CALL_RATE),
    "64 B, one at a time": (Workload(1), report.CALL_RATE),
    "1 MB replies, 4 in flight": (Workload(4, reply_size=MB), report.bandwidth(MB)),
}
_WORKER = (
    *("adapters/netmesh_sdk.py", "job.py", "keys.py", "meter.py"),
    *("processes.py", "worker.py", "workload.py"),
)


def _sample(server: Machine, client: Machine, workload: Workload, seconds: float) -> Sample:
    def worker(host: Machine) -> list[str]:
        options = [] if server is client else [f"ip={host.ip}"]
        job = Job("netmesh_sdk", options, workload, seconds / 3, seconds, _GRACE, peers="")
        return ["python", "-m", "loadtests.bench.worker", job.encode()]

    serving = server.start(*worker(server))
    calling = client.start(*worker(client), serving.json())
    sample = Sample(**calling.json())
    if not sample.problem:
        calling.write("measure\n")
        sample = Sample(**calling.json())
    for process in (calling, serving):
        process.close_input()
        process.wait()
    return sample


def _measure(runs: int, seconds: float) -> dict[str, tuple[Outcome, Outcome]]:
    files = {f"loadtests/bench/{name}": Path(__file__).parent / name for name in _WORKER}
    outcomes = {name: (Outcome(Loss(0)), Outcome(Loss(0))) for name in _MEASURES}
    with Lab(Topology(Host("a", files=files), Host("b", files=files)), "containers") as lab:
        for _ in range(runs):
            for name, (workload, _) in _MEASURES.items():
                for outcome, client in zip(outcomes[name], lab, strict=True):
                    outcome.samples.append(_sample(lab["a"], client, workload, seconds))
    return outcomes


def _row(name: str, loopback: Outcome, across: Outcome) -> list[str]:
    figure = _MEASURES[name][1]
    cells = [name, figure.cell(loopback), figure.cell(across)]
    if loopback.problems or across.problems:
        return [*cells, "", report.verdict(False)]
    share = across.median("rate") / loopback.median("rate")
    return [*cells, f"{share:.0%}", report.verdict(share >= _TARGET)]


def main() -> None:
    parser = argparse.ArgumentParser("make bench-containers", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one short run, for development")
    runs, seconds = (1, 0.5) if parser.parse_args().quick else (5, 1.0)
    load = os.getloadavg()[0]
    try:
        outcomes = _measure(runs, seconds)
    except (HarnessError, CheckFailed) as error:
        sys.exit(f"bench: {error}")
    report.heading(
        "RPC between containers",
        "Two processes of the node image: in one container, on its loopback; and in two, with a "
        "router between. Every link has MTU 1500. Runs are warmed up and interleaved, and each "
        f"figure is the median of {runs}. The load average at the start was {load:.2f}.",
    )
    header = ["", "Loopback", "Two containers", "Share", f"At least {_TARGET:.0%}"]
    report.table(header, (_row(name, *pair) for name, pair in outcomes.items()))
    if problems := [one for pair in outcomes.values() for each in pair for one in each.problems]:
        sys.exit("\n".join(f"bench: FAILED: {problem}" for problem in problems))


if __name__ == "__main__":
    main()
