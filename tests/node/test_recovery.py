import asyncio
import dataclasses

import pytest

from netmesh import ConnectError, RpcError, Status
from netmesh.base.address import HostPort
from netmesh.protocol import session
from tests.support.sim import CONSUMER, PORT, PROVIDER, simulated


@pytest.mark.parametrize("downtime", [0.3, 3, 30, 300])
@simulated
async def test_the_first_call_after_a_restart_works(world, downtime):
    peer = await world.start()
    await peer.call("echo", b"before")
    world.provider_host.kill()
    await asyncio.sleep(downtime)
    await world.start_provider()
    assert await peer.call("echo", b"after", timeout=1) == b"after"
    assert world.runs == {b"before": 1, b"after": 1}


@simulated
async def test_a_call_waits_for_a_provider_that_is_restarting(world):
    peer = await world.start()
    world.provider_host.kill()
    await asyncio.sleep(1)
    call = asyncio.create_task(peer.call("echo", b"patient"))
    await asyncio.sleep(7)
    await world.start_provider()
    assert await call == b"patient"


@simulated
async def test_a_call_in_flight_at_a_restart_is_uncertain_and_not_repeated(world):
    peer = await world.start()
    call = asyncio.create_task(peer.call("sleep", b"60"))
    await world.until(lambda: world.runs)
    world.provider_host.kill()
    await world.start_provider()
    with pytest.raises(RpcError, match="restarted") as failure:
        await asyncio.wait_for(call, 5)
    assert failure.value.may_have_run
    assert await peer.call("echo", b"next") == b"next"
    assert world.runs[b"60"] == 1


@pytest.mark.parametrize(("quiet", "may_have_run"), [(0, True), (0.5, False), (100, False)])
@pytest.mark.parametrize("delay", [0.0001, 0.01])
@simulated
async def test_a_call_to_a_dead_provider_fails_within_10_s(world, quiet, may_have_run, delay):
    world.faults.delay = delay
    peer = await world.start()
    await peer.call("echo", b"alive")
    world.provider_host.kill()
    await asyncio.sleep(quiet)
    began = world.now()
    failures = await asyncio.gather(
        *(peer.call("echo", b"dead") for _ in range(50)), return_exceptions=True
    )
    assert world.now() - began < 10
    assert {(f.status, f.may_have_run) for f in failures} == {(Status.UNREACHABLE, may_have_run)}


@pytest.mark.parametrize("delay", [0.0001, 0.15])
@pytest.mark.parametrize("after", [0.5, 2.4, 3.9])
@simulated
async def test_a_death_during_a_slow_call_is_noticed_by_both_ends(world, delay, after):
    world.faults.delay = delay
    peer = await world.start()
    call = asyncio.create_task(peer.call("sleep", b"1000"))
    await asyncio.sleep(after)
    world.net.partition(PROVIDER, CONSUMER)
    await world.until(lambda: call.done() and world.cancelled, within=10)
    assert (call.exception().status, call.exception().may_have_run) == (Status.UNREACHABLE, True)


@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("length", [10, 60])
@simulated
async def test_calls_resume_after_a_partition(world, length, one_way):
    peer = await world.start()
    await peer.call("echo", b"before")
    world.net.partition(PROVIDER, CONSUMER, one_way=one_way)
    during = asyncio.create_task(peer.call("echo", b"during"))
    await asyncio.sleep(length)
    assert isinstance(during.exception(), RpcError)
    world.net.heal()
    assert await peer.call("echo", b"after", timeout=2) == b"after"
    assert world.runs[b"during"] == one_way


@simulated
async def test_a_call_outlasts_a_short_partition(world):
    peer = await world.start()
    world.net.partition(PROVIDER, CONSUMER)
    call = asyncio.create_task(peer.call("echo", b"during"))
    await asyncio.sleep(4)
    world.net.heal()
    assert await call == b"during"
    assert world.runs == {b"during": 1}


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_a_transfer_outlasts_the_consumers_change_of_address(world, seed):
    vars(world.faults).update(rate=2e6, loss=0.02)
    peer = await world.start()
    body = bytes(range(256)) * 4000
    call = asyncio.create_task(peer.call("echo", body))
    await world.until(lambda: world.runs)
    world.consumer_host.move("10.0.9.9")
    assert await asyncio.wait_for(call, 5) == body
    assert world.net.counts["unreachable"]


@simulated
async def test_a_call_outlasts_a_nat_that_forgets(world):
    nat = world.net.nat("203.0.113.1")
    peer = await world.start(consumer=world.net.host("192.168.0.2", behind=nat))
    call = asyncio.create_task(peer.call("sleep", b"1"))
    await world.until(lambda: world.runs)
    await asyncio.sleep(0.1)  # All is acknowledged, so the reply is the first to meet the loss.
    nat.forget()
    assert await asyncio.wait_for(call, 5) == b"1"
    assert world.net.counts["unreachable"]


@simulated
async def test_a_name_is_looked_up_again_and_useless_addresses_are_passed_over(world):
    provider = await world.start_provider()
    consumer = await world.node(CONSUMER)
    contact = dataclasses.replace(provider.contact, address=HostPort("tools.test", PORT))
    with pytest.raises(ConnectError, match=r"tools\.test does not resolve"):
        await consumer.connect(contact)

    world.net.names["tools.test"] = ["fd00::1", *(f"10.9.0.{n}" for n in range(14)), PROVIDER]
    peer = await consumer.connect(contact)
    await peer.call("echo", b"first")

    world.provider_host.kill()
    await world.start_provider("10.0.5.5")
    world.net.names["tools.test"] = ["10.0.5.5"]
    await asyncio.sleep(1)
    assert await peer.call("echo", b"second", timeout=2) == b"second"


@simulated
async def test_keys_change_on_time_without_disturbing_a_call(world):
    world.faults.loss = 0.1
    peer = await world.start()
    assert await peer.call("sleep", b"1000") == b"1000"
    assert world.provider.stats.handshakes >= 1000 // (session.REKEY_AFTER + 15)
    assert world.provider.stats.connections == 1
    assert len(world.provider.switchboard.driver.endpoint._sessions) <= 3


@simulated
async def test_keys_change_by_use_during_a_transfer(world, monkeypatch):
    monkeypatch.setattr(session, "REKEY_AFTER_RECORDS", 150)
    vars(world.faults).update(rate=1e6, jitter=0.002)
    peer = await world.start()
    body = bytes(range(256)) * 8000
    assert await peer.call("echo", body) == body
    assert world.provider.stats.handshakes > 3


@simulated
async def test_keys_that_are_never_changed_expire(world):
    peer = await world.start()
    peer._link.watcher = None
    await asyncio.sleep(2 * session.REKEY_AFTER + 20)
    assert world.provider.stats.connections == 0


@simulated
async def test_an_idle_connection_costs_a_few_datagrams_a_minute(world):
    await world.start()
    await asyncio.sleep(1)
    seen = world.record()
    await asyncio.sleep(60)
    assert 0 < len(seen) <= 8


@simulated
async def test_a_stopping_provider_tells_its_callers(world):
    peer = await world.start()
    call = asyncio.create_task(peer.call("sleep", b"60"))
    await world.until(lambda: world.runs)
    await world.provider.__aexit__()
    with pytest.raises(RpcError, match="stopping") as failure:
        await asyncio.wait_for(call, 0.1)
    assert failure.value.may_have_run
    assert world.cancelled == [b"60"]
