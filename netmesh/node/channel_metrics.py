"""The metrics of the channels that a node serves, and of its gateway."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client.metrics_core import Metric

from netmesh.node.metrics import counter, gauge
from netmesh.services.channels.carrier import Carrier
from netmesh.services.channels.gateway import Barrier, Gateway


def channel_metrics(carriers: Mapping[str, Carrier], gateway: Gateway) -> Iterator[Metric]:
    def each(figure: Callable[[Carrier], int]) -> tuple[dict[str, float], str]:
        return {name: figure(carrier) for name, carrier in carriers.items()}, "channel"

    if not carriers:
        return
    yield gauge("channel_subscribers", "Subscriptions now.", *each(lambda c: len(c.subscribers)))
    yield gauge("channel_backlog_bytes", "Kept for late readers.", *each(lambda c: c.backlog.size))
    yield counter("channel_published", "Messages taken.", *each(lambda c: c.published))
    yield counter("channel_sent", "Messages, for each subscriber.", *each(lambda c: c.sent))
    yield counter("channel_missed", "Messages lost to late readers.", *each(lambda c: c.missed))
    yield counter("gateway_forwarded", "Messages sent across subnets.", gateway.forwarded)
    dropped = {str(reason): float(gateway.dropped[reason]) for reason in Barrier}
    yield counter("gateway_dropped", "Messages kept from another subnet.", dropped, "reason")
