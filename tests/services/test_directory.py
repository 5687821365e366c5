import asyncio

import msgspec
import pytest

from netmesh import Access, Identity, RpcError, Status, UnknownService, UsageError
from netmesh.contracts.announcement import ANNOUNCE, Announcement, Listed, Presence
from netmesh.services import directory
from tests.support.managed import managed
from tests.support.sim import simulated


async def attach(world, ip, access, identity=None):
    mesh = await world.node(ip, identity=identity)
    mesh.serve("where", lambda _: asyncio.sleep(0, ip.encode()), access=access)
    mesh.attach(await mesh.connect(world.peer.contact))
    await mesh.announce("where", access)
    return mesh


async def watch(mesh, peer=None):
    discovery = mesh.attach(peer) if peer else mesh.discovery
    await discovery.settle()
    return discovery


def names(discovery):
    return sorted(name for provider in discovery.providers for name in provider.services)


@simulated
async def test_a_consumer_sees_and_calls_only_the_providers_that_admit_it(world):
    await world.start()
    await attach(world, "10.0.1.1", Access.OWNER)
    await attach(world, "10.0.1.2", Access.allow(world.consumer.identity.origin_hash))
    seen = await watch(world.consumer, world.peer)
    own = await attach(world, "10.0.1.3", Access.OWNER, world.consumer.identity)
    await attach(world, "10.0.1.4", Access.OWNER, world.consumer.identity)
    await world.until(lambda: len(seen.providers) == 3, within=0.1)
    answers = [await provider.peer.call("where") for provider in seen.providers]
    assert answers == [b"10.0.1.2", b"10.0.1.3", b"10.0.1.4"]
    await own.__aexit__()
    await world.until(lambda: len(seen.providers) == 2, within=0.1)


@simulated
async def test_the_listing_follows_a_provider_that_moves_or_dies(world):
    await world.start()
    host = (await attach(world, "10.0.1.1", Access.PUBLIC)).network
    seen = await watch(world.consumer, world.peer)
    host.move("10.0.2.2")
    await world.until(lambda: seen.providers[0].peer.contact.address.host == "10.0.2.2")
    assert await seen.providers[0].peer.call("where")
    host.kill()
    await world.until(lambda: not seen.providers, within=10)


@pytest.mark.parametrize("kind", ["another's", "another endpoint's", "malformed"])
@simulated
async def test_an_announcement_must_be_well_formed_and_ones_own(world, kind):
    peer = await world.start()
    signer = Identity.generate() if kind == "another's" else world.consumer.identity
    endpoint = b"12345678" if kind == "another's" else b"87654321"
    signed = Announcement(signer.noise_key, endpoint, (), "name", 0).signed_by(signer)
    presence = Presence(b"12345678", b"12345678", [Listed(signed, True, [])])
    async with peer.stream(ANNOUNCE) as stream:
        await stream.send(b"\xc1" if kind == "malformed" else msgspec.msgpack.encode(presence))
        with pytest.raises(RpcError) as failure:
            await anext(stream)
    assert failure.value.status == Status.BAD_REQUEST
    assert not world.provider.directory.rows


@managed
async def test_a_member_cannot_withdraw_another_by_using_its_endpoints_name(site):
    operator = await site.operator()
    await site.pair()
    rival = await site.device("rival", endpoint="e")
    assert rival.attachment.endpoint == site.provider.attachment.endpoint
    await rival.announce("echo", Access.PUBLIC)
    await rival.__aexit__()
    await asyncio.sleep(1)
    assert [row.entry.member for row in operator.directory.rows.values()] == ["provider"]


@simulated
async def test_one_identity_cannot_fill_the_directory(world, monkeypatch):
    monkeypatch.setitem(directory.SHARES, "entries", 1)
    await world.start()
    greedy = await attach(world, "10.0.1.1", Access.PUBLIC)
    with pytest.raises(RpcError, match="full"):
        await attach(world, "10.0.1.2", Access.PUBLIC, greedy.identity)
    await attach(world, "10.0.1.3", Access.PUBLIC)


@managed
async def test_changes_arrive_within_a_second_and_hidden_ones_never(site):
    await site.operator()
    await site.pair()
    seen = await watch(site.consumer)
    await asyncio.gather(*(site.provider.announce(f"n{n}", Access.PUBLIC) for n in range(200)))
    await site.until(lambda: len(names(seen)) == 201, within=1)
    late = await watch(await site.device("late"))
    assert names(late) == names(seen)

    await site.provider.announce("n0", Access.OWNER)
    await site.until(lambda: "n0" not in names(seen), within=1)
    await asyncio.sleep(1)
    quiet = seen.listing.changes.next
    site.provider.unannounce("n0")
    await site.provider.announce("secret")
    await asyncio.sleep(1)
    assert not quiet.is_set()


@pytest.mark.parametrize("kind", ["public", "preserving", "random"])
@managed
async def test_members_carry_on_while_the_operator_is_down_and_all_heals(site, kind):
    await site.relay()
    operator = await site.operator()
    peer = await site.pair(kind, kind)
    slow = asyncio.create_task(peer.call("sleep", b"100"))
    await asyncio.sleep(3)
    await site.crash(operator)
    assert await slow == b"100"

    await site.crash(site.provider)
    provider = await site.publish(await site.open("provider", site.provider.network, endpoint="e"))
    newcomer = await site.open("consumer", site.consumer.network)
    assert await (await newcomer.find("echo")).call("echo", b"cached") == b"cached"
    await site.good_call(peer, within=5)
    with pytest.raises(RpcError, match=r"directory .* is unreachable"):
        await newcomer.find("other")

    await provider.announce("other", Access.PUBLIC)
    await site.operator(operator.network)
    for _ in range(150):
        await asyncio.sleep(0.1)
        assert "echo" in names(newcomer.discovery)
    assert names(newcomer.discovery) == ["echo", "other"]


@managed
async def test_a_name_stays_with_its_first_provider(site):
    await site.operator()
    peer = await site.pair()
    await site.provider.__aexit__()
    impostor = await site.publish(await site.device("impostor"))
    for mesh in (site.consumer, await site.open("consumer", site.consumer.network)):
        await asyncio.sleep(0.5)
        with pytest.raises(UnknownService, match=r"belongs to .* \(impostor\) offers"):
            await mesh.find("echo")

    await site.publish(await site.open("provider", site.provider.network))
    await site.good_call(peer, within=2)
    assert peer.contact.node_id == site.provider.identity.node_id
    with pytest.raises(UsageError, match=rf"several .*{impostor.identity.node_id} \(impostor\)"):
        await (await site.device("stranger")).find("echo")
