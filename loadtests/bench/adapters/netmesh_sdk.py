"""netmesh's SDK.

Options: `plain` sends without offloads, `stream` makes each call an item, `metrics` counts at
both ends, and `ip=ADDRESS` binds there and not on loopback.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from loadtests.bench.job import Job
from loadtests.bench.keys import PSK
from loadtests.bench.meter import Driver, awaiting
from netmesh import Access, Mesh, Stream
from netmesh.transport.udp import UdpNetwork


def _mesh(job: Job) -> Mesh:
    network = UdpNetwork(offload="plain" not in job.options)
    metrics = "127.0.0.1:0" if "metrics" in job.options else None
    return Mesh(bind=f"{job.ip}:0", psk=PSK, network=network, metrics_addr=metrics)


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    respond = job.workload.responder()

    async def answer(request: bytes) -> bytes:
        return respond(request)

    async def pour(stream: Stream) -> None:
        [(_, item)] = job.workload.exchanges()
        while True:  # The reader's leaving cancels this.
            await stream.send(item)

    async with _mesh(job) as mesh:
        mesh.serve("answer", answer, access=Access.PUBLIC)
        mesh.serve_stream("pour", pour, access=Access.PUBLIC)
        yield str(mesh.contact)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    async with _mesh(job) as mesh:
        peer = await mesh.connect(address)
        if "stream" in job.options:
            async with peer.stream("pour") as stream:
                yield awaiting(lambda _: anext(stream))
        else:
            yield awaiting(partial(peer.call, "answer"))
