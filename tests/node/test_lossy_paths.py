import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netmesh import Access
from netmesh.base.tasks import stop_tasks
from netmesh.protocol.congestion import NewReno
from tests.support.sim import simulate, simulated

MIB = 1024 * 1024


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("loss", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("in_flight", [1, 20])
@simulated
async def test_every_call_succeeds_once_on_one_connection(world, loss, in_flight, seed):
    vars(world.faults).update(loss=loss, delay=0.01, jitter=0.01, duplication=0.1)
    peer = await world.start()
    requests = [b"%03d" % n * (1 + n * 7 % 900) for n in range(200)]
    queue = iter(requests)
    connection = peer._link.connection

    async def work():
        for request in queue:
            assert await peer.call("echo", request) == request

    await asyncio.gather(*(work() for _ in range(in_flight)))
    assert world.runs == dict.fromkeys(requests, 1)
    assert peer._link.connection is connection
    assert world.net.counts["lost"]
    assert world.net.counts["duplicated"]


@pytest.mark.parametrize("hosts", [("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2")])
@simulated
async def test_16_mib_crosses_a_path_mtu_of_1280(world, hosts):
    world.faults.mtu = 1280
    peer = await world.start(*hosts)
    seen = set()
    world.net.observer = lambda datagram, *_: seen.add(len(datagram))
    body = random.Random(1).randbytes(16 * MIB)
    assert await peer.call("echo", body) == body
    assert 0 < world.net.counts["too_large"] < 50  # only probes
    assert peer._link.connection.sender.mtu.size == (1232 if ":" in hosts[0] else 1252)


@pytest.mark.parametrize("mtu", [1280, 1124 + 28])
@simulated
async def test_a_black_hole_that_appears_shrinks_datagrams_until_it_goes(world, mtu):
    peer = await world.start()
    body = random.Random(1).randbytes(300_000)
    await peer.call("echo", body)
    sender = peer._link.connection.sender
    assert sender.mtu.size == 1472

    world.faults.mtu = mtu
    assert await peer.call("echo", body, timeout=5) == body
    assert sender.mtu.size <= mtu - 28

    world.faults.mtu = 1500
    await asyncio.sleep(61)
    await peer.call("echo", body)
    assert sender.mtu.size == 1472


@simulated
async def test_a_small_call_overtakes_a_large_one(world):
    vars(world.faults).update(rate=10e6, delay=0.005, queue=0.01)
    peer = await world.start()
    large = asyncio.create_task(peer.call("echo", bytes(8 * MIB)))
    slowest = 0
    while not large.done():
        began = world.now()
        await peer.call("echo", b"small")
        slowest = max(slowest, world.now() - began)
    assert world.now() > 1.6
    assert slowest < 0.15


@simulated
async def test_a_bottleneck_is_filled_without_being_flooded(world):
    vars(world.faults).update(rate=1.25e6, delay=0.02, queue=0.04)
    peer = await world.start()
    world.provider.serve("sink", lambda _: asyncio.sleep(0, b""), access=Access.PUBLIC)
    began = world.now()
    await peer.call("sink", bytes(8 * MIB))
    assert 8 * MIB / (world.now() - began) > 0.75 * world.faults.rate
    assert 0 < world.net.counts["overflowed"] < 0.05 * world.net.counts["sent"]


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    loss=st.floats(0, 0.25),
    jitter=st.floats(0, 0.03),
    mtu=st.integers(1100, 9000),
    calls=st.lists(st.tuples(st.integers(0, 150_000), st.none() | st.floats(0, 0.2)), max_size=8),
)
def test_any_mix_of_faults_and_cancellations_leaves_nothing_behind(seed, loss, jitter, mtu, calls):
    async def scenario(world):
        peer = await world.start()

        async def call(number, size, patience):
            request = b"%d:" % number + random.Random(size).randbytes(size)
            try:
                assert await asyncio.wait_for(peer.call("echo", request), patience) == request
            except TimeoutError:
                assert world.runs[request] <= 1
            else:
                assert world.runs[request] == 1

        await asyncio.gather(*(call(number, *plan) for number, plan in enumerate(calls)))
        assert await peer.call("echo", b"last") == b"last"
        links = [
            *world.provider.switchboard.links.values(),
            *world.consumer.switchboard.links.values(),
        ]
        await world.until(lambda: not any(link.batcher.held for link in links), within=60)
        assert not any(link.is_busy() or link.connection._inbox._open for link in links)
        assert set(world.runs.values()) == {1}

    simulate(scenario, seed, loss=loss, jitter=jitter, duplication=0.05, mtu=mtu)


def test_a_seed_fixes_the_run():
    async def scenario(world):
        peer = await world.start()
        for size in range(0, 30_000, 1000):
            await peer.call("echo", bytes(size))
        return world.now(), dict(world.net.counts)

    runs = [simulate(scenario, seed, loss=0.1, jitter=0.005) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


async def shares_of_the_link(world, peers, seconds):
    """What each peer receives in the second half of a time, over what the link could carry."""
    received = [0] * len(peers)

    async def pour(stream):
        while True:
            await stream.send(bytes(50_000))

    async def drink(number):
        async with peers[number].stream("pour") as stream:
            async for item in stream:
                received[number] += len(item)

    world.provider.serve_stream("pour", pour, access=Access.PUBLIC)
    drinking = [asyncio.create_task(drink(number)) for number in range(len(peers))]
    await asyncio.sleep(seconds / 2)
    received[:] = [0] * len(peers)
    await asyncio.sleep(seconds / 2)
    await stop_tasks(drinking)
    return [each / (world.faults.rate * seconds / 2) for each in received]


@pytest.mark.parametrize(
    "faults",
    [{"loss": 0.01}, {"loss": 0.05}, {"queue": 0.003}],
    ids=["1% loss", "5% loss", "a queue of two datagrams"],
)
@simulated
async def test_a_long_path_that_drops_datagrams_is_still_filled(world, faults):
    vars(world.faults).update(rate=1.25e6, delay=0.05)
    peer = await world.start()
    vars(world.faults).update(faults)
    [share] = await shares_of_the_link(world, [peer], 8)
    assert share > 0.65


@simulated
async def test_a_flow_that_only_halves_its_window_keeps_its_share(world):
    class PlainReno(NewReno):
        def assure(self, floor):
            pass

    vars(world.faults).update(rate=1.25e6, delay=0.02, queue=0.04, jitter=0.0005)
    peers = [await world.start(), await world.consumer.connect(world.provider.contact)]
    await asyncio.gather(*(peer.call("echo") for peer in peers))
    [*world.provider.switchboard.links.values()][1].connection.sender.congestion = PlainReno()
    assert min(await shares_of_the_link(world, peers, 20)) > 0.3
