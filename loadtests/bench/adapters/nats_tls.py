"""nats-py's request and reply, through a nats-server with TLS on both legs.

Option: `inbox` publishes with a reply subject and matches the replies itself, which saves the
random token that `request` makes for each call.
"""

import asyncio
import itertools
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg

from loadtests.bench import keys
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver, awaiting
from loadtests.bench.processes import await_listener, free_port, started


async def _client(url: str) -> Client:
    tls = ssl.create_default_context(cafile=keys.AUTHORITY)
    return await nats.connect(url, tls=tls, allow_reconnect=False, skip_subject_validation=True)


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    respond, port = job.workload.responder(), free_port()
    listen = ["--addr", "127.0.0.1", "--port", str(port), "--log", "nats.log"]
    tls = ["--tls", "--tlscert", keys.CERTIFICATE, "--tlskey", keys.PRIVATE_KEY]

    async def answer(message: Msg) -> None:
        await client.publish(message.reply, respond(message.data))

    with started(["nats-server", *listen, *tls]):
        await_listener(port)
        client = await _client(url := f"tls://127.0.0.1:{port}")
        await client.subscribe("answer", cb=answer)
        await client.flush()
        yield url


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    client = await _client(address)

    async def call(request: bytes) -> bytes:
        return (await client.request("answer", request, timeout=None)).data

    yield awaiting(await _inbox_caller(client) if "inbox" in job.options else call)


async def _inbox_caller(client: Client) -> Callable[[bytes], Awaitable[bytes]]:
    loop, inbox, numbers = asyncio.get_running_loop(), client.new_inbox(), itertools.count()
    waiting: dict[str, asyncio.Future[bytes]] = {}

    async def deliver(message: Msg) -> None:
        waiting.pop(message.subject).set_result(message.data)

    async def call(request: bytes) -> bytes:
        subject = f"{inbox}.{next(numbers)}"
        waiting[subject] = reply = loop.create_future()
        await client.publish("answer", request, reply=subject)
        return await reply

    await client.subscribe(f"{inbox}.*", cb=deliver)
    return call
