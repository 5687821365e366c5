"""A raw Streamable HTTP host on `mcp serve --http`. Option: `proxy`, for mcp-proxy instead."""

import asyncio
import contextlib
import itertools
import json
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import h11
import msgspec

from loadtests.bench import bridge, mcp_server
from loadtests.bench.adapters import mcp_proxy
from loadtests.bench.job import Job
from loadtests.bench.keys import NET_MESH
from loadtests.bench.mcp_host import TOOL
from loadtests.bench.meter import Driver, awaiting
from loadtests.bench.processes import ChildError, started
from netmesh.mcp import http

_TOKEN = "the-token-of-the-benchmark"


@contextlib.asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    if "proxy" in job.options:
        async with mcp_proxy.serve(job) as base:
            yield json.dumps([f"{base}/mcp", None])
        return
    server = mcp_server.command(job.workload.reply_size)
    with tempfile.NamedTemporaryFile() as token, bridge.wrapping(NET_MESH, server) as (_, wrap):
        Path(token.name).write_text(_TOKEN)
        cap_id = bridge.cap_id(wrap, TOOL)
        flags = ["--http", "0", "--token-file", token.name, "--allow-capability", cap_id]
        with started([NET_MESH, "mcp", "serve", *bridge.consumer_flags(wrap), *flags]) as front:
            yield json.dumps([front.receive()["url"], cap_id])


class _Host:
    """One session, and a kept-alive connection for each call in flight."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._idle: list[http.HttpStream] = []
        self._headers = {
            "host": self._url.netloc,
            "authorization": f"Bearer {_TOKEN}",
            "content-type": http.JSON,
            "accept": f"{http.JSON}, {http.EVENTS}",
            http.VERSION: mcp_server.REVISION,
        }

    async def post(self, **message: object) -> Any:
        if not self._idle:
            pair = await asyncio.open_connection(self._url.hostname, self._url.port)
            self._idle.append(http.HttpStream(h11.CLIENT, *pair))
        stream, body = self._idle.pop(), msgspec.json.encode({"jsonrpc": "2.0", **message})
        headers = [*self._headers.items(), ("content-length", str(len(body)))]
        head = h11.Request(method="POST", target=self._url.path, headers=headers)
        stream.write(head, h11.Data(body), h11.EndOfMessage())
        heard = http.headers_of(await stream.next())
        if http.SESSION in heard:
            self._headers[http.SESSION] = heard[http.SESSION]
        if http.media_type(heard) == http.EVENTS:
            answer = [each async for each in stream.messages()][-1]
        else:
            answer = await stream.body()
        if stream.recycle():
            self._idle.append(stream)
        return answer and msgspec.json.decode(answer)


@contextlib.asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    url, cap_id = json.loads(address)
    host, ids = _Host(url), itertools.count(1)
    about = {"capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}
    await host.post(
        id=0, method="initialize", params={"protocolVersion": mcp_server.REVISION, **about}
    )
    await host.post(method="notifications/initialized")

    async def call(request: bytes) -> bytes:
        params = {"name": TOOL, "arguments": {"text": request.decode()}}
        if cap_id:
            arguments = {"cap_id": cap_id, "arguments": params["arguments"]}
            params = {"name": "net_invoke_capability", "arguments": arguments}
        answer = await host.post(id=next(ids), method="tools/call", params=params)
        if answer.get("result", {"isError": True}).get("isError"):
            raise ChildError(answer)
        return answer["result"]["content"][0]["text"].encode()

    yield awaiting(call)
