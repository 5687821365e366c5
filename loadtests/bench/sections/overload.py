"""A provider that one caller offers ten times its capacity, while another asks for little."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import uvloop

from loadtests.bench import bridge, keys, mcp_server, report
from loadtests.bench.mcp_host import TOOL
from loadtests.bench.overload import COST, SERVICE, offer
from loadtests.bench.processes import started
from loadtests.bench.trials import Bench
from loadtests.bench.workload import SMALL
from netmesh import Mesh, Peer, Status, load_identity

_KINDS = {
    "pool": "waits for one of 8 connections",
    "cpu": "computes",
    "mixed": "waits, then computes",
    "threads": "blocks a thread",
    "mcp": "a wrapped MCP server, one call at a time",
}
_REQUEST = b'{"arguments":{"text":"%b"}}' % (b"x" * SMALL)
_TIMEOUT = 2.0
_BUSY = 128
"""Calls in flight that keep each of these providers at its capacity."""


@contextmanager
def _provider(kind: str) -> Iterator[tuple[str, str]]:
    """Yield its contact and its service."""
    if kind == "mcp":
        server = mcp_server.command(SMALL, work_us=int(COST * 1e6))
        with bridge.wrapping(keys.NET_MESH, server) as (_, wrap):
            yield f"{wrap['node_id']}@{wrap['bind']}#{wrap['node_pubkey']}", f"tool/bench/{TOOL}"
    else:
        with started([sys.executable, "-m", "loadtests.bench.overload", kind]) as child:
            yield child.receive(), SERVICE


async def _capacity(peer: Peer, service: str) -> float:
    clock, ends = asyncio.get_running_loop().time, []

    async def keep_calling() -> None:
        for _ in range(5):
            await peer.call(service, _REQUEST)
            ends.append(clock())

    await peer.call(service, _REQUEST)
    began = clock()
    await asyncio.gather(*(keep_calling() for _ in range(_BUSY)))
    return len(ends) / (ends[-1] - began)


async def _row(kind: str, warm_up: float, seconds: float) -> list[str]:
    with _provider(kind) as (contact, service):
        async with (
            Mesh(psk=keys.PSK, identity=load_identity(keys.CONSUMER)) as one,
            Mesh(psk=keys.PSK, identity=load_identity(keys.PROVIDER)) as other,
        ):
            peers = [await mesh.connect(contact) for mesh in (one, other)]
            capacity = await _capacity(peers[0], service)
            calls = [partial(peer.call, service, _REQUEST, timeout=_TIMEOUT) for peer in peers]
            greedy, modest = await asyncio.gather(
                offer(calls[0], 10 * capacity, warm_up, seconds),
                offer(calls[1], capacity / 20, warm_up, seconds),
            )
    kept = (greedy.rate + modest.rate) / capacity
    return [
        _KINDS[kind],
        f"{report.number(capacity)} calls/s",
        f"{kept:.0%}",
        f"{greedy.share(Status.BACKPRESSURE):.0%}",
        f"{greedy.share(Status.TIMEOUT):.0%}",
        f"{modest.share(Status.OK):.0%} in {report.number(modest.median * 1000)} ms",
        report.verdict(kept >= 0.8 and modest.share(Status.OK) >= 0.99),
    ]


def run(bench: Bench) -> None:
    report.heading(
        "Overload",
        "One caller starts calls at ten times the provider's capacity, and another at a twentieth "
        f"of it. Each call has a timeout of {_TIMEOUT:g} s. The first 4 s are not counted.",
    )
    report.table(
        ["Handler", "Capacity", "Rate kept", "Shed", "Timed out", "Other caller served", "Verdict"],
        [uvloop.run(_row(kind, 4, 1 if bench.quick else 4)) for kind in _KINDS],
    )
