"""A raw Streamable HTTP host on `mcp serve --http`. Option: `proxy`, for mcp-proxy instead."""

import asyncio
import contextlib
import itertools
import json
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from loadtests.bench import bridge, mcp_server
from loadtests.bench.adapters import mcp_proxy
from loadtests.bench.job import Job
from loadtests.bench.keys import NET_MESH
from loadtests.bench.mcp_host import TOOL
from loadtests.bench.meter import Driver, awaiting
from loadtests.bench.processes import ChildError, started

_TOKEN = "the-token-of-the-benchmark"
_SESSION = re.compile(rb"mcp-session-id:.*\r\n", re.IGNORECASE)
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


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
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._head = (
            f"POST {self._url.path} HTTP/1.1\r\nhost: {self._url.netloc}\r\n"
            f"authorization: Bearer {_TOKEN}\r\ncontent-type: application/json\r\n"
            "accept: application/json, text/event-stream\r\n"
            f"mcp-protocol-version: {mcp_server.REVISION}\r\n"
        ).encode()

    async def post(self, **message: object) -> Any:
        """HTTP is written and read by hand, so that the host is never the bottleneck."""
        if not self._idle:
            self._idle.append(await asyncio.open_connection(self._url.hostname, self._url.port))
        reader, writer = pair = self._idle.pop()
        body = msgspec.json.encode({"jsonrpc": "2.0", **message})
        writer.write(b"%bcontent-length: %d\r\n\r\n%b" % (self._head, len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        if message["method"] == "initialize" and (session := _SESSION.search(head)):
            self._head += session[0]
        if length := _LENGTH.search(head):
            answer = await reader.readexactly(int(length[1]))
        else:
            events = b""
            while size := int(await reader.readline(), 16):
                events += (await reader.readexactly(size + 2))[:-2]
            await reader.readline()
            answer = events.rpartition(b"data:")[2].strip()
        self._idle.append(pair)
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
