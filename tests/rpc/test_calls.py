import asyncio

import pytest

from netmesh import Access, Refused, RpcError, Status, UsageError
from netmesh.base.limits import MAX_CALLS, MAX_MESSAGE
from netmesh.rpc import handlers
from netmesh.wire.frames import MAX_INLINE_BODY, Call, Cancel
from tests.support.sim import simulated


async def failure(call):
    with pytest.raises(RpcError) as caught:
        await call
    return caught.value.status, caught.value.may_have_run


@simulated
async def test_bodies_of_every_boundary_size_come_back_intact(world):
    peer = await world.start()
    for edge in (1, 1050, 1320, MAX_INLINE_BODY, 65_536, 2**20):
        sizes = range(edge - 1, edge + 2)
        bodies = [(bytes(range(251)) * (size // 251 + 1))[:size] for size in sizes]
        assert await asyncio.gather(*(peer.call("echo", body) for body in bodies)) == bodies


@simulated
async def test_a_buffer_is_copied_and_text_is_refused(world):
    peer = await world.start()
    assert await peer.call("echo", bytearray(b"abc")) == b"abc"
    with pytest.raises(TypeError, match="must be bytes, not str"):
        await peer.call("echo", "abc")
    with pytest.raises(UsageError, match="1 to 255 bytes"):
        await peer.call("é" * 128)


@simulated
async def test_calls_run_concurrently_and_those_over_the_limit_wait(world):
    peer = await world.start()
    began = world.now()
    await asyncio.gather(*(peer.call("sleep", b"20") for _ in range(MAX_CALLS + 100)))
    assert 40 < world.now() - began < 41


@simulated
async def test_a_deadline_fails_the_call_and_cancels_the_handler(world):
    peer = await world.start()
    began = world.now()
    slow, quick = peer.call("sleep", b"9", timeout=1), peer.call("sleep", b"2", timeout=3)
    assert await asyncio.gather(failure(slow), quick) == [(Status.TIMEOUT, True), b"2"]
    assert world.now() - began < 2.1
    assert world.cancelled == [b"9"]
    assert await failure(peer.call("echo", b"late", timeout=0)) == (Status.TIMEOUT, False)
    assert b"late" not in world.runs


@simulated
async def test_the_provider_keeps_a_deadline_that_the_caller_cannot_send(world):
    peer = await world.start()
    call = asyncio.create_task(failure(peer.call("sleep", b"9", timeout=1)))
    await world.until(lambda: world.runs)
    world.faults.loss = 1
    await world.until(lambda: world.cancelled, within=1.1)
    assert await call == (Status.TIMEOUT, True)


@simulated
async def test_a_deadline_covers_the_wait_for_a_connection(world):
    peer = await world.start()
    world.provider_host.kill()
    await asyncio.sleep(1)
    assert await failure(peer.call("echo", timeout=0.5)) == (Status.TIMEOUT, False)


@simulated
async def test_cancellation_reaches_the_handler(world):
    peer = await world.start()
    call = asyncio.create_task(peer.call("sleep", b"9"))
    await world.until(lambda: world.runs)
    call.cancel()
    await world.until(lambda: world.cancelled, within=0.01)


@simulated
async def test_a_cancellation_that_overtakes_its_call_stops_it(world):
    peer = await world.start()
    peer._link.batcher.send(Cancel(1000, b""))
    peer._link.batcher.send(Call(1000, b"overtaken", "echo", 0))
    await peer.call("echo", b"after")
    assert list(world.runs) == [b"after"]


@pytest.mark.parametrize("direction", ["request", "reply"])
@simulated
async def test_cancelling_stops_a_large_transfer(world, direction):
    world.faults.rate = 1e6
    peer = await world.start()
    large = bytes(20_000_000)
    world.provider.serve("get", lambda _: asyncio.sleep(0, large), access=Access.PUBLIC)
    request = large if direction == "request" else b""
    assert await failure(peer.call("get", request, timeout=0.5)) == (Status.TIMEOUT, True)
    await asyncio.sleep(30)
    assert world.net.counts["sent"] < 1500


@simulated
async def test_a_handlers_own_error_arrives_and_its_bugs_stay_at_home(world, caplog):
    peer = await world.start()

    async def handler(request):
        if request == b"own":
            raise RpcError(0x8123, "out of stock\x1b[2J", may_have_run=False)
        if request == b"bug":
            raise KeyError("hunter2")
        if request == b"cancel":
            raise asyncio.CancelledError
        return "text"

    world.provider.serve("shop", handler, access=Access.PUBLIC)
    errors = await asyncio.gather(
        *(peer.call("shop", r) for r in (b"own", b"bug", b"cancel", b"")), return_exceptions=True
    )
    assert [error.status for error in errors] == [0x8123, 0x8001, 0x0005, 0x8001]
    assert all(error.may_have_run for error in errors)
    assert errors[0].message == "out of stock\x1b[2J"
    assert "\x1b" not in str(errors[0])
    assert "hunter2" not in str(errors[1])
    assert "KeyError" in caplog.text


@simulated
async def test_a_handler_can_say_that_it_did_nothing(world):
    peer = await world.start()

    async def handler(_):
        raise Refused(Status.BAD_REQUEST, "not a number")

    world.provider.serve("picky", handler, access=Access.PUBLIC)
    assert await failure(peer.call("picky")) == (Status.BAD_REQUEST, False)


@simulated
async def test_a_call_waits_a_bounded_time_for_a_provider_that_is_starting(world):
    peer = await world.start()
    world.provider.gate.unready = "the provider is starting"
    assert await failure(peer.call("late", timeout=1)) == (Status.TIMEOUT, False)
    assert await asyncio.wait_for(failure(peer.call("late")), 9) == (Status.UNREACHABLE, False)
    call = asyncio.create_task(peer.call("late", b"once"))
    await asyncio.sleep(3)
    world.provider.serve("late", world.echo, access=Access.PUBLIC)
    assert await call == b"once"
    assert world.runs == {b"once": 1}


@simulated
async def test_an_oversize_request_or_reply_fails_alone(world):
    peer = await world.start()
    oversize = bytes(MAX_MESSAGE + 1)
    world.provider.serve("get", lambda _: asyncio.sleep(0, oversize), access=Access.PUBLIC)
    assert await asyncio.gather(
        failure(peer.call("echo", oversize)), failure(peer.call("get")), peer.call("sleep", b"1")
    ) == [(Status.TOO_LARGE, False), (Status.TOO_LARGE, True), b"1"]
    assert world.net.counts["sent"] < 30


@pytest.mark.parametrize(
    ("service", "size", "status"),
    [("echo", MAX_MESSAGE + 1, Status.TOO_LARGE), ("private", MAX_MESSAGE, Status.DENIED)],
)
@simulated
async def test_the_provider_refuses_a_request_before_buffering_it(
    world, service, size, status, monkeypatch
):
    monkeypatch.setattr("netmesh.protocol.flow.LANE_SIZES", (2**16, 2**20, 2**23, 2**27))
    monkeypatch.delattr("netmesh.protocol.inbox._Partial")
    peer = await world.start()
    world.provider.serve("private", world.echo)
    _, reply = peer._link.calls.call(service, bytes(size), float("inf"))
    assert await failure(reply) == (status, False)
    assert await peer.call("sleep", b"5") == b"5"
    assert world.net.counts["sent"] < 100


@simulated
async def test_a_provider_that_holds_too_much_sheds_load(world, monkeypatch):
    monkeypatch.setattr(handlers, "MAX_HELD_BYTES", 250_000)
    peer = await world.start()
    request = b"1".ljust(100_000)
    held = [asyncio.create_task(peer.call("sleep", request)) for _ in range(2)]
    await world.until(lambda: world.runs[request] == 2)
    assert await failure(peer.call("sleep", request)) == (Status.BACKPRESSURE, False)
    await asyncio.gather(*held)
    await asyncio.sleep(0.1)
    assert await peer.call("sleep", request) == request


@simulated
async def test_a_closed_peer_fails_its_calls(world):
    peer = await world.start()
    call = asyncio.create_task(failure(peer.call("sleep", b"9")))
    await world.until(lambda: world.runs)
    peer.close()
    assert await call == (Status.UNREACHABLE, True)
    assert await failure(peer.call("echo")) == (Status.UNREACHABLE, False)
    await world.until(lambda: world.cancelled, within=0.01)


@simulated
async def test_a_refusal_behind_large_replies_spoils_no_other_call(world, monkeypatch):
    monkeypatch.setattr(handlers, "MAX_HELD_BYTES", 100_000)
    peer = await world.start()
    world.provider.serve("big", lambda _: asyncio.sleep(1, bytes(100_000)), access=Access.PUBLIC)
    world.faults.rate = 1e6
    large = asyncio.gather(*(peer.call("big") for _ in range(10)))
    await asyncio.sleep(1.1)
    with pytest.raises(RpcError) as failure:
        await peer.call("echo")
    assert (failure.value.status, failure.value.may_have_run) == (Status.BACKPRESSURE, False)
    assert await large == [bytes(100_000)] * 10


@pytest.mark.parametrize("kind", [RpcError, Refused])
@pytest.mark.parametrize("status", [0x8100, Status.UNREACHABLE])
@simulated
async def test_any_error_of_a_handler_is_answered_once(world, kind, status):
    async def fail(request):
        world.runs[request] += 1
        raise kind(status, OSError("the database is down"))

    peer = await world.start()
    world.provider.serve("fail", fail, access=Access.PUBLIC)
    with pytest.raises(RpcError, match="the database is down"):
        await peer.call("fail")
    assert world.runs == {b"": 1}


@simulated
async def test_a_name_of_the_wrong_type_spoils_no_other_call(world):
    peer = await world.start()
    with pytest.raises(TypeError, match="must be a str"):
        await peer.call(b"echo")
    assert await peer.call(type("Name", (str,), {})("echo"), b"hello") == b"hello"


@simulated
async def test_half_of_a_repeated_burst_goes_ahead_of_the_rest(world):
    peer = await world.start()

    async def burst():
        sent = world.record()
        requests = [b"%d" % number for number in range(40)]
        assert await asyncio.gather(*(peer.call("echo", each) for each in requests)) == requests
        return sum(len(datagram) > 150 and to[1] == 7700 for datagram, _, to in sent)

    assert [await burst(), await burst()] == [1, 2]
