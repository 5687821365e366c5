import asyncio
import dataclasses
import gc
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh import ConnectError, Identity, Mesh
from netmesh.authority.membership import Membership
from netmesh.protocol.handshake import Credentials
from netmesh.protocol.initiator import Initiator
from netmesh.wire import datagram as wire
from tests.support.sim import CONSUMER, PORT, PROVIDER, PSK, simulate, simulated

TARGET = (PROVIDER, PORT)
STRANGER = ("10.6.6.6", 666)


def initiations(contact, count):
    identity = Identity.generate()
    member = Membership.from_psk(PSK, identity.entity_id)
    credentials = Credentials(identity, member.transport_key, member.certificate, check=None)
    for index in range(count):
        yield Initiator(
            credentials, index, contact.node_id, contact.noise_key, None, None, 0
        ).datagram


@pytest.mark.parametrize(
    ("spoilt", "advice"),
    [("psk", "same PSK"), ("noise_key", "check the node's public key"), ("node_id", "node id")],
)
@simulated
async def test_a_wrong_credential_is_named_within_5_s(world, spoilt, advice):
    contact = (await world.start_provider()).contact
    other = Identity.generate()
    consumer = await world.node(CONSUMER, psk=other.seed if spoilt == "psk" else PSK)
    if spoilt != "psk":
        contact = dataclasses.replace(contact, **{spoilt: getattr(other, spoilt)})
    seen = world.record()
    with pytest.raises(ConnectError, match=advice) as failure:
        await consumer.connect(contact)
    assert failure.value.exit_code == 6
    assert world.now() < 4.1
    assert world.provider.stats.connections == 0
    if spoilt == "psk":
        assert {source[0] for _, source, _ in seen} == {CONSUMER}


@simulated
async def test_a_key_that_is_no_key_is_named(world):
    await world.start()
    with pytest.raises(ConnectError, match="not a usable key"):
        await world.consumer.connect(dataclasses.replace(world.peer.contact, noise_key=bytes(32)))


@pytest.mark.parametrize("borrowed", ["certificate", "identity", "nothing"])
@simulated
async def test_the_transport_key_alone_admits_nobody(world, borrowed):
    provider = await world.start_provider()
    member = Membership.from_psk(PSK, world.identity.entity_id)
    identity = Identity.generate()
    own = Membership.from_psk(member.transport_key, identity.entity_id).certificate
    certificate = own if borrowed == "nothing" else member.certificate
    held = dataclasses.replace(member, certificate=certificate)
    async with Mesh(psk=held, identity=identity, network=world.net.host(CONSUMER)) as outsider:
        if borrowed == "identity":
            binding = provider._credentials.binding
            outsider._credentials.binding = binding
        with pytest.raises(ConnectError):
            await outsider.connect(provider.contact)
    assert provider.stats.drops["not_a_member"] > 0
    assert provider.stats.connections == 0


@simulated
async def test_nothing_readable_crosses_the_wire(world):
    seen = world.record()
    peer = await world.start()
    await peer.call("echo", b"a very secret request")
    wire_bytes = b"".join(datagram for datagram, *_ in seen)
    consumer = world.consumer.identity
    for secret in (b"very secret", b"echo", PSK, consumer.entity_id, consumer.noise_key):
        assert secret not in wire_bytes


@pytest.mark.parametrize("restart", [False, True])
@simulated
async def test_a_replayed_conversation_runs_nothing(world, restart):
    seen = world.record()
    peer = await world.start()
    await peer.call("echo", b"once")
    await peer.call("echo", bytes(5000))
    await asyncio.sleep(1)
    recording = [datagram for datagram, _, destination in seen if destination == TARGET]
    if restart:
        world.provider_host.kill()
        await world.start_provider()
    seen.clear()
    for datagram in recording:
        world.net.send(datagram, STRANGER, TARGET)
    await asyncio.sleep(1)
    assert set(world.runs.values()) == {1}
    assert world.provider.stats.drops["unknown_session" if restart else "replayed"] >= 3
    assert world.provider.stats.connections == (not restart)
    answers = [datagram for datagram, _, destination in seen if destination == STRANGER]
    assert [len(answer) <= len(recording[0]) for answer in answers] == [True] * restart
    assert await peer.call("echo", b"still") == b"still"


@simulated
async def test_a_copy_raced_from_another_address_does_not_steal_the_connection(world):
    peer = await world.start()
    await peer.call("echo", b"warm")
    to_stranger = []

    def race(datagram, source, destination):
        if source[0] == CONSUMER:
            world.provider_host.take(datagram, STRANGER, PORT)
        elif destination == STRANGER:
            to_stranger.append(len(datagram))

    world.net.observer = lambda *sent: world.net.loop.call_soon(race, *sent)
    for number in range(20):
        assert await peer.call("echo", b"%d" % number * 400, timeout=1)
    assert to_stranger
    assert max(to_stranger) < 100  # challenges only


@simulated
async def test_junk_is_counted_and_memory_stays_flat(world):
    seen = world.record()
    peer = await world.start()
    await peer.call("echo", bytes(5000))
    world.net.observer = None
    real = [datagram for datagram, _, destination in seen if destination == TARGET]
    rng = random.Random(1)

    def flood():
        for _ in range(5000):
            sample = rng.choice(real)
            flipped = bytearray(sample)
            flipped[rng.randrange(len(sample))] ^= 1 << rng.randrange(8)
            partial = real[-1][:1] + b"\0\2" + real[-1][3:7] + rng.randbytes(1000)
            cut = sample[: rng.randrange(len(sample))]
            for junk in (rng.randbytes(rng.randrange(1500)), cut, bytes(flipped), partial):
                world.provider_host.take(junk, (f"10.6.{rng.randrange(256)}.1", 9), PORT)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first, second = flood(), flood()
    finally:
        tracemalloc.stop()
    assert second - first < 50_000
    drops = world.provider.stats.drops
    assert drops.keys() >= {
        "malformed",
        "unknown_version",
        "unknown_session",
        "forged",
        "wrong_psk",
    }
    assert sum(drops.values()) > 20_000
    assert await peer.call("echo", b"still") == b"still"
    assert set(world.runs.values()) == {1}


@given(st.data())
def test_no_train_of_datagrams_raises(data):
    async def scenario(world):
        peer = await world.start()
        await peer.call("echo")
        index = peer._link.connection.session.remote_index
        small = st.integers(0, 3) | st.integers(0, 255)
        header = st.builds(
            wire.DATA_HEADER.pack, st.just(wire.DATA), small, small, st.just(index), small
        )
        datagram = st.builds(bytes.__add__, header | st.binary(max_size=15), st.binary(max_size=20))
        for train in data.draw(st.lists(st.lists(datagram, max_size=4), max_size=5)):
            size = max(len(train[0]), 1) if train else 0
            world.provider_host.sockets[PORT].receive(b"".join(train), size, STRANGER)
        assert await peer.call("echo", b"still") == b"still"

    simulate(scenario)


@simulated
async def test_a_handshake_flood_costs_little_and_locks_nobody_out(world):
    peer = await world.start()
    responder = world.provider.switchboard.driver.endpoint._responder

    async def flood():
        for number, initiation in enumerate(initiations(peer.contact, 2000)):
            world.net.send(initiation, (f"10.6.{number % 250}.1", number), TARGET)
            await asyncio.sleep(0.0005)

    flooding = asyncio.create_task(flood())
    await asyncio.sleep(0.3)
    newcomer = await (await world.node("10.0.0.3")).connect(peer.contact)
    assert await newcomer.call("echo", b"new") == b"new"
    assert await peer.call("echo", b"old") == b"old"
    assert world.now() < 0.4
    await flooding
    assert len(responder.unconfirmed) < 80  # Only these cost a Diffie-Hellman.
    assert world.provider.stats.drops["overloaded"] > 1900


@simulated
async def test_a_crowd_of_honest_callers_all_connect(world):
    provider = await world.start_provider()
    nodes = [await world.node(f"10.1.{n // 200}.{n % 200 + 1}") for n in range(300)]
    peers = await asyncio.gather(*(node.connect(provider.contact) for node in nodes))
    await asyncio.gather(*(peer.call("echo", b"hello") for peer in peers))
    assert provider.stats.connections == 300
