"""`net-mesh relay serve`: a blind relay."""

from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.descriptors import allow_many_sockets
from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import option
from netmesh.cli.output import Output
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.values import parse_count

if TYPE_CHECKING:
    from netmesh.protocol.registry import Quotas
    from netmesh.transport.relay_server import RelayServer


def serve(
    invocation: Invocation,
    bind: Annotated[str, option("--bind", "IP:PORT", "The address to serve, on UDP and on TCP.")],
    metrics: MetricsOptions,
    allow_issuer: Annotated[
        list[str] | None,
        option(
            "--allow-issuer",
            "HEX|file:PATH",
            "Serve only the mesh of this issuer, or of those in a file. Default: any mesh.",
        ),
    ] = None,
    max_registrations: Annotated[
        str, option("--max-registrations", "N", "Endpoints in all; a quarter for one host.")
    ] = "100000",
    max_channels: Annotated[
        str, option("--max-channels-per-registration", "N", "Peers that one may be sending to.")
    ] = "8192",
    max_rate: Annotated[
        str, option("--max-mib-per-second", "N", "What one registration may send.")
    ] = "512",
) -> object:
    """Pass encrypted traffic between the nodes of a mesh that cannot reach each other.

    The relay holds no key and no state, and sees only ciphertext. It never lets one mesh reach
    another.
    """
    from netmesh.cli.profiles import parse_bind
    from netmesh.cli.stopping import run_until_stopped
    from netmesh.protocol.registry import Quotas

    quotas = Quotas(
        parse_count(max_registrations, "--max-registrations"),
        parse_count(max_channels, "--max-channels-per-registration"),
        parse_count(max_rate, "--max-mib-per-second") * MIB,
    )
    issuers = [issuer for text in allow_issuer or () for issuer in _issuers(text)]
    place, monitor = parse_bind(bind, "--bind"), metrics.address()
    work = partial(_serve, place, issuers, quotas, monitor, invocation.output)
    return run_until_stopped(lambda: work, hosted=True)


def _issuers(text: str) -> list[bytes]:
    from netmesh.base import files, paths
    from netmesh.store.documents import Document

    kind, _, name = text.strip().partition(":")
    if kind.lower() != "file":
        return [ids.parse_hex(text, "--allow-issuer")]
    with files.open_regular(path := paths.expand(name)) as file:
        document = Document(path, files.read_bounded(file, path, MIB), UsageError)
    issuers = []
    for number, line in enumerate(document.text.splitlines(), 1):
        if line := line.partition("#")[0].strip():
            with document.blame(partial(int, number)):
                issuers.append(ids.parse_hex(line, "an issuer"))
    if not issuers:  # An empty list must not turn into "serve anyone".
        raise UsageError(
            f"{path} names no issuer; `net-mesh enrollment init --out` writes such a file"
        )
    return issuers


async def _serve(
    bind: HostPort, issuers: list[bytes], quotas: "Quotas", monitor: HostPort | None, output: Output
) -> None:
    import asyncio

    from netmesh.transport.relay_server import serve_relay
    from netmesh.transport.udp import UdpNetwork

    allow_many_sockets()
    async with AsyncExitStack() as cleanup:
        server = await cleanup.enter_async_context(serve_relay(UdpNetwork(), bind, issuers, quotas))
        ready: dict[str, object] = {"event": "ready", "relay": str(server.socket.local)}
        if monitor:
            from netmesh.node.monitor import Monitor
            from netmesh.node.relay_metrics import relay_metrics

            serving = Monitor(partial(relay_metrics, server), lambda: None).serving(monitor)
            ready["metrics"] = str(await cleanup.enter_async_context(serving))
        output.event(ready)
        try:
            await asyncio.Event().wait()
        finally:
            output.event({"event": "stopped", "relay": ready["relay"], **_totals(server)})


def _totals(server: "RelayServer") -> dict[str, int]:
    relay = server.relay
    registrations = relay.registry.by_address.values()
    return {
        "channels": sum(len(each.channels) for each in registrations),
        "dropped": relay.drops.total(),
        "forwarded_bytes": relay.forwarded_bytes,
        "forwarded_packets": relay.forwarded_packets,
        "refused": relay.refusals.total(),
        "registrations": len(registrations),
        "registrations_accepted": relay.accepted,
        "splice_bytes": server.tunnels["bytes"],
        "splices": server.tunnels["opened"],
        "tunnels": server.open_tunnels,
    }
