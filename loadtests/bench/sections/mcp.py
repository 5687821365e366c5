"""MCP tool calls from a raw host to a raw server, through each bridge."""

from loadtests.bench import comparison, report
from loadtests.bench.comparison import Measure
from loadtests.bench.report import Figure
from loadtests.bench.trials import Bench, Contender, Trial
from loadtests.bench.workload import MB, Workload

_MEASURES = [
    Measure("32 in flight", Workload(32), report.CALL_RATE, required=5),
    Measure("Round trip, p50", Workload(1), report.P50, required=1),
    Measure("1 MB result, p50", Workload(1, reply_size=MB), Figure("p50", "ms", 1e3), required=0.2),
]

_OURS = Contender("netmesh", "mcp_mesh", ours=True)
_ORIGINAL = Contender("net-mesh", "mcp_mesh", ("original",))
_CONTENDERS = [
    Contender("no bridge (the limit)", "mcp_direct"),
    _OURS,
    _ORIGINAL,
    Contender("mcp-proxy, unencrypted", "mcp_proxy"),
]


def run(bench: Bench) -> None:
    report.heading(
        "MCP",
        "A raw host calls a raw server's tool with 64 B of text. Both meshes run `mcp serve` and "
        "`wrap --listen`, and are called through `net_invoke_capability`.",
    )
    outcomes = bench.compare(
        Trial(contender, measure.workload) for measure in _MEASURES for contender in _CONTENDERS
    )
    comparison.show(outcomes, _MEASURES, _OURS, [_ORIGINAL])
