"""The health of a node's servers, as metrics."""

from collections.abc import Callable, Iterator

from prometheus_client.metrics_core import CounterMetricFamily, Metric

from netmesh.contracts.tool import JsonObject
from netmesh.node.metrics import gauge


def server_metrics(report: Callable[[], list[JsonObject]]) -> Iterator[Metric]:
    rows = {row["name"]: row for row in report()}
    for name, state, about in (
        ("mcp_server_up", "running", "1 while a server runs and is not in a crash loop."),
        ("mcp_server_crash_loop", "crash_loop", "1 while a server keeps failing."),
    ):
        yield gauge(name, about, {k: row["state"] == state for k, row in rows.items()}, "server")
    restarts = CounterMetricFamily(
        "netmesh_mcp_server_restarts", "Starts after a failure.", labels=["server"]
    )
    for name, row in rows.items():
        restarts.add_metric([name], row["restarts"])
    yield restarts
