"""The HTTP front beside mcp-proxy's."""

from loadtests.bench import comparison, report
from loadtests.bench.comparison import Measure
from loadtests.bench.trials import Bench, Contender, Trial
from loadtests.bench.workload import Workload

_MEASURES = [
    Measure("32 in flight", Workload(32), report.CALL_RATE, required=2),
    Measure("Round trip, p50", Workload(1), report.P50),
]
_OURS = Contender("netmesh", "mcp_http", ours=True)
_PROXY = Contender("mcp-proxy", "mcp_http", ("proxy",))


def run(bench: Bench) -> None:
    report.heading(
        "MCP over HTTP",
        "A raw Streamable HTTP host calls a raw server's tool with 64 B of text. mcp-proxy runs "
        "the server itself. netmesh checks a token, and reaches it through the mesh and `wrap`.",
    )
    outcomes = bench.compare(
        Trial(contender, measure.workload) for measure in _MEASURES for contender in (_OURS, _PROXY)
    )
    comparison.show(outcomes, _MEASURES, _OURS, [_PROXY])
