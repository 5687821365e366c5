"""A relay's state as Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from netmesh.node.metrics import counter, gauge
from netmesh.protocol.relay import DROPS
from netmesh.transport.relay_server import RelayServer
from netmesh.wire.relay import Refusal


def relay_metrics(server: RelayServer) -> Iterator[Metric]:
    relay = server.relay
    yield gauge("relay_registrations", "Endpoints registered now.", len(relay.registry.by_address))
    yield gauge("relay_tunnels", "TCP connections open now.", server.open_tunnels)
    yield counter("relay_registrations_accepted", "Registrations accepted.", relay.accepted)
    refused = {each.name.lower(): relay.refusals[each] for each in Refusal if each}
    yield counter("relay_registrations_refused", "Registrations refused.", refused, "reason")
    yield counter("relay_forwarded_datagrams", "Datagrams passed on.", relay.forwarded_packets)
    yield counter("relay_forwarded_bytes", "Bytes in those datagrams.", relay.forwarded_bytes)
    drops = {reason: relay.drops[reason] for reason in DROPS}
    yield counter("relay_dropped", "Datagrams or trains thrown away.", drops, "reason")
