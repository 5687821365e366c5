"""grpc.aio's unary calls over TLS, with raw bytes in place of protobuf."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from loadtests.bench import keys
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver, awaiting

_OPTIONS = [("grpc.enable_retries", 0), ("grpc.enable_channelz", 0)]
_CERTIFIED_NAME = ("grpc.ssl_target_name_override", "127.0.0.1")


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    respond = job.workload.responder()

    async def answer(request: bytes, _: grpc.aio.ServicerContext) -> bytes:
        return respond(request)

    methods = {"Answer": grpc.unary_unary_rpc_method_handler(answer)}
    handler = grpc.method_handlers_generic_handler("Bench", methods)
    server = grpc.aio.server(handlers=[handler], options=_OPTIONS)
    pair = (keys.PRIVATE_KEY.read_bytes(), keys.CERTIFICATE.read_bytes())
    port = server.add_secure_port(f"{job.ip}:0", grpc.ssl_server_credentials([pair]))
    await server.start()
    yield f"ipv4:{job.ip}:{port}"


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    credentials = grpc.ssl_channel_credentials(keys.AUTHORITY.read_bytes())
    channel = grpc.aio.secure_channel(address, credentials, [*_OPTIONS, _CERTIFIED_NAME])
    await channel.channel_ready()
    yield awaiting(channel.unary_unary("/Bench/Answer"))
