"""A provider with more calls than it can answer. Time is virtual, so rates are exact."""

import asyncio
import random
from functools import partial

import pytest

from loadtests.bench.overload import offer
from netmesh import Access, RpcError, Status
from tests.support.sim import simulated

CAPACITY = 40


def pool(world, size=4, spread=lambda mean: mean):
    places = asyncio.Semaphore(size)

    async def handler(request):
        async with places:
            world.runs[request] += 1
            return await asyncio.sleep(spread(size / CAPACITY), request)

    return handler


def uneven_pool(world):
    draw = random.Random(1)
    return pool(world, spread=lambda mean: draw.expovariate(1 / mean))


def deaf_server(world):
    """Like most MCP servers, it takes one call at a time and finishes those that are cancelled."""
    serial = pool(world, size=1)
    return lambda request: asyncio.shield(serial(request))


def computing(world):
    async def handler(request):
        world.runs[request] += 1
        world.net.loop._clock.now += 1 / CAPACITY
        return request

    return handler


def waiting_then_computing(world):
    compute = computing(world)

    async def handler(request):
        return await compute(await asyncio.sleep(0, request))

    return handler


async def serving(world, handler):
    peer = await world.start()
    world.provider.serve("work", handler, access=Access.PUBLIC)
    return peer


async def overloaded(world):
    """A peer, its earlier calls, and one call that is now in the waiting room."""
    peer = await serving(world, pool(world, size=1))
    burst = asyncio.gather(*(peer.call("work") for _ in range(100)), return_exceptions=True)
    await asyncio.sleep(0.5)
    waiting = asyncio.create_task(peer.call("work", b"waiting"))
    await asyncio.sleep(0.1)
    assert any(link.handlers.waiting for link in world.provider.switchboard.members)
    return peer, burst, waiting


@pytest.mark.parametrize("timeout", [2, None])
@pytest.mark.parametrize(
    "kind", [pool, uneven_pool, deaf_server, computing, waiting_then_computing]
)
@simulated
async def test_at_ten_times_its_capacity_a_provider_sheds_load_and_starves_nobody(
    world, kind, timeout
):
    peers = [await serving(world, kind(world))]
    peers.append(await (await world.node("10.0.0.3")).connect(world.provider.contact))
    calls = [partial(peer.call, "work", timeout=timeout) for peer in peers]
    greedy, modest = await asyncio.gather(
        offer(calls[0], 10 * CAPACITY, warm_up=10, seconds=3),
        offer(calls[1], CAPACITY / 5, warm_up=10, seconds=3),
    )
    assert greedy.rate + modest.rate >= 0.8 * CAPACITY
    assert greedy.share(Status.BACKPRESSURE) > 0.85
    assert modest.share(Status.OK) == 1
    assert modest.median < 0.6 * greedy.median
    await asyncio.sleep(10)
    assert not world.provider.switchboard.room.lines
    assert await peers[0].call("work", b"calm") == b"calm"


@pytest.mark.parametrize("spread", ["even", "random", "jumps", "times out"])
@simulated
async def test_slow_calls_that_do_not_queue_are_not_held_back(world, spread):
    draw = random.Random(0)
    seconds = {
        "even": lambda: 2,
        "random": lambda: draw.expovariate(1),
        "jumps": lambda: 0.05 if world.now() < 2 else 2,
        "times out": lambda: draw.uniform(0, 12),
    }[spread]
    peer = await serving(world, lambda request: asyncio.sleep(seconds(), request))
    outcomes = await offer(partial(peer.call, "work", timeout=3), 60, warm_up=0, seconds=10)
    assert outcomes.statuses[Status.OK] > 100
    assert not world.provider.stats.refusals


@simulated
async def test_one_burst_is_answered_in_full(world):
    peer = await serving(world, pool(world))
    requests = [b"%d" % number for number in range(500)]
    assert await asyncio.gather(*(peer.call("work", each) for each in requests)) == requests


@simulated
async def test_a_caller_with_few_calls_in_flight_is_never_shed(world):
    async def keep_calling():
        for _ in range(4):
            await peer.call("work")

    peer = await serving(world, pool(world, 1, lambda _: 1))
    await asyncio.gather(*(keep_calling() for _ in range(64)))


@simulated
async def test_a_shed_call_did_not_run(world):
    peer, burst, waiting = await overloaded(world)
    with pytest.raises(RpcError, match="overloaded") as failure:
        await peer.call("work", b"shed", timeout=1)
    assert (failure.value.status, failure.value.may_have_run) == (Status.BACKPRESSURE, False)
    assert await waiting == b"waiting"
    await burst
    assert b"shed" not in world.runs
    assert world.provider.stats.refusals == {Status.BACKPRESSURE: 1}


@pytest.mark.parametrize(
    ("ending", "status"),
    [("cancel", None), ("withdraw", Status.NOT_FOUND), ("stop", Status.UNREACHABLE)],
)
@simulated
async def test_a_waiting_call_does_not_run_once_it_should_not(world, ending, status):
    _, burst, waiting = await overloaded(world)
    room = world.provider.switchboard.room
    if ending == "cancel":
        waiting.cancel()
    elif ending == "withdraw":
        world.provider.withdraw("work")
    else:
        await world.provider.__aexit__()
    [error, _] = await asyncio.gather(waiting, burst, return_exceptions=True)
    assert not status or (error.status, error.may_have_run) == (status, False)
    assert b"waiting" not in world.runs
    await world.until(lambda: not room.lines)


@simulated
async def test_a_limit_gives_way_when_the_running_calls_wait_for_another(world):
    released, serial = asyncio.Event(), pool(world, size=1)

    async def handler(request):
        if request == b"release":
            released.set()
        elif request == b"wait":
            await released.wait()
        return await serial(request)

    peer = await serving(world, handler)
    calls = [asyncio.create_task(peer.call("work", each)) for each in [b""] * 60 + [b"wait"] * 50]
    await asyncio.sleep(0.5)
    assert world.provider.switchboard.room.lines["work"].limit < 50
    async with asyncio.timeout(10):
        await asyncio.gather(peer.call("work", b"release"), *calls)
