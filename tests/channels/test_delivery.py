"""Delivery on a managed mesh: order, attribution, admission, and gaps that are reported."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from netmesh import Access, RpcError, UsageError
from netmesh.contracts import channels as wire
from netmesh.node.channel_desk import ChannelDesk
from netmesh.rpc import stream
from netmesh.services.channels import backlog, carrier, codec, names
from netmesh.services.channels.subscription import ChannelGap
from netmesh.store.authority_dir import Held
from netmesh.transport.simulator import Faults
from tests.support.channels import BOTH, NAME, PUBLISH, SUBSCRIBE, ChannelRoot, hold, pending, take
from tests.support.managed import managed


async def serving(site):
    await site.operator()
    site.grantor, site.hub = ChannelRoot(site.op.network.wall_clock), site.op.channels
    site.hub.serve(NAME, site.grantor.id)


async def member(site, name, rights=BOTH, host="public", **fields):
    mesh = await site.device(name, host)
    hold(mesh, site.grantor.held(mesh.identity.entity_id, rights, **fields))
    await asyncio.sleep(0.2)
    return mesh


async def subscribed(site, mesh, **options):
    return await site.world.enter_async_context(mesh.channels.subscribe(NAME, **options))


async def pour(mesh, count, size=0):
    async with mesh.channels.publisher(NAME) as publisher:
        for number in range(count):
            await publisher.send(number.to_bytes(4) + bytes(size))


def numbers(messages):
    return [int.from_bytes(each.data[:4]) for each in messages]


@managed
async def test_every_subscriber_gets_each_publishers_messages_in_order_despite_loss(site):
    await serving(site)
    senders = [await member(site, name, PUBLISH, "random") for name in ("a", "b")]
    readers = [await subscribed(site, await member(site, n, SUBSCRIBE)) for n in ("c", "d")]
    site.net.faults = Faults(delay=0.01, loss=0.1)
    await asyncio.gather(*(pour(each, 3000, 100) for each in senders))
    for reader in readers:
        got = await take(reader, 6000, 300)
        assert [each.sequence for each in got] == list(range(6000))
        for sender, name in zip(senders, "ab", strict=True):
            own = [m for m in got if (m.publisher, m.name) == (sender.identity.entity_id, name)]
            assert numbers(own) == list(range(3000))


@managed
async def test_concurrent_publishes_keep_their_order_and_share_posts(site):
    await serving(site)
    mesh = await member(site, "a")
    reader = await subscribed(site, mesh)
    await asyncio.gather(*(mesh.channels.publish(NAME, n.to_bytes(4)) for n in range(100)))
    assert numbers(await take(reader, 100)) == list(range(100))
    assert site.hub.carriers[NAME].backlog.end.batch <= 2
    await mesh.channels.publish(NAME, bytearray(wire.MAX_DATA))
    with pytest.raises(UsageError, match="16,384"):
        await mesh.channels.publish(NAME, bytes(wire.MAX_DATA + 1))


@managed
async def test_each_flaw_in_a_credential_is_refused_and_nothing_is_carried(site):
    await serving(site)
    mesh, now = await member(site, "a"), int(site.op.network.wall_clock())
    me, root = mesh.identity.entity_id, site.grantor
    spoiled = {
        "holds no credential": root.held(me, channel="other"),
        "has left it": replace(root.held(me), state="left"),
        "holds no cred": root.held(bytes(32)),
        "another root": ChannelRoot(root.clock).held(me),
        "has expired": root.held(me, not_after=now - 1),
        "not valid yet": root.held(me, not_before=now + 600),
    }
    for cause, held in spoiled.items():
        hold(mesh, held)
        await asyncio.sleep(0.2)
        for attempt in (mesh.channels.publish(NAME, b"x"), subscribed(site, mesh)):
            with pytest.raises(RpcError, match=cause):
                await attempt
    for rights, attempt in ((SUBSCRIBE, pour(mesh, 1)), (PUBLISH, subscribed(site, mesh))):
        hold(mesh, root.held(me, rights))
        await asyncio.sleep(0.2)
        with pytest.raises(RpcError, match="lacks that right"):
            await attempt
    with pytest.raises(RpcError, match="holds no credential"):
        await site.hub.publish(NAME, b"not even the serving node")
    assert (site.hub.carriers[NAME].published, site.hub.carriers[NAME].subscribers) == (0, set())


@managed
async def test_an_unserved_channel_is_closed(site):
    await serving(site)
    mesh = await member(site, "a")
    reader = await subscribed(site, mesh)
    site.hub.unserve(NAME)
    for attempt in (take(reader, 1), pour(mesh, 1), subscribed(site, mesh)):
        with pytest.raises(RpcError, match="does not serve it"):
            await attempt


@pytest.mark.parametrize("cause", ["expiry", "leave"])
@managed
async def test_a_subscription_ends_with_its_right(site, cause):
    await serving(site)
    end = int(site.op.network.wall_clock()) + 5
    mesh = await member(site, "a", **({"not_after": end} if cause == "expiry" else {}))
    reader = await subscribed(site, mesh)
    await asyncio.sleep(end - 0.1 - site.op.network.wall_clock())
    assert reader.is_admitted
    if cause == "leave":
        hold(mesh, Held("channel", NAME, mesh.verifier.wallet[0].credential, "left"))
    with pytest.raises(RpcError) as denial:
        await take(reader, 1, within=2)
    assert (denial.value.status, site.hub.carriers[NAME].subscribers) == (0x0009, set())


@managed
async def test_new_roots_end_only_the_subscriptions_that_rest_on_old_ones(site):
    await serving(site)
    old = await subscribed(site, await member(site, "old"))
    first, site.grantor = site.grantor, ChannelRoot(site.grantor.clock)
    site.hub.serve(NAME, first.id, site.grantor.id)
    mesh = await member(site, "new")
    new = await subscribed(site, mesh)
    site.hub.serve(NAME, site.grantor.id)
    await pour(mesh, 1)
    assert numbers(await take(new, 1)) == [0]
    with pytest.raises(RpcError, match="another root"):
        await take(old, 1)


@pytest.mark.parametrize("away", [40, backlog.MAX_AGE + 40])
@managed
async def test_a_subscriber_that_was_cut_off_gets_what_it_missed_or_its_count(site, away):
    await serving(site)
    sender, mesh = await member(site, "a"), await member(site, "b")
    reader = await subscribed(site, mesh)
    site.net.partition(mesh.network.ip, site.op.network.ip)
    await pour(sender, 5)
    await asyncio.sleep(away)
    assert not reader.is_admitted
    site.net.heal()
    await sender.channels.publish(NAME, (5).to_bytes(4))
    if away > backlog.MAX_AGE:
        assert await take(reader, 1) == [ChannelGap("behind", 5)]
    else:
        assert numbers(await take(reader, 5)) == list(range(5))
    assert numbers(await take(reader, 1)) == [5]
    assert await pending(reader) == []


@managed
async def test_up_serves_again_after_a_crash_and_its_devices_say_what_they_see(site):
    await site.operator()
    site.grantor = ChannelRoot(site.op.network.wall_clock)
    mesh = await member(site, "a")
    async with AsyncExitStack() as desks:
        device = await desks.enter_async_context(ChannelDesk(mesh, mesh.state))
        await device.settle(5)
        [row] = device.rows()
        assert not row["subscribed"]
        assert "does not serve it" in row["subscribe_detail"]
        desk = await desks.enter_async_context(ChannelDesk(site.op, site.op.state))
        await desk.operations["channel_serve"](NAME, [site.grantor.id.hex()], None, None)
        await site.until(lambda: device.rows()[0]["subscribed"])
        reader = await subscribed(site, mesh)

        await site.crash(site.op)
        with pytest.raises(RpcError):
            await pour(mesh, 1)
        await site.until(lambda: not device.rows()[0]["subscribed"])
        await site.operator(site.op.network)
        await asyncio.sleep(3)  # It answers before it serves.
        desk = await desks.enter_async_context(ChannelDesk(site.op, site.op.state))
        assert desk.served() == {NAME: [site.grantor.id]}
        await mesh.channels.publish(NAME, b"first")
        gap, message = await take(reader, 2)
        assert (gap, message.data) == (ChannelGap("restarted", None), b"first")
        await site.until(lambda: device.rows()[0]["received"] == 1)

        hold(mesh, Held("channel", NAME, mesh.verifier.wallet[0].credential, "left"))
        [row] = device.rows()
        assert (row["state"], row["subscribed"], row["publish_ready"]) == ("left", False, False)
        end = int(mesh.network.wall_clock()) + 3
        hold(mesh, site.grantor.held(mesh.identity.entity_id, not_after=end))
        await device.settle(2)
        assert device.rows()[0]["subscribed"]
        await asyncio.sleep(3.1)
        [row] = device.rows()
        assert (row["state"], row["subscribed"], row["publish_ready"]) == ("expired", False, False)


@managed
async def test_a_slow_subscriber_holds_up_nobody_and_learns_what_it_missed(site, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(stream, "WINDOW", 1 << 19)
    monkeypatch.setattr("netmesh.rpc.handlers.WINDOW", 1 << 19)
    await serving(site)
    sender = await member(site, "a")
    slow, fast = [await subscribed(site, await member(site, name)) for name in "bc"]
    reading = asyncio.create_task(take(fast, 4000, 300))
    await pour(sender, 4000, 1000)
    assert numbers(await reading) == list(range(4000))
    assert site.hub.carriers[NAME].backlog.size <= 1 << 20
    receipt = await sender.channels.publisher(NAME).send_confirmed((4000).to_bytes(4))
    assert (receipt.attempted, receipt.delivered) == (2, 1)
    expected = missed = 0
    while expected <= 4000:
        if isinstance(event := await anext(slow), ChannelGap):
            expected, missed = expected + event.missed, missed + event.missed
        else:
            assert numbers([event]) == [expected]
            expected += 1
    assert 1000 < missed == site.hub.carriers[NAME].missed


@managed
async def test_a_member_that_serves_the_same_name_is_used_only_by_those_who_name_it(site):
    await serving(site)
    other, mesh = await member(site, "other", host="random"), await member(site, "a")
    other.channels.serve(NAME, site.grantor.id)
    await other.announce(names.listed_name(NAME), Access.PUBLIC)
    usual = await subscribed(site, mesh)
    named = await subscribed(site, mesh, via=other.identity.entity_id.hex())
    await mesh.channels.publish(NAME, b"by the operator")
    await other.channels.publish(NAME, b"by itself")
    assert [each.data for each in await pending(usual)] == [b"by the operator"]
    assert [each.data for each in await pending(named)] == [b"by itself"]
    with pytest.raises(RpcError, match="is down, or does not serve"):
        await subscribed(site, mesh, via=bytes(32))


@managed
async def test_malformed_posts_and_too_many_subscriptions_are_refused(site, monkeypatch):
    monkeypatch.setattr(carrier, "MAX_SUBSCRIPTIONS", 1)
    await serving(site)
    mesh = await member(site, "a")
    reader = await subscribed(site, mesh)
    with pytest.raises(RpcError, match="subscriptions to the channel already"):
        await subscribed(site, mesh)
    for messages in ([], ["text"], [bytes(wire.MAX_DATA + 1)], [bytes(9000)] * 30, [b""] * 40_000):
        with pytest.raises(RpcError) as refusal:
            await mesh.discovery.directory.call(
                names.publish_service(NAME), codec.encode([messages])
            )
        assert not refusal.value.may_have_run
    assert await pending(reader) == []


@given(st.binary(max_size=40), st.sampled_from(list(codec._DECODERS)))
def test_any_bytes_are_either_a_record_or_a_bad_request(data, kind):
    try:
        record = codec.decode(data, kind)
    except RpcError as error:
        assert not error.may_have_run  # noqa: PT017
    else:
        assert codec.decode(codec.encode(record), kind) == record


@managed
async def test_a_late_publisher_does_not_overtake_those_that_wait_for_room(site):
    await serving(site)
    mesh = await member(site, "a")
    events, calls = await subscribed(site, mesh), []
    publisher = mesh.channels.publisher(NAME)
    for number in range(60):
        calls.append(asyncio.ensure_future(publisher.send(number.to_bytes(4) + bytes(16_000))))
        if number > 40:
            await asyncio.sleep(0)
    await asyncio.gather(*calls)
    assert numbers(await take(events, 60)) == list(range(60))
