"""Discovery and joining in protocol time, on the simulated network."""

from functools import partial

from loadtests.bench import report, simulation
from loadtests.bench.simulation import IDLE, ROUND_TRIP, TOOLS, Growth
from loadtests.bench.trials import Bench

_SIZES = (10, 100, 1_000)
_KINDS = {
    "public": "Public address",
    "preserving": "Port-preserving NAT",
    "random": "Random NAT",
    "blocked": "UDP blocked",
}
_LIMIT = 1
_SPREAD = 1.1
"""Idle traffic counts as level within this factor of the smallest mesh's."""


def run(bench: Bench) -> None:
    report.heading(
        "Mesh",
        f"Real nodes on the simulated network, with a round trip of {ROUND_TRIP * 1e3:g} ms. Times "
        f"are the protocol's own, since computing takes none there. Each provider has {TOOLS} "
        f"tools. Idle traffic is sent plus received, over {IDLE} s.",
    )
    rows = []
    for kind, title in _KINDS.items():
        seconds, path = simulation.run(partial(simulation.first_call, kind))
        rows.append([title, f"`{path}`", f"{seconds:.2f} s", report.verdict(seconds < _LIMIT)])
    report.table(["Every node has", "Path", "Join to first reply", f"Under {_LIMIT} s"], rows)

    sizes = _SIZES[:2] if bench.quick else _SIZES
    runs = [simulation.run(partial(simulation.growth, size)) for size in sizes]
    report.table(
        ["Providers", *(f"{size:,}" for size in sizes), "Target", "Verdict"],
        [
            _times("All have joined and announced", runs, "joined"),
            _times("Every node lists every provider", runs, "listed"),
            _times("A search finds every tool", runs, "found"),
            _times("A search finds a new tool", runs, "new_tool", judged=True),
            _times("Every node lists the change", runs, "new_tool_listed", judged=True),
            _traffic("Idle provider", runs, "provider", judged=True),
            _traffic("Idle consumer, after searching", runs, "consumer", judged=True),
            _traffic("Idle operator", runs, "operator"),
        ],
    )


def _times(title: str, runs: list[Growth], field: str, judged: bool = False) -> list[str]:
    times = [getattr(each, field) for each in runs]
    verdict = [f"under {_LIMIT} s", report.verdict(max(times) < _LIMIT)] if judged else ["", ""]
    return [title, *(f"{each:.2f} s" for each in times), *verdict]


def _traffic(title: str, runs: list[Growth], field: str, judged: bool = False) -> list[str]:
    rates = [getattr(each, field) for each in runs]
    is_level = all(max(column) <= _SPREAD * column[0] for column in zip(*rates, strict=True))
    cells = [f"{report.number(each.datagrams)}, {report.number(each.size)} B" for each in rates]
    verdict = ["level", report.verdict(is_level)] if judged else ["", ""]
    return [f"{title}: datagrams and bytes a second", *cells, *verdict]
