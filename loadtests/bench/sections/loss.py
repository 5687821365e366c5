"""Small calls while the kernel drops packets at random."""

import statistics

from loadtests.bench import network, report
from loadtests.bench.trials import GRPC, NETMESH, Bench, Outcome, Trial
from loadtests.bench.workload import Workload

PACKAGES = {"nft": "nftables", "ethtool": "ethtool"}

_WORKLOAD = Workload(16)
_SECONDS, _GRACE = 1.5, 5


def run(bench: Bench) -> None:
    report.heading(
        "Calls under loss",
        f"64 B calls, {_WORKLOAD.in_flight} in flight, with offloads off. Loss starts after the "
        f"handshake and the warm-up. A call succeeds if it is answered within {_GRACE} s of the "
        "run's end, and only those count in the times. Counts are totals over the runs.",
    )
    trials = [Trial(each, _WORKLOAD, loss) for loss in (1, 5, 20) for each in (NETMESH, GRPC)]
    with network.single_packets():
        outcomes = bench.compare(trials, _SECONDS, _GRACE)
    report.table(
        ["Loss each way", "", "Packets dropped", "Calls succeeded", "Rate", "p50", "p99"],
        ([f"{each.loss}%", each.contender.name, *_cells(outcomes[each])] for each in trials),
    )
    report.problems(outcomes)


def _cells(outcome: Outcome) -> list[str]:
    loss = outcome.loss
    share = f" ({loss.dropped / loss.seen:.1%})" if loss.seen else ""
    started = sum(sample.started for sample in outcome.samples)
    succeeded = sum(sample.succeeded for sample in outcome.samples)
    cells = [f"{loss.dropped:,} of {loss.seen:,}{share}", f"{succeeded:,} of {started:,}"]
    # Unanswered calls are a result here, so a run that has some still counts.
    samples = [sample for sample in outcome.samples if sample.succeeded]
    for figure in (report.CALL_RATE, report.P50, report.P99):
        values = [getattr(sample, figure.field) for sample in samples]
        cells.append(figure.show(statistics.median(values)) if values else "fails")
    return cells
