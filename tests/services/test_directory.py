import asyncio

import msgspec
import pytest

from netmesh import Access, Identity, RpcError, Status
from netmesh.base.tasks import stop_tasks
from netmesh.services import directory
from tests.support.sim import simulated


async def attach(world, ip, access, identity=None):
    host = world.net.host(ip)
    mesh = await world.node(host, identity=identity)
    mesh.serve("where", lambda _: asyncio.sleep(0, ip.encode()), access=access)
    mesh.serve("sleep", world.sleep, access=access)
    await mesh.announce(await mesh.connect(world.peer.contact), access)
    return host, mesh


def follow(world):
    """Return a list that always holds the attached providers that the consumer sees."""
    current = []

    async def run():
        async for peers in world.consumer.providers(world.peer):
            assert peers[0] is world.peer
            current[:] = peers[1:]

    world.push_async_callback(stop_tasks, [asyncio.create_task(run())])
    return current


@simulated
async def test_a_consumer_sees_and_calls_only_the_providers_that_admit_it(world):
    await world.start()
    await attach(world, "10.0.1.1", Access.OWNER)
    await attach(world, "10.0.1.2", Access.allow(world.consumer.identity.origin_hash))
    peers = follow(world)
    await world.until(lambda: peers)
    _, own = await attach(world, "10.0.1.3", Access.OWNER, world.consumer.identity)
    await attach(world, "10.0.1.4", Access.OWNER, world.consumer.identity)
    await world.until(lambda: len(peers) == 3, within=0.1)
    assert [await peer.call("where") for peer in peers] == [b"10.0.1.2", b"10.0.1.3", b"10.0.1.4"]
    await own.__aexit__()
    await world.until(lambda: len(peers) == 2, within=0.1)


@simulated
async def test_calls_carry_on_while_the_directory_is_down_and_it_refills(world):
    await world.start()
    await attach(world, "10.0.1.1", Access.PUBLIC)
    peers = follow(world)
    await world.until(lambda: peers)
    slow = asyncio.create_task(peers[0].call("sleep", b"60"))
    world.provider_host.kill()
    await asyncio.sleep(30)
    assert await peers[0].call("where") == b"10.0.1.1"
    await world.start_provider()
    await asyncio.sleep(3)
    assert await peers[0].call("where") == b"10.0.1.1"
    assert await slow == b"60"


@simulated
async def test_the_listing_follows_a_provider_that_moves_or_dies(world):
    await world.start()
    host, _ = await attach(world, "10.0.1.1", Access.PUBLIC)
    peers = follow(world)
    await world.until(lambda: peers)
    host.move("10.0.2.2")
    await world.until(lambda: [peer.contact.address.host for peer in peers] == ["10.0.2.2"])
    assert await peers[0].call("where")
    host.kill()
    await world.until(lambda: not peers, within=10)


@pytest.mark.parametrize("forged", [True, False])
@simulated
async def test_an_announcement_must_be_well_formed_and_ones_own(world, forged):
    peer = await world.start()
    victim = Identity.generate()
    signed = directory.Announcement(victim.noise_key).signed_by(victim)
    async with peer.stream(directory.ANNOUNCE) as stream:
        await stream.send(msgspec.msgpack.encode([signed, True, []]) if forged else b"\xc1")
        with pytest.raises(RpcError) as failure:
            await anext(stream)
    assert failure.value.status == Status.BAD_REQUEST


@simulated
async def test_one_identity_cannot_fill_the_directory(world, monkeypatch):
    monkeypatch.setattr(directory, "MAX_ENTRIES_PER_IDENTITY", 1)
    await world.start()
    _, greedy = await attach(world, "10.0.1.1", Access.PUBLIC)
    with pytest.raises(RpcError, match="full"):
        await attach(world, "10.0.1.2", Access.PUBLIC, greedy.identity)
    await attach(world, "10.0.1.3", Access.PUBLIC)
