import asyncio
import os
from itertools import product

import pytest

from netmesh import Access
from netmesh.base.address import HostPort
from tests.support.managed import KINDS, managed


def best_path(provider, consumer):
    kinds = {provider, consumer}
    if "blocked" in kinds:
        return "relay_tcp" if consumer == "blocked" else "relay"
    return "direct" if "public" in kinds or kinds == {"preserving"} else "relay"


@pytest.mark.parametrize(("provider", "consumer"), list(product(KINDS, KINDS)))
@pytest.mark.parametrize("operator", ["public", "random"])
@managed
async def test_every_pairing_calls_by_the_best_path(site, operator, provider, consumer):
    if operator != "public":
        await site.relay()
    await site.operator(operator)
    peer = await site.pair(provider, consumer)
    large = os.urandom(300_000)
    assert await peer.call("echo", large, timeout=3) == large
    for _ in range(3):
        await asyncio.sleep(100)  # past a rekeying
        assert await peer.call("echo", b"later") == b"later"
        assert peer.path == best_path(provider, consumer)
    assert site.world.runs[large] == 1


@pytest.mark.parametrize("kind", ["preserving", "random"])
@managed
async def test_a_new_device_has_called_within_a_second(site, kind):
    await site.relay()
    await site.operator(kind)
    await site.publish(await site.device("provider", kind))
    began = site.now()
    peer = await (await site.device("consumer", kind)).find("echo")
    assert await peer.call("echo", b"first") == b"first"
    assert site.now() - began < 1


@pytest.mark.parametrize("seed", range(5))
@managed
async def test_calls_and_streams_are_undisturbed_by_the_move_to_a_direct_path(site, seed):
    async def count(stream):
        for number in range(200):
            await stream.send(b"%d" % number)
            await asyncio.sleep(0.005)

    await site.relay()
    await site.operator("random")
    peer = await site.pair("preserving", "preserving")
    site.provider.serve_stream("count", count, access=Access.PUBLIC)
    site.net.faults.loss, site.net.faults.jitter = 0.1, 0.01
    await peer.connect()
    assert peer.path == "relay"
    slow = asyncio.create_task(peer.call("sleep", b"10"))
    async with peer.stream("count") as stream:
        assert [int(item) async for item in stream] == list(range(200))
    assert await slow == b"10"
    assert peer.path == "direct"


@managed
async def test_neighbours_behind_one_nat_talk_directly(site):
    await site.operator()
    first = site.host("random")
    peer = await site.pair(first, site.net.host("192.168.0.3", behind=first.nat))
    await peer.call("sleep", b"1")
    assert peer.path == "direct"


@pytest.mark.parametrize("kind", ["random", "blocked"])
@pytest.mark.parametrize("outage", [0, 3, 60])
@managed
async def test_calls_resume_after_the_only_relay_restarts(site, kind, outage):
    relay = await site.relay()
    await site.operator("random")
    peer = await site.pair(kind, kind)
    await peer.call("echo")
    relay.host.kill()
    await asyncio.sleep(outage)
    await site.relay(relay.host)
    await site.good_call(peer, within=10)


@pytest.mark.parametrize("kind", ["random", "blocked"])
@managed
async def test_a_call_in_progress_survives_a_relay_that_goes_silent(site, kind):
    relays = [await site.relay(), await site.relay()]
    await site.operator("random")
    peer = await site.pair(kind, kind)
    slow = asyncio.create_task(peer.call("sleep", b"20"))
    await peer.call("echo", bytes(100_000))
    max(relays, key=lambda each: each.relay.forwarded_bytes).host.kill()
    assert await peer.call("echo", b"next", timeout=3) == b"next"
    assert await slow == b"20"


@managed
async def test_tcp_takes_over_when_udp_is_blocked_and_gives_way_again(site):
    await site.operator()
    peer = await site.pair("public", "preserving")
    slow = asyncio.create_task(peer.call("sleep", b"150"))
    await asyncio.sleep(1)
    site.consumer.network.blocks_udp = True
    assert await peer.call("echo", b"by tcp", timeout=5) == b"by tcp"
    assert peer.path == "relay_tcp"
    site.consumer.network.blocks_udp = False
    assert await slow == b"150"
    assert peer.path == "direct"


@managed
async def test_a_path_that_drops_all_but_small_datagrams_gives_way_to_tcp(site):
    site.net.faults.mtu = 600
    await site.relay()
    await site.operator("random")
    peer = await site.pair("random", "random")
    assert await peer.call("echo", bytes(100_000), timeout=5) == bytes(100_000)


@pytest.mark.parametrize("kind", ["preserving", "random"])
@managed
async def test_calls_resume_after_the_nats_forget_everything(site, kind):
    await site.operator()
    peer = await site.pair(kind, kind)
    await peer.call("sleep", b"1")
    for mesh in (site.provider, site.consumer):
        mesh.network.nat.forget()
    await site.good_call(peer, within=6)


@managed
async def test_a_relays_name_is_looked_up_until_it_resolves_and_again_when_it_moves(site):
    first = await site.relay()
    site.relays = [HostPort("relay.test", 7000)]
    await site.operator("random")
    site.net.loop.call_later(3, site.net.names.update, {"relay.test": [first.host.ip]})
    peer = await site.pair("random", "random")
    await peer.call("echo")
    first.host.kill()
    site.net.names["relay.test"] = [(await site.relay()).host.ip]
    await site.good_call(peer, within=10)


@managed
async def test_one_reachable_address_among_many_is_used(site):
    await site.operator()
    peer = await site.pair()
    router = site.provider.switchboard.driver.router
    router.advertised += [HostPort(f"10.9.9.{number}", 1) for number in range(1, 16)]
    router.note_change()
    await site.until(lambda: len(peer.contact.places) == 16)
    await site.crash(site.op)
    assert await peer.call("echo", b"found") == b"found"


@managed
async def test_addresses_that_cannot_be_a_peers_are_never_probed(site):
    router = (await site.operator()).switchboard.driver.router
    claimed = "169.254.0.9:80 127.0.0.1:22 224.0.0.1:5 0.0.0.0:5 255.255.255.255:5 a.test:5"
    offer = f"{claimed} [::ffff:7f00:1]:5 \xff 10.0.0.1:5".encode()
    assert router.usable(offer) == [("10.0.0.1", 5)]


@pytest.mark.parametrize("seed", range(3))
@managed
async def test_calls_follow_whichever_of_two_relays_is_not_black_holed(site, seed):
    relays = [await site.relay(), await site.relay()]
    operator = await site.operator("random")
    peer = await site.pair("blocked", "blocked")
    for turn, seconds in enumerate([5, 42, 1, 9, 70, 3]):
        site.net.heal()
        for mesh in (operator, site.provider, site.consumer):
            site.net.partition(mesh.network.public_ip, relays[turn % 2].host.ip)
        await site.good_call(peer, within=10)
        await asyncio.sleep(seconds + site.net.random.random())
