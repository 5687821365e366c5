import asyncio

import pytest

from netmesh import Access, Identity, RpcError, Status, UsageError, current_caller
from tests.support.sim import CONSUMER, simulated

ALICE = Identity(bytes([1]) * 32)
BOB = Identity(bytes([2]) * 32)


async def connect(world, identity):
    provider = await world.node("10.0.0.1", identity=world.identity)
    consumer = await world.node(CONSUMER, identity=identity)
    return provider, await consumer.connect(provider.contact)


@pytest.mark.parametrize(
    ("access", "admitted"),
    [
        (Access.OWNER, False),
        (Access.PUBLIC, True),
        (Access.allow(), False),
        (Access.allow(ALICE.entity_id), True),
        (Access.allow(ALICE.origin_hash), True),
        (Access.allow(ALICE.entity_id.hex().upper()), True),
        (Access.allow(f" {ALICE.origin_hash:#x}\r\n"), True),
        (Access.allow(ALICE.node_id), False),
        (Access.allow(BOB.entity_id, BOB.origin_hash), False),
    ],
)
@simulated
async def test_only_an_admitted_caller_reaches_a_handler(world, access, admitted):
    provider, peer = await connect(world, ALICE)
    provider.serve("echo", world.echo, access=access)
    provider.serve_stream("stream", lambda _: world.echo(b"stream"), access=access)

    async def stream():
        async with peer.stream("stream") as opened:
            await opened.finish()

    outcomes = await asyncio.gather(
        peer.call("echo", b"a"), peer.call("echo", bytes(50_000)), stream(), return_exceptions=True
    )
    if admitted:
        assert len(world.runs) == 3
    else:
        assert {(o.status, o.may_have_run, o.exit_code) for o in outcomes} == {(0x0008, False, 5)}
        assert not world.runs
        assert provider.stats.refusals == {Status.DENIED: 3}


@simulated
async def test_a_service_is_its_owners_alone_by_default(world):
    provider, peer = await connect(world, world.identity)
    provider.serve("echo", world.echo)
    assert await peer.call("echo", b"mine") == b"mine"
    assert await (await provider.connect(provider.contact)).call("echo", b"self") == b"self"
    stranger = await (await world.node("10.0.0.3")).connect(provider.contact)
    with pytest.raises(RpcError, match="denied"):
        await stranger.call("echo", b"theirs")


@simulated
async def test_a_hidden_name_cannot_be_told_from_a_missing_one(world):
    provider, peer = await connect(world, ALICE)
    provider.serve("open", world.echo, access=Access.PUBLIC)

    async def refusal(name):
        with pytest.raises(RpcError) as caught:
            await peer.call(name)
        return caught.value.status, caught.value.message.replace(name, "")

    assert (await refusal("typo"))[0] == Status.NOT_FOUND
    provider.serve_stream("hidden", world.echo)
    assert await refusal("hidden") == await refusal("typo")
    provider.withdraw("hidden")
    assert (await refusal("hidden"))[0] == Status.NOT_FOUND


@simulated
async def test_each_handler_sees_its_own_verified_caller(world):
    provider, alice = await connect(world, ALICE)
    bob = await (await world.node("10.0.0.3", identity=BOB)).connect(provider.contact)

    async def whoami(_):
        await asyncio.sleep(1)
        return current_caller().entity_id + current_caller().address.host.encode()

    provider.serve("whoami", whoami, access=Access.PUBLIC)
    assert await asyncio.gather(alice.call("whoami"), bob.call("whoami")) == [
        ALICE.entity_id + CONSUMER.encode(),
        BOB.entity_id + b"10.0.0.3",
    ]
    with pytest.raises(RuntimeError, match="inside a handler"):
        current_caller()


@simulated
async def test_mistakes_in_serving_are_refused(world):
    peer = await world.start()
    with pytest.raises(UsageError, match="already served"):
        world.provider.serve("echo", world.echo)
    with pytest.raises(TypeError, match="Access"):
        world.provider.serve("other", world.echo, access="public")
    with pytest.raises(UsageError, match="32-byte entity id"):
        Access.allow(b"short")
    with pytest.raises(RpcError, match="takes a call, not a stream"):
        await peer.stream("echo").__aenter__()
