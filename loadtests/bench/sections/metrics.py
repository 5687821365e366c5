"""What counting calls costs. The effect is near the noise, so it takes many short pairs of runs."""

import statistics

from loadtests.bench import report
from loadtests.bench.trials import NETMESH, Bench, Contender, Trial
from loadtests.bench.workload import Workload

_COUNTING = Contender("netmesh, metrics on", "netmesh_sdk", ("metrics",), ours=True)
_ROUNDS = 6


def run(bench: Bench) -> None:
    report.heading("Metrics", "64 B calls, 64 in flight, with metrics on at both ends or neither.")
    off, on = Trial(NETMESH, Workload(64)), Trial(_COUNTING, Workload(64))
    costs = []
    for number in range(_ROUNDS):
        outcomes = bench.compare([off, on] if number % 2 else [on, off], seconds=0.6)
        report.problems(outcomes)
        pairs = zip(outcomes[off].samples, outcomes[on].samples, strict=True)
        costs += [1 - counted.rate / plain.rate for plain, counted in pairs if plain.rate]
    low, cost, high = statistics.quantiles(costs)
    row = [f"{cost:.1%}", f"{low:.1%} to {high:.1%}", str(len(costs)), report.verdict(cost < 0.05)]
    report.table(["Median cost", "Quartiles", "Pairs", "Under 5%"], [row])
