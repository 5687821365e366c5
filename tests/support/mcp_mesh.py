"""Providers of tools, and consumers with a toolbox, on a simulated managed mesh."""

import json
from collections import Counter
from functools import partial

from msgspec import Raw

from netmesh import Access
from netmesh.base.cap_id import CapId
from netmesh.contracts.names import tool_id
from netmesh.contracts.tool import MCP_BRIDGE, Tool
from netmesh.mcp.client import Client
from netmesh.mcp.consent import Consent
from netmesh.mcp.front.exchange import Trust
from netmesh.mcp.front.storefront import Storefront
from netmesh.services.catalog import Catalog, Offer
from netmesh.services.catalog_view import watch_catalogs
from netmesh.store.pins import PinStore


class Shop:
    """Each tool answers `member:server`. `runs` is the provider's own count."""

    def __init__(self, mesh, member):
        self.mesh, self.member, self.node_id = mesh, member, mesh.identity.node_id
        self.runs = Counter()
        self.before_answer = None
        self._catalog = Catalog(mesh.gate, Access.PUBLIC)
        self._tools = {}

    async def publish(self, server, *names, **fields):
        fixed = {"version": "1", "compat_tier": MCP_BRIDGE, "input_schema": {"type": "object"}}
        tools = [Tool(tool_id=tool_id(n), name=n, server=server, **fixed | fields) for n in names]
        offers = [Offer(tool, partial(self._answer, server), Access.PUBLIC) for tool in tools]
        self._catalog.update(offers, withdrawn=self._tools.get(server, ()))
        self._tools[server] = tools
        await self.mesh.announce(server, Access.PUBLIC, hash(repr(tools)) % 2**32)
        return self

    async def _answer(self, server, _):
        self.runs[server] += 1
        if self.before_answer:
            await self.before_answer()
        text = f"{self.member}:{server}"
        return json.dumps({"content": [{"type": "text", "text": text}]}).encode()


class Agent:
    def __init__(self, mesh, view, pins, allowed, failover):
        self.mesh, self.view, self.pins = mesh, view, pins
        self.client = Client(view, mesh.identity.origin_hash)
        consent = Consent(pins, map(CapId.parse, allowed))
        self.storefront = Storefront(self.client, consent, Trust(), failover=failover)
        self.toolbox = self.storefront.toolbox

    async def call(self, name, /, **arguments):
        """The text of the result."""
        fields = {key: Raw(json.dumps(value)) for key, value in arguments.items()}
        result = await self.toolbox.call(name, fields)
        return json.loads(bytes(result["content"]))[0]["text"]

    async def invoke(self, cap_id):
        return await self.call("net_invoke_capability", cap_id=cap_id)

    async def search(self, query="", **paging):
        return json.loads(await self.call("net_search_capabilities", query=query, **paging))

    async def ids(self, query=""):
        return [capability.cap_id for capability in await self.view.search(query)]

    async def pinned(self):
        """The names of the pinned tools, by id."""
        return {tool["title"]: tool["name"] for tool in (await self.toolbox.definitions())[5:]}


async def shop(site, member, server=None, *tools, **fields):
    made = Shop(await site.device(member, endpoint="shop"), member)
    return await made.publish(server, *tools, **fields) if server else made


async def agent(site, *allowed, member="agent", failover=False):
    """Agents of one site share a pin file, and those of one member a state directory."""
    if (site.root / member).exists():
        mesh = await site.open(member, site.host())
    else:
        mesh = await site.device(member)
    view = await site.world.enter_async_context(watch_catalogs(mesh.discovery))
    return Agent(mesh, view, PinStore(site.root / "pins.json"), allowed, failover)
