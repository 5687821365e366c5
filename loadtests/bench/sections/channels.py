"""Channel delivery, beside nats-py."""

from loadtests.bench import comparison, report
from loadtests.bench.comparison import Measure
from loadtests.bench.trials import Bench, Contender, Trial
from loadtests.bench.workload import Workload

PACKAGES = {"nats-server": "nats-server"}

_RATE = report.Figure("rate", "messages/s")
_MEASURES = [
    Measure("64 B, bursts of 1,000", Workload(1000), _RATE, required=1),
    Measure("64 B, bursts of 64", Workload(64), _RATE, required=1),
    Measure("64 B alone, p50", Workload(1), report.P50),
]


def run(bench: Bench) -> None:
    for subscribers, title in (("1", "one subscriber"), ("10", "ten subscribers")):
        report.heading(
            f"Channels, {title}",
            "One process carries the messages. Another holds the publisher and the subscribers, "
            "each on its own connection. A message counts once every subscriber has it.",
        )
        ours = Contender("netmesh", "netmesh_channel", (subscribers,), ours=True)
        nats = Contender("nats-py, TLS", "nats_channel", (subscribers,))
        trials = (Trial(each, measure.workload) for each in (ours, nats) for measure in _MEASURES)
        comparison.show(bench.compare(trials, seconds=0.6), _MEASURES, ours, [nats])
