"""A provider and its consumers in this process, on loopback, with real servers behind them."""

import asyncio
import contextlib
import itertools
import json
import os

import httpx2
from mcp import Client as OfficialClient
from mcp.client.streamable_http import streamable_http_client

from netmesh import Mesh
from netmesh.base.address import HostPort
from netmesh.mcp.callbacks import Callbacks
from netmesh.mcp.client import Client
from netmesh.mcp.consent import Consent
from netmesh.mcp.forwarder import Forwarder
from netmesh.mcp.front.doorman import Doorman
from netmesh.mcp.front.exchange import Trust
from netmesh.mcp.front.http_server import serve_http
from netmesh.mcp.front.stdio import serve_stdio
from netmesh.mcp.front.storefront import Storefront
from netmesh.mcp.hosting import host_services
from netmesh.mcp.services_file import load_services
from netmesh.services.catalog_view import watch_catalogs
from netmesh.store.pins import PinStore
from tests.support.mcp import MODERN_META, PATIENCE, SERVER

TOKEN = "a-token-for-the-tests"
EVERYONE = Trust(frozenset("*"), frozenset("*"))


def fixture_server(*options, **more):
    return {"command": SERVER[0], "args": [*SERVER[1:], *map(str, options)], **more}


def node(**options):
    return Mesh(psk=bytes(32), bind="127.0.0.1:0", **options)


async def eventually(probe):
    async with asyncio.timeout(PATIENCE):
        while not (found := probe()):
            await asyncio.sleep(0.01)
    return found


class Inbox:
    def __init__(self):
        self.messages = []

    async def take(self, **wanted):
        """The first message that has these fields."""
        found = await eventually(lambda: [m for m in self.messages if wanted.items() <= m.items()])
        self.messages.remove(found[0])
        return found[0]


class RawHost(Inbox):
    """On a pair of pipes. A modern one puts its capabilities in each request."""

    def __init__(self, writer, modern, capabilities):
        super().__init__()
        self._writer, self._ids = writer, itertools.count(1)
        declared = {"io.modelcontextprotocol/clientCapabilities": capabilities}
        self._meta = MODERN_META | declared if modern else {}

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self._writer.write(line + b"\n")

    def begin(self, method, **params):
        if meta := self._meta | params.get("_meta", {}):
            params["_meta"] = meta
        self.write({"id": (number := next(self._ids)), "method": method, "params": params})
        return number

    async def request(self, method, **params):
        """The result, or else the error."""
        answer = await self.take(id=self.begin(method, **params))
        return answer.get("result", answer.get("error"))

    async def call(self, cap_id, /, **arguments):
        return await self.request("tools/call", **invocation(cap_id, **arguments))


def invocation(cap_id, /, **arguments):
    return {
        "name": "net_invoke_capability",
        "arguments": {"cap_id": cap_id, "arguments": arguments},
    }


class Consumer:
    def __init__(self, rig, mesh, peer, view, pins, trust):
        self._rig, self.mesh, self.peer, self.view, self.pins = rig, mesh, peer, view, pins
        self.client = Client(view, None, Callbacks(mesh.gate), forwarder=Forwarder(mesh))
        self.storefront = Storefront(self.client, Consent(pins), trust)

    async def visible(self):
        return sorted(each.key.path for each in await self.view.search(""))

    async def approve_all(self):
        for each in await self.view.search(""):
            self.pins.approve(each.key.cap_id)

    async def host(self, modern=False, revision="2025-11-25", **capabilities):
        (stdin, ours), (theirs, stdout) = os.pipe(), os.pipe()
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=2**24)
        pipe = os.fdopen(theirs, "rb")
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(ours, "wb"))
        host = RawHost(writer, modern, capabilities)

        async def read():
            async for line in reader:
                message = json.loads(line)
                host.messages.append({"batch": message} if isinstance(message, list) else message)

        async def close():
            serving.cancel()
            await asyncio.wait([serving])
            writer.close()
            os.close(stdin)
            os.close(stdout)
            await reading

        serving = asyncio.create_task(serve_stdio(self.storefront, stdin, stdout))
        reading = asyncio.create_task(read())
        self._rig.push_async_callback(close)
        if not modern:
            await host.request("initialize", protocolVersion=revision, capabilities=capabilities)
        return host

    async def listen(self, hosts=(), origins=()):
        """The URL of an HTTP front."""
        serving = serve_http(
            self.storefront, HostPort("127.0.0.1", 0), Doorman(TOKEN, hosts, origins)
        )
        return f"http://{await self._rig.enter_async_context(serving)}/mcp"


def web_client(headers=None):
    headers = headers or {"authorization": f"Bearer {TOKEN}"}
    return httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=PATIENCE)


@contextlib.asynccontextmanager
async def official_host(url, mode, headers=None, **options):
    async with web_client(headers) as web:
        transport = streamable_http_client(url, http_client=web)
        async with OfficialClient(transport, mode=mode, cache=None, **options) as client:
            yield client


class Rig(contextlib.AsyncExitStack):
    def __init__(self, home):
        super().__init__()
        self.home, self.file = home, home / "services.json"
        self.events = Inbox()
        self._numbers = itertools.count()

    def write(self, servers):
        opened = {name: {"allow": "members"} | entry for name, entry in servers.items()}
        self.file.write_text(json.dumps({"mcpServers": opened}))
        self.file.chmod(0o600)

    async def publish(self, servers, **options):
        self.write(servers)
        self.provider = await self.enter_async_context(node(**options))
        services, tell = load_services(self.file), self.events.messages.append
        hosting = host_services(self.provider, services, tell, path=self.file, state_dir=self.home)
        self.hosted = await self.enter_async_context(hosting)
        await eventually(lambda: len(self.events.messages) >= len(servers))
        assert {each["event"] for each in self.events.messages} <= {"service_started"}, (
            self.events.messages
        )
        self.events.messages.clear()

    async def consumer(self, *, approve=True, trust=EVERYONE, identity=None):
        mesh = await self.enter_async_context(node(identity=identity))
        peer = await mesh.connect(self.provider.contact)
        view = await self.enter_async_context(watch_catalogs(mesh.attach(peer), peer))
        pins = PinStore(self.home / f"pins-{next(self._numbers)}.json")
        consumer = Consumer(self, mesh, peer, view, pins, trust)
        if approve:
            await consumer.approve_all()
        return consumer

    async def host_of(self, server, **options):
        """A raw host that may use everything of one server, called `s`."""
        await self.publish({"s": server})
        return await (await self.consumer()).host(**options)
