"""nats-py's publish and subscribe, with a TLS connection for the publisher and each subscriber."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from nats.aio.msg import Msg

from loadtests.bench import fan_out
from loadtests.bench.adapters.nats_tls import _client, serve
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver

__all__ = ["connect", "serve"]


def _reader(inbox: fan_out.Inbox) -> Callable[[Msg], Awaitable[None]]:
    async def read(message: Msg) -> None:
        inbox.add(message.data)

    return read


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    inboxes = fan_out.inboxes(job)
    clients = [await _client(address) for _ in inboxes]
    for client, inbox in zip(clients, inboxes, strict=True):
        await client.subscribe("telemetry", cb=_reader(inbox))
        await client.flush()
    publisher = await _client(address)
    yield fan_out.bursts(partial(publisher.publish, "telemetry"), inboxes)
