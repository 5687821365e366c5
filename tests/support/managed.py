"""An operator, relays and devices on the simulated network, each with a real state directory."""

import asyncio
import functools
import inspect
from contextlib import AsyncExitStack
from itertools import count

from netmesh import Access, Mesh
from netmesh.base.address import HostPort
from netmesh.node.joining import join
from netmesh.node.operator import Operator
from netmesh.protocol.registry import Quotas
from netmesh.store.state_dir import StateDir
from netmesh.transport.relay_server import serve_relay
from tests.support.sim import simulate

KINDS = ("public", "preserving", "random", "blocked")


class Site:
    def __init__(self, world, root):
        self.world, self.net, self.root = world, world.net, root
        self.now, self.until = world.now, world.until
        self.relays = []
        self._numbers = count(1)

    def new_ip(self):
        number = next(self._numbers)
        return f"100.64.{number // 250}.{number % 250 + 1}"

    def host(self, kind="public"):
        public = self.new_ip()
        if kind in ("public", "blocked"):
            host = self.net.host(public)
        else:
            nat = self.net.nat(public, keeps_ports=kind == "preserving")
            host = self.net.host("192.168.0.2", behind=nat)
        host.blocks_udp = kind == "blocked"
        return host

    async def relay(self, host=None, issuers=(), **quotas):
        host = host or self.host()
        place = HostPort(host.ip, 7000)
        life = await self.world.enter_async_context(AsyncExitStack())
        server = await life.enter_async_context(serve_relay(host, place, issuers, Quotas(**quotas)))
        server.host, server.stop = host, life.aclose
        self.relays += [] if place in self.relays else [place]
        return server

    async def operator(self, host="public", name="operator", **options):
        host = self.host(host) if isinstance(host, str) else host
        options = {"relays": self.relays, "bind": "0.0.0.0:7700", **options}
        operator = Operator(self.root / name, network=host, **options)
        self.op = await self.world.enter_async_context(operator)
        return operator

    async def join(self, name, host, token=None, **options):
        token = token or self.op.invite()
        return await join(StateDir(self.root / name), token, host, **{"name": name, **options})

    async def open(self, name, host, **options):
        mesh = Mesh.joined(self.root / name, network=host, **options)
        return await self.world.enter_async_context(mesh)

    async def device(self, name, host="public", **options):
        host = self.host(host) if isinstance(host, str) else host
        await self.join(name, host)
        return await self.open(name, host, **options)

    async def publish(self, mesh, name="echo", access=Access.PUBLIC):
        mesh.serve("echo", self.world.echo, access=access)
        mesh.serve("sleep", self.world.sleep, access=access)
        await mesh.announce(name, access)
        return mesh

    async def pair(self, provider="public", consumer="public"):
        """A provider of `echo`, a consumer, and the Peer from one to the other."""
        self.provider = await self.publish(await self.device("provider", provider, endpoint="e"))
        self.consumer = await self.device("consumer", consumer)
        return await self.consumer.find("echo")

    async def crash(self, mesh):
        """Stop a node with no goodbye. Its host can then run another."""
        mesh.network.kill()
        await mesh.__aexit__()

    async def good_call(self, peer, within):
        async with asyncio.timeout(within):
            while True:
                outcome = asyncio.gather(peer.call("echo", b"again"), return_exceptions=True)
                if await outcome == [b"again"]:
                    return
                await asyncio.sleep(0.05)


def managed(test):
    """Make `async def test(site, ...)` a pytest test, on a network with a 20 ms round trip."""

    @functools.wraps(test)
    def run(tmp_path, **arguments):
        scenario = lambda world: test(Site(world, tmp_path), **arguments)  # noqa: E731
        simulate(scenario, arguments.get("seed", 0), delay=0.01)

    first, *rest = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature([first.replace(name="tmp_path"), *rest])
    del run.__wrapped__
    return run
