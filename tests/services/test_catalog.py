"""Catalogues between real nodes in one process, honest and not."""

import asyncio
import contextlib
import json

import pytest

from netmesh.contracts.tool import ContractError, Tool, encode_tool
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access
from netmesh.rpc.errors import RpcError
from netmesh.services import catalog, catalog_feed, catalog_view
from netmesh.services.catalog import CATALOG_SERVICE, Catalog, Offer
from netmesh.services.catalog_view import UnknownCapability, watch_catalogs
from netmesh.wire.status import Status


def tool(tool_id, description=None):
    schema = {"type": "object"}
    return Tool(
        tool_id=tool_id,
        server="test",
        name=tool_id,
        version="1",
        compat_tier="test",
        input_schema=schema,
        description=description,
    )


async def echo(request):
    return request


def offer(tool_id, access=Access.PUBLIC, description=None):
    return Offer(tool(tool_id, description), echo, access)


def node():
    return Mesh(psk=bytes(range(32)), bind="127.0.0.1:0")


@contextlib.asynccontextmanager
async def viewing(provider):
    async with node() as mesh:
        target = await mesh.connect(provider.contact)
        async with watch_catalogs(mesh.attach(target), target) as view:
            yield view


async def found(view, query=""):
    return [capability.tool.tool_id for capability in await view.search(query)]


def serve_items(mesh, *items):
    async def push(stream):
        for item in items:
            await stream.send(item)
        await asyncio.Event().wait()

    mesh.serve_stream(CATALOG_SERVICE, push, access=Access.PUBLIC)


def page(*entries, last=True):
    return b'{"tools":[%s],"last":%s}' % (b",".join(entries), json.dumps(last).encode())


async def test_a_caller_sees_only_what_it_may_call():
    async with node() as provider:
        Catalog(provider.gate, Access.PUBLIC).update([offer("open"), offer("shut", Access.OWNER)])
        async with viewing(provider) as view:
            [capability] = await view.search("")
            assert capability.cap_id == f"{provider.identity.node_id}/open"
            assert await capability.peer.call(capability.tool.service, b"hi") == b"hi"
            with pytest.raises(RpcError) as refusal:
                await capability.peer.call(tool("shut").service, b"hi")
            assert refusal.value.status == Status.DENIED
            with pytest.raises(UnknownCapability):
                await view.find(f"{provider.identity.node_id}/shut")


async def test_changes_are_pushed_but_not_those_to_hidden_tools():
    async with node() as provider, node() as consumer:
        tools = Catalog(provider.gate, Access.PUBLIC)
        tools.update([offer("old")])
        peer = await consumer.connect(provider.contact)
        async with peer.stream(CATALOG_SERVICE) as stream:
            assert await anext(stream) == page(encode_tool(tool("old")))
            tools.update([offer("hidden", Access.OWNER)])
            await peer.call(tool("old").service, b"")
            tools.update([offer("new")], withdrawn=[tool("old")])
            assert await anext(stream) == page(encode_tool(tool("new")))
        with pytest.raises(RpcError):
            await peer.call(tool("old").service, b"")


async def test_a_catalogue_larger_than_a_stream_window_arrives_whole():
    async with node() as provider:
        offers = [offer(f"t{n}", description="x" * 1000) for n in range(10_000)]
        Catalog(provider.gate, Access.PUBLIC).update(offers)
        async with viewing(provider) as view:
            assert len(await found(view)) == 10_000


async def test_a_search_waits_for_a_provider_that_is_starting():
    async with node() as provider:
        tools = Catalog(provider.gate, Access.PUBLIC)
        async with viewing(provider) as view:
            search = asyncio.create_task(found(view))
            assert not (await asyncio.wait([search], timeout=0.2))[0]
            tools.update([offer("late")])
            assert await search == ["late"]


async def test_the_wait_for_a_silent_provider_is_bounded(monkeypatch):
    monkeypatch.setattr(catalog_view, "PATIENCE", 1.0)
    async with node() as provider:
        serve_items(provider)
        async with viewing(provider) as view:
            assert await found(view) == []
            with pytest.raises(RpcError, match="has not sent its catalogue"):
                await view.find(f"{provider.identity.node_id}/echo")


async def test_a_target_without_a_catalogue_is_no_problem():
    async with node() as provider, viewing(provider) as view:
        assert (await found(view), view.problems()) == ([], {})


async def test_a_bad_entry_costs_only_itself():
    async with node() as provider:
        serve_items(
            provider, page(b"7", encode_tool(tool("$(id)")), b'"\xff"', encode_tool(tool("good")))
        )
        async with viewing(provider) as view:
            assert await found(view) == ["good"]


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ([b"junk"], "malformed"),
        ([b" " * 2**21], "page of its catalogue is too large"),
        ([page(b"1", b"2", last=False)] * 3, "larger than a catalogue may be"),
    ],
    ids=["junk", "huge page", "endless"],
)
async def test_a_bad_catalogue_is_dropped_with_the_reason(monkeypatch, items, reason):
    monkeypatch.setattr(catalog_feed, "MAX_TOOLS", 5)
    async with node() as provider:
        serve_items(provider, *items)
        async with viewing(provider) as view:
            assert await found(view) == []
            assert reason in str(view.problems()[provider.identity.node_id])


async def test_an_update_past_the_limit_changes_nothing(monkeypatch):
    monkeypatch.setattr(catalog, "MAX_TOOLS", 2)
    async with node() as provider:
        tools = Catalog(provider.gate, Access.PUBLIC)
        tools.update([offer("a"), offer("b")])
        with pytest.raises(ContractError, match="at most 2 tools"):
            tools.update([offer("c"), offer("d")], withdrawn=[tool("a")])
        async with viewing(provider) as view:
            assert await found(view) == ["a", "b"]
