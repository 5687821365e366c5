"""What types cost a small call."""

from loadtests.bench import comparison, report
from loadtests.bench.comparison import Measure
from loadtests.bench.trials import NETMESH, Bench, Contender, Trial
from loadtests.bench.workload import Workload

_TYPED = Contender("netmesh, typed", "netmesh_typed", ours=True)
_MEASURES = [
    Measure("64 B, 64 in flight", Workload(64), report.CALL_RATE, required=0.5),
    Measure("64 B round trip, p50", Workload(1), report.P50),
]


def run(bench: Bench) -> None:
    report.heading("Typed calls", "A model of three fields each way, beside raw bytes.")
    outcomes = bench.compare(
        Trial(contender, measure.workload)
        for contender in (NETMESH, _TYPED)
        for measure in _MEASURES
    )
    comparison.show(outcomes, _MEASURES, _TYPED, [NETMESH])
