"""Whole meshes on the simulated network. Times are the protocol's own: computing takes none."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from loadtests.bench.deployment import memory_directory
from loadtests.bench.processes import ChildError
from netmesh import Access, Mesh, NetMeshError
from netmesh.contracts.tool import Tool
from netmesh.services.catalog import Catalog, Offer
from netmesh.services.catalog_view import CatalogView, watch_catalogs
from tests.support.managed import Site
from tests.support.sim import simulate

T = TypeVar("T")

ROUND_TRIP = 0.02
TOOLS = 50
IDLE = 120
"""Seconds, which take in one rekeying."""

_SETTLE = 30
_PATIENCE = 120
_POLL = 0.02
_UDP_OVERHEAD = 28


class Traffic(NamedTuple):
    """Sent and received by one node in a second, with IP and UDP headers."""

    datagrams: float
    size: float


class Growth(NamedTuple):
    joined: float
    listed: float
    found: float
    """These three count from the moment at which every node starts to join."""
    new_tool: float
    new_tool_listed: float
    provider: Traffic
    consumer: Traffic
    operator: Traffic


def run(scenario: Callable[[Site], Awaitable[T]]) -> T:
    with memory_directory() as root:
        try:
            return simulate(lambda world: scenario(Site(world, root)), delay=ROUND_TRIP / 2)
        except (NetMeshError, TimeoutError) as error:
            raise ChildError(f"the simulation failed: {error!r}") from error


async def first_call(kind: str, site: Site) -> tuple[float, str]:
    """Seconds from a token to a checked reply, and the path. All three nodes are of this kind."""
    await site.relay()
    await site.operator(kind)
    await site.publish(await site.device("provider", kind))
    await asyncio.sleep(_SETTLE)
    began = site.now()
    peer = await (await site.device("consumer", kind)).find("echo")
    if await peer.call("echo", b"first") != b"first":
        raise ChildError("a wrong reply to the first call")
    return site.now() - began, peer.path


class _Provider:
    def __init__(self, mesh: Mesh, name: str) -> None:
        self.mesh = mesh
        self.name = name
        self.cap_ids: list[str] = []
        self._catalog = Catalog(mesh.gate, Access.PUBLIC)
        mesh.discovery.watch()

    async def add_tools(self, count: int) -> None:
        names = [f"{self.name}_tool_{len(self.cap_ids) + more}" for more in range(count)]
        self.cap_ids += [f"{self.mesh.identity.node_id}/{self.name}/{name}" for name in names]
        self._catalog.update(
            Offer(_tool(name, self.name), self._answer, Access.PUBLIC) for name in names
        )
        await self.mesh.announce(self.name, Access.PUBLIC, revision=len(self.cap_ids))

    async def _answer(self, request: bytes) -> bytes:
        return self.name.encode() + request


def _tool(name: str, server: str) -> Tool:
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    return Tool(
        tool_id=name,
        name=name,
        server=server,
        version="1",
        compat_tier="bench",
        input_schema=schema,
    )


async def growth(size: int, site: Site) -> Growth:
    operator = await site.operator()
    consumer = await site.device("consumer", "preserving")
    view = await site.world.enter_async_context(watch_catalogs(consumer.discovery))
    token = operator.invite(uses=size)

    async def start(name: str) -> _Provider:
        await site.join(name, host := site.host("preserving"), token)
        provider = _Provider(await site.open(name, host), name)
        await provider.add_tools(TOOLS)
        return provider

    async def all_listed() -> float:
        """When every node's copy of the directory equals the original."""
        listings = [node.discovery.listing for node in (consumer, *(p.mesh for p in providers))]
        while True:
            original = {key: row.entry for key, row in operator.directory.rows.items()}
            if len(original) == size and all(each.entries == original for each in listings):
                return site.now()
            await asyncio.sleep(_POLL)

    began = site.now()
    async with asyncio.timeout(_PATIENCE):
        providers = await asyncio.gather(*(start(f"node{number}") for number in range(size)))
        joined = site.now() - began
        everywhere = await all_listed() - began
        await _search(view, "_tool_", {cap_id for each in providers for cap_id in each.cap_ids})
        found = site.now() - began

    await asyncio.sleep(_SETTLE)
    groups = [each.mesh for each in providers], [consumer], [operator]
    traffic = await _idle_traffic(site, *groups)

    began, changed = site.now(), providers[size // 2]
    async with asyncio.timeout(_PATIENCE):
        await changed.add_tools(1)
        spreading, cap_id = asyncio.create_task(all_listed()), changed.cap_ids[-1]
        await _search(view, cap_id, {cap_id})
        new_tool, new_tool_listed = site.now() - began, await spreading - began
        added = await view.find(cap_id)
        if await added.peer.call(added.tool.service, b"ping") != changed.name.encode() + b"ping":
            raise ChildError("a wrong reply from the new tool")
    return Growth(joined, everywhere, found, new_tool, new_tool_listed, *traffic)


async def _search(view: CatalogView, query: str, expected: set[str]) -> None:
    while {each.cap_id for each in await view.search(query)} != expected:
        await asyncio.sleep(_POLL)


async def _idle_traffic(site: Site, *groups: list[Mesh]) -> list[Traffic]:
    """The mean of each group."""
    datagrams: Counter[str] = Counter()
    sizes: Counter[str] = Counter()

    def count(datagram: bytes, *ends: tuple[str, int]) -> None:
        for ip, _ in ends:
            datagrams[ip] += 1
            sizes[ip] += len(datagram) + _UDP_OVERHEAD

    def mean(counts: Counter[str], group: list[Mesh]) -> float:
        return sum(counts[mesh.network.public_ip] for mesh in group) / len(group) / IDLE

    site.net.observer = count
    await asyncio.sleep(IDLE)
    site.net.observer = None
    return [Traffic(mean(datagrams, group), mean(sizes, group)) for group in groups]
