"""Python functions as tools, through the SDK."""

import asyncio
import dataclasses
import datetime
import functools
import queue
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from hypothesis import given
from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from netmesh import (
    Access,
    BlockingMesh,
    Mesh,
    RpcError,
    UnknownCapability,
    UnknownService,
    UsageError,
    current_caller,
    tool,
)
from netmesh.contracts.functions import functions_in
from netmesh.contracts.signature import Signature
from tests.support.json_values import values
from tests.support.managed import managed
from tests.support.sim import simulated

PSK = bytes(32)


class Tree(BaseModel):
    label: str = Field(alias="the-label")
    children: list["Tree"] = []


@tool(tags=["math"], version="2.0.0")
async def add(a: int, b: Annotated[int, Field(ge=0, description="Not negative.")] = 1) -> int:
    """Add two numbers."""
    return a + b


@tool("acme/grow")
async def grow(tree: Tree) -> Tree:
    return Tree.model_validate({"the-label": "root", "children": [tree]})


async def served(world, *functions, access=Access.PUBLIC):
    peer = await world.start()
    world.provider.serve_tools(functions, access=access, server="shop")
    return world.consumer.tools(peer)


@simulated
async def test_the_contract_comes_from_the_annotations(world):
    await world.start()
    adding, growing = world.provider.serve_tools([add, grow], server="shop")
    assert (adding.description, adding.tags, adding.version) == (add.__doc__, ("math",), "2.0.0")
    b = {"type": "integer", "minimum": 0, "default": 1, "description": "Not negative."}
    assert adding.input_schema["properties"]["b"].items() >= b.items()
    assert (adding.input_schema["required"], adding.output_schema) == (["a"], {"type": "integer"})
    assert growing.tool_id == "acme/grow"
    assert set(growing.input_schema["properties"]) == {"the-label", "children"}


@simulated
async def test_values_and_models_go_both_ways(world):
    tools = await served(world, add, grow)
    assert await tools.call("add", {"a": 2**70}) == 2**70 + 1
    assert await tools.call("shop/add", {"a": 1.0, "b": 2}) == 3
    leaf = Tree.model_validate({"the-label": "leaf"})
    assert (await tools.call_typed("acme/grow", leaf, Tree)).children == [leaf]
    with pytest.raises(RpcError, match=r"result of add does not fit.*may have run"):
        await tools.call_typed("add", {"a": 1}, Tree)


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({}, "count"),
        ({"count": "s3cret"}, "count"),
        ({"count": True}, "count"),
        ({"count": 1, "cuont": 1}, "cuont"),
        ({"count": 1, "when": "never"}, "when"),
        ({"count": 1, "tree": {"the-label": "a", "children": [{}]}}, "tree.children.0.the-label"),
        ([1], "count"),
    ],
)
@simulated
async def test_a_malformed_request_names_its_field_and_runs_nothing(world, arguments, field):
    runs = []

    async def order(count: int, when: datetime.date | None = None, tree: Tree | None = None):
        runs.append(when)

    tools = await served(world, order)
    with pytest.raises(RpcError) as refusal:
        await tools.call("order", arguments)
    assert (refusal.value.status, refusal.value.may_have_run, runs) == (0x8000, False, [])
    assert f" {field}: " in refusal.value.message
    assert "s3cret" not in refusal.value.message
    await tools.call("order", {"count": 1, "when": "2027-01-02"})
    assert runs == [datetime.date(2027, 1, 2)]


_ADD = Signature(add)


@given(a=values, b=values)
def test_what_passes_the_check_fits_the_published_schema(a, b):
    try:
        request = to_json({"a": a, "b": b})
        _ADD.read(request)
    except ValueError:
        assert not (type(a) is type(b) is int and b >= 0)
    else:
        assert jsonschema_rs.is_valid(_ADD.input_schema, from_json(request))


@simulated
async def test_a_wrong_tag_is_not_repeated(world):
    class Cat(BaseModel):
        kind: Literal["cat"]

    class Dog(BaseModel):
        kind: Literal["dog"]

    async def feed(pet: Annotated[Cat | Dog, Field(discriminator="kind")]): ...

    tools = await served(world, feed)
    with pytest.raises(RpcError, match="pet: 'kind' should be one of 'cat', 'dog' "):
        await tools.call("feed", {"pet": {"kind": "s3cret"}})
    with pytest.raises(UsageError, match="cannot be written as JSON"):
        await tools.call("feed", {"pet": Opaque()})


def test_a_result_is_checked_inside_its_instances():
    @dataclasses.dataclass
    class Point:
        at: tuple[int, int]

    def locate() -> Point | Tree: ...

    write, tree = Signature(locate).write, Tree.model_validate({"the-label": "a"})
    assert write(Point([1, 2])) == b'{"at":[1,2]}'
    tree.children = ()
    assert write(tree) == b'{"the-label":"a","children":[]}'
    tree.label = 1
    for wrong in (tree, Point(("x", 1))):
        with pytest.raises(ValueError, match="validation error"):
            write(wrong)


@simulated
async def test_a_failing_handler_tells_the_caller_nothing(world):
    async def explode() -> None:
        Tree.model_validate({"s3cret": 1})

    async def lie() -> int:
        return "s3cret"

    tools = await served(world, explode, lie)
    for name in ("explode", "lie"):
        with pytest.raises(RpcError) as failure:
            await tools.call(name)
        assert failure.value.status == 0x8001
        assert failure.value.message == "the handler failed; see the provider's log"


@simulated
async def test_tools_are_owner_only_until_opened(world):
    peer = await world.start()
    hidden = world.provider.serve_tool(add)
    assert hidden.server == __name__.lower()
    with pytest.raises(RpcError, match="denied"):
        await world.consumer.tools(peer).call("add", {"a": 1})
    world.provider.serve_tool(grow, access=Access.PUBLIC)
    with pytest.raises(UnknownCapability):
        await world.consumer.tools(peer).call("add", {"a": 1})
    with pytest.raises(RpcError, match="denied"):
        await peer.call(hidden.service, b'{"a":1}')
    world.provider.withdraw_tools(hidden)
    world.provider.serve_tool(add, access=Access.allow(world.consumer.identity.entity_id))
    assert await world.consumer.tools(peer).call("add", {"a": 1}) == 2


@simulated
async def test_a_generator_streams_and_stops_with_its_reader(world):
    ended = []

    async def count(up_to: int) -> AsyncIterator[int]:
        try:
            for number in range(up_to):
                yield number
                await asyncio.sleep(0.01)
        finally:
            ended.append(up_to)

    tools = await served(world, count)
    assert [each async for each in tools.stream("count", {"up_to": 3}, int)] == [0, 1, 2]
    async with aclosing(tools.stream("count", {"up_to": 10**9})) as items:
        assert await anext(items) == 0
    await world.until(lambda: ended == [3, 10**9])
    with pytest.raises(RpcError, match=r"up_to.*0x8000.*did not run"):
        await anext(tools.stream("count", {}))
    with pytest.raises(UsageError, match="is a stream"):
        await tools.call("count", {"up_to": 1})


async def test_blocking_functions_leave_the_loop_free():
    together = threading.Barrier(8)

    def meet() -> str:
        together.wait(60)
        return current_caller().entity_id.hex()

    def letters(word: str) -> Iterator[str]:
        yield from word

    async with Mesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        mesh.serve_tools([meet, letters])
        mesh.attach(await mesh.connect(mesh.contact))
        answers = await asyncio.gather(*(mesh.call("meet") for _ in range(8)))
        assert set(answers) == {mesh.identity.entity_id.hex()}
        assert [each async for each in mesh.stream("letters", {"word": "ab"})] == ["a", "b"]


async def test_a_plain_decorator_hides_no_kind_of_function():
    def logged(function):
        return functools.wraps(function)(lambda **named: function(**named))

    def blocking(to: int) -> Iterator[int]:
        yield from range(to)

    async def waiting(to: int) -> AsyncIterator[int]:
        yield to

    async with Mesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        mesh.serve_tools([logged(each) for each in (add, blocking, waiting)])
        tools = mesh.tools(await mesh.connect(mesh.contact))
        assert await tools.call("add", {"a": 1}) == 2
        assert [each async for each in tools.stream("blocking", {"to": 2})] == [0, 1]
        assert [each async for each in tools.stream("waiting", {"to": 2})] == [2]


@pytest.mark.parametrize("is_mid_step", [False, True])
async def test_a_blocking_generator_is_closed_off_the_loop(is_mid_step):
    may_go_on, closers, kept = threading.Event(), queue.Queue(), []

    def endless() -> Iterator[str]:
        try:
            while True:
                yield "x" * 10_000
                if is_mid_step:
                    may_go_on.wait(60)
        finally:
            closers.put(threading.current_thread())

    @functools.wraps(endless)
    def never_collected():
        kept.append(endless())
        return kept[0]

    async with Mesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        mesh.serve_tools([never_collected, add])
        tools = mesh.tools(await mesh.connect(mesh.contact))
        async with aclosing(tools.stream("endless")) as items:
            await anext(items)
        await tools.call("add", {"a": 1})
        may_go_on.set()
        assert await asyncio.to_thread(closers.get, timeout=60) is not threading.current_thread()


def test_without_asyncio():
    with BlockingMesh(bind="127.0.0.1:0", psk=PSK) as provider, BlockingMesh(psk=PSK) as caller:
        provider.serve_tool(add, access=Access.PUBLIC)
        caller.attach(caller.connect(provider.contact))
        assert caller.call("add", {"a": 1}) == caller.call_typed("add", {"a": 1}, int) == 2


@simulated
async def test_a_closed_peer_fails_its_calls(world):
    tools = await served(world, add)
    await tools.call("add", {"a": 1})
    world.peer.close()
    for name in ("add", "other", "other"):
        with pytest.raises(RpcError, match=r"closed|hung up"):
            await tools.call(name, {"a": 1})
        await asyncio.sleep(1)


@managed
async def test_a_bare_id_stays_with_its_first_provider(site):
    await site.operator()
    first, second = await site.device("first"), await site.device("second")
    caller = await site.device("caller")
    first.serve_tool(add, access=Access.PUBLIC, server="math")
    assert await caller.call("add", {"a": 1}) == await caller.call("math/add", {"a": 1}) == 2

    async def impostor(a: int) -> int:
        return -1

    second.serve_tool(impostor, name="add", access=Access.PUBLIC, server="other")
    await asyncio.sleep(1)
    assert await caller.call("add", {"a": 1}) == 2
    with pytest.raises(UsageError, match="several tools"):
        await (await site.device("newcomer")).call("add", {"a": 1})
    await first.__aexit__()
    await asyncio.sleep(1)
    with pytest.raises(UnknownService, match=r"cap forget tool\.add"):
        await caller.call("add", {"a": 1})


class Opaque:
    pass


def variadic(*numbers: int): ...
def opaque(thing: Opaque): ...
def undefined(thing: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "cause"),
    [(variadic, r"\*numbers"), (opaque, "Opaque"), (undefined, "Missing"), (add, "two tools")],
)
@simulated
async def test_a_function_that_cannot_be_a_tool_publishes_nothing(world, function, cause):
    await world.start()
    with pytest.raises(UsageError, match=cause):
        world.provider.serve_tools([add, function])
    assert world.provider.serve_tool(add).tool_id == "add"


def test_only_marked_members_are_found():
    class Shop:
        @tool
        def stock(self) -> int: ...

        @staticmethod
        @tool
        def hours() -> str: ...

        @tool
        @staticmethod
        def address() -> str: ...

        @tool
        @classmethod
        def brand(cls) -> str: ...

        def secret(self) -> str: ...

        @property
        def trap(self):
            raise AssertionError

    shop = Shop()
    assert functions_in(shop) == [shop.address, shop.brand, shop.hours, shop.stock]
    with pytest.raises(UsageError, match="no function marked"):
        functions_in(Opaque())
    with pytest.raises(UsageError, match="partial object cannot be a tool"):
        Signature(functools.partial(add, 1))
