"""Calls through the SDK, beside other encrypted RPC libraries for Python."""

from loadtests.bench import comparison, report
from loadtests.bench.comparison import Measure
from loadtests.bench.trials import GRPC, NETMESH, Bench, Contender, Trial
from loadtests.bench.workload import MB, Workload

PACKAGES = {"nats-server": "nats-server"}

_MANY, _ONE, _BULK = _ALL = Workload(64), Workload(1), Workload(4, reply_size=MB)

_MEASURES = [
    Measure("64 B, 64 in flight", _MANY, report.CALL_RATE, required=2),
    Measure("64 B round trip, p50", _ONE, report.P50, required=1),
    Measure("64 B round trip, p99", _ONE, report.P99),
    Measure("1 MB replies, 4 in flight", _BULK, report.bandwidth(MB), required=1),
]

# A library has a row for each configuration that could be its fastest in some measure.
_ENTRIES = {
    NETMESH: _ALL,
    Contender("netmesh, blocking facade", "netmesh_blocking", ours=True): _ALL,
    Contender("net-mesh binding, async", "original_binding"): _ALL,
    Contender("net-mesh binding, sync", "original_binding", ("sync",)): (_MANY, _ONE),
    Contender("nats-py, TLS", "nats_tls"): _ALL,
    Contender("nats-py, TLS, own inbox", "nats_tls", ("inbox",)): (_MANY, _ONE),
    Contender("zenoh, TLS, pipelined", "zenoh_tls"): (_MANY, _BULK),
    Contender("zenoh, TLS, threads", "zenoh_tls", ("threads",)): (_MANY,),
    Contender("zenoh, TLS, callbacks", "zenoh_tls", ("callbacks",)): (_BULK,),
    Contender("zenoh, TLS, low latency", "zenoh_tls", ("lowlatency",)): (_ONE,),
    GRPC: _ALL,
}


def run(bench: Bench) -> None:
    report.heading("RPC", "Each ratio is to the best peer in that measure.")
    outcomes = bench.compare(
        Trial(contender, workload)
        for contender, workloads in _ENTRIES.items()
        for workload in workloads
    )
    comparison.show(outcomes, _MEASURES, NETMESH, [each for each in _ENTRIES if not each.ours])
