"""A node's state as Prometheus metrics, read at each scrape. docs/observability.md lists them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from statistics import median

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric

from netmesh.protocol.drops import Drop
from netmesh.rpc.meters import BOUNDS, Meters, Tally
from netmesh.rpc.switchboard import Switchboard
from netmesh.wire.status import Status

_BUCKET_NAMES = (*map(str, BOUNDS), "+Inf")
_REFUSALS = (Status.DENIED, Status.NOT_FOUND, Status.BACKPRESSURE, Status.TOO_LARGE)


def counter(name: str, about: str, value: float | Mapping[str, float], label: str = "") -> Metric:
    return _family(CounterMetricFamily, name, about, value, label)


def gauge(name: str, about: str, value: float | Mapping[str, float], label: str = "") -> Metric:
    return _family(GaugeMetricFamily, name, about, value, label)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    about: str,
    value: float | Mapping[str, float],
    label: str,
) -> Metric:
    if not isinstance(value, Mapping):
        return kind(f"netmesh_{name}", about, value)
    family = kind(f"netmesh_{name}", about, labels=[label])
    for key, each in value.items():
        family.add_metric([key], each)
    return family


def node_metrics(switchboard: Switchboard, meters: Meters) -> Iterator[Metric]:
    yield from _transport(switchboard)
    yield from _calls(switchboard, meters)
    yield from _queues(switchboard)


def _transport(switchboard: Switchboard) -> Iterator[Metric]:
    endpoint = switchboard.driver.endpoint
    connections = switchboard.links.keys()
    paths = Counter(link.path for link in switchboard.links.values())
    yield gauge(
        "sessions",
        "Live connections, by path.",
        dict.fromkeys(("direct", "relay", "relay_tcp"), 0) | paths,
        "path",
    )
    yield counter("handshakes", "Completed handshakes, rekeying included.", endpoint.handshakes)
    times = [connection.sender.recovery.rtt.smoothed for connection in connections]
    spread = {"median": median(times), "max": max(times)} if times else {}
    yield gauge("round_trip_seconds", "Smoothed round trip of live connections.", spread, "stat")
    totals = endpoint.totals
    yield counter("path_changes", "Connections that moved to a new address.", totals["moves"])
    yield counter("records_sent", "Records of data sent, resends included.", totals["records"])
    yield counter("records_lost", "Records of data declared lost.", totals["lost"])
    yield counter("sent_bytes", "Bytes in those records.", totals["bytes"])
    drops = {str(reason): endpoint.drops[reason] for reason in Drop}
    yield counter("dropped_datagrams", "Datagrams thrown away.", drops, "reason")


def _calls(switchboard: Switchboard, meters: Meters) -> Iterator[Metric]:
    served = CounterMetricFamily(
        "netmesh_calls_served", "Calls and streams that ran here.", labels=["service", "status"]
    )
    for service, tally in meters.served.items():
        for status, count in tally.outcomes.items():
            served.add_metric([service, status], count)
    yield served
    by_service = (([service], tally) for service, tally in meters.served.items())
    yield _histogram("calls_served_seconds", "From arrival to reply.", ["service"], by_service)
    yield counter("calls_made", "Calls that this node made.", meters.made.outcomes, "status")
    yield _histogram("calls_made_seconds", "From call to outcome.", [], [([], meters.made)])
    refusals = dict.fromkeys(_REFUSALS, 0) | dict(switchboard.gate.refusals)
    reasons = {Status(status).name.lower(): count for status, count in refusals.items()}
    yield counter("calls_refused", "Calls turned away before any handler.", reasons, "reason")
    denials = {str(reason): count for reason, count in switchboard.gate.denials.items()}
    yield counter("admission_denials", "Calls denied or ended, by their fault.", denials, "reason")


def _histogram(
    name: str, about: str, labels: list[str], tallies: Iterable[tuple[list[str], Tally]]
) -> Metric:
    family = HistogramMetricFamily(f"netmesh_{name}", about, labels=labels)
    for values, tally in tallies:
        buckets = list(zip(_BUCKET_NAMES, accumulate(tally.buckets), strict=True))
        family.add_metric(values, buckets, tally.seconds)
    return family


def _queues(switchboard: Switchboard) -> Iterator[Metric]:
    links = switchboard.links.values()
    depths = {
        "handlers_running": sum(len(link.handlers.running) for link in links),
        "calls_queued": sum(len(link.handlers.waiting) for link in links),
        "calls_in_flight": sum(len(link.calls.replies) + len(link.calls.streams) for link in links),
        "calls_waiting": switchboard.calls_waiting,
        "socket_backlog": switchboard.driver.socket.backlog,
    }
    yield gauge("queue_depth", "Items in each queue.", depths, "queue")
    held = sum(link.batcher.held for link in links)
    yield gauge("unacknowledged_bytes", "Bytes held until peers acknowledge them.", held)
