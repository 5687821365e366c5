import asyncio
import itertools

import pytest

from netmesh import Access, RpcError, Status
from netmesh.rpc.stream import WINDOW
from netmesh.wire.frames import Credit, Item
from tests.support.sim import simulated


async def start(world, handler):
    peer = await world.start()
    world.provider.serve_stream("s", handler, access=Access.PUBLIC)
    return peer


async def mirror(stream):
    async for item in stream:
        await stream.send(item)


@pytest.mark.parametrize("seed", range(5))
@simulated
async def test_items_keep_their_order_both_ways_on_a_bad_path(world, seed):
    vars(world.faults).update(loss=0.1, jitter=0.01, duplication=0.1)
    peer = await start(world, mirror)
    items = [b"", *(b"%d" % n * (n * n % 9000) for n in range(100))]
    async with peer.stream("s") as stream:
        for item in items:
            await stream.send(item)
        stream.end()
        assert [item async for item in stream] == items


@pytest.mark.parametrize("writer", ["provider", "caller"])
@simulated
async def test_a_slow_reader_slows_only_its_own_stream(world, writer):
    sent = []
    resume = asyncio.Event()

    async def write(stream):
        for number in range(100):
            await stream.send(bytes(100_000))
            sent.append(number)
        stream.end()

    async def read(stream):
        await resume.wait()
        assert len([item async for item in stream]) == 100

    peer = await start(world, write if writer == "provider" else read)
    world.provider.serve_stream("other", mirror, access=Access.PUBLIC)
    async with peer.stream("s") as stream, peer.stream("other") as other:
        work = asyncio.create_task((read if writer == "provider" else write)(stream))
        await asyncio.sleep(30)
        assert len(sent) == WINDOW // 100_000 + 1
        await other.send(b"flows")
        assert await anext(other) == b"flows"
        assert await peer.call("echo", bytes(200_000), timeout=0.1)
        resume.set()
        await work


@pytest.mark.parametrize("seed", range(5))
@simulated
async def test_an_error_arrives_after_the_items_before_it(world, seed):
    async def handler(stream):
        await stream.send(bytes(100_000))
        await stream.send(b"last")
        raise RpcError(0x8002, "ran dry")

    world.faults.loss = 0.1
    peer = await start(world, handler)
    async with peer.stream("s") as stream:
        assert [await anext(stream), await anext(stream)] == [bytes(100_000), b"last"]
        with pytest.raises(RpcError, match="ran dry"):
            await anext(stream)


@simulated
async def test_leaving_the_block_cancels_an_endless_handler(world):
    stopped = asyncio.Event()

    async def handler(stream):
        try:
            for number in itertools.count():
                await stream.send(b"%d" % number * 1000)
        finally:
            stopped.set()

    peer = await start(world, handler)
    async with peer.stream("s") as stream:
        await stream.send(b"subscribe")
        await anext(stream)
    await asyncio.wait_for(stopped.wait(), 1)


@simulated
async def test_leaving_the_block_after_sending_loses_nothing(world):
    stored = []

    async def handler(stream):
        async for item in stream:
            await asyncio.sleep(1)
            stored.append(item)
        if b"bad" in stored:
            raise RpcError(0x8002, "not stored")

    peer = await start(world, handler)

    async def upload(*items):
        async with peer.stream("s") as stream:
            for item in items:
                await stream.send(item)

    await upload(b"a", b"b")
    assert stored == [b"a", b"b"]
    with pytest.raises(RpcError, match="not stored"):
        await upload(b"bad")


@pytest.mark.parametrize("cause", ["timeout", "death"])
@simulated
async def test_a_stream_that_is_cut_short_never_looks_complete(world, cause):
    ended = []

    async def handler(stream):
        await mirror(stream)
        ended.append(True)

    peer = await start(world, handler)
    async with peer.stream("s", timeout=1 if cause == "timeout" else None) as stream:
        await stream.send(b"one")
        await asyncio.sleep(0.1)
        if cause == "death":
            world.provider_host.kill()
        await asyncio.sleep(12)
        assert await anext(stream) == b"one"
        with pytest.raises(RpcError) as failure:
            await anext(stream)
    assert failure.value.status == (Status.TIMEOUT if cause == "timeout" else Status.UNREACHABLE)
    assert not ended


@simulated
async def test_a_steady_trickle_does_not_hide_the_readers_death(world):
    world.faults.delay = 0.05
    peer = await start(world, mirror)

    async def trickle():
        async with peer.stream("s") as stream:
            world.provider_host.kill()
            while True:
                await stream.send(b"tick")
                await asyncio.sleep(0.1)

    with pytest.raises(RpcError, match="stopped answering"):
        await asyncio.wait_for(trickle(), 8)


@simulated
async def test_a_writer_learns_that_the_handler_has_gone(world):
    peer = await start(world, lambda _: asyncio.sleep(1))

    async def write_for_ever():
        async with peer.stream("s") as stream:
            while True:
                await stream.send(bytes(100_000))

    with pytest.raises(RpcError, match="has returned"):
        await write_for_ever()


@pytest.mark.parametrize(("frame", "offset"), [(Item, WINDOW), (Credit, 2**60)])
@simulated
async def test_cheating_on_credit_loses_the_connection(world, frame, offset):
    peer = await start(world, lambda _: asyncio.sleep(60))
    async with peer.stream("s") as stream:
        peer._link.batcher.send(frame(stream._call, b"", offset))
        with pytest.raises(RpcError, match="protocol violation"):
            await anext(stream)


@simulated
async def test_unread_items_are_bounded_across_streams(world, monkeypatch):
    monkeypatch.setattr("netmesh.rpc.handlers.MAX_HELD_BYTES", 1_000_000)
    peer = await start(world, lambda _: asyncio.sleep(60))

    async def fill():
        async with peer.stream("s") as stream:
            await stream.send(bytes(300_000))

    outcomes = await asyncio.gather(*(fill() for _ in range(10)), return_exceptions=True)
    assert outcomes.count(None) == 3
    assert {outcome.status for outcome in outcomes if outcome} == {Status.BACKPRESSURE}


@simulated
async def test_writers_wait_while_the_connection_is_backed_up(world, monkeypatch):
    monkeypatch.setattr("netmesh.rpc.batcher._BACKED_UP", 500_000)
    held = []

    async def write(stream):
        for _ in range(10):
            await stream.send(bytes(100_000))
            held.append(stream._batcher.held)

    async def read():
        async with peer.stream("s") as stream:
            return len([item async for item in stream])

    peer = await start(world, write)
    assert await asyncio.gather(*(read() for _ in range(5))) == [10] * 5
    assert max(held) < 610_000


@pytest.mark.parametrize("size", [1000, 20_000])
@simulated
async def test_a_call_does_not_queue_behind_a_streams_items(world, size):
    async def pour(stream):
        while True:
            await stream.send(bytes(size))

    peer = await world.start()
    world.faults.rate = 1e6  # The stream's window is four seconds of this.
    world.provider.serve_stream("pour", pour, access=Access.PUBLIC)
    async with peer.stream("pour") as stream:
        await anext(stream)
        assert await peer.call("echo", b"hello", timeout=0.3) == b"hello"
