"""Finding holders, losing them, and who may do what, on the simulated network."""

import asyncio

import pytest

from netmesh import Access, ConnectError, NetMeshError, RpcError, Status, UnknownService
from netmesh.cli.node_store import own_store
from netmesh.contracts import transfer as wire
from netmesh.node.transfer import recv_blob, recv_dir, serve_store
from netmesh.services.transfer.admin import cancel_transfer, list_transfers, transfer_status
from netmesh.services.transfer.fetcher import (
    LONGEST_STALL,
    PATIENCE,
    STALLED_AFTER,
    TransferCancelled,
)
from netmesh.services.transfer.search import NotHeld
from netmesh.store.content import ContentStore
from netmesh.store.content_sources import send_blob, send_dir
from netmesh.transport.simulator.loop import VirtualLoop
from tests.support.managed import managed
from tests.support.trees import describe, noise

FILES = 8


@pytest.fixture(autouse=True)
def _small_batches_and_no_threads(monkeypatch):
    def run_at_once(loop, _, work):
        future = loop.create_future()
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        return future

    monkeypatch.setattr(VirtualLoop, "run_in_executor", run_at_once)
    monkeypatch.setattr(wire, "MAX_BATCH", 1)


def make_tree(site):
    (tree := site.root / "tree").mkdir()
    for number in range(FILES):
        (tree / str(number)).write_bytes(noise(20_000, number))
    return tree


async def hold(site, name, tree=None, access=Access.PUBLIC, host="public"):
    return await serve(site, name, await site.device(name, host, endpoint="e"), tree, access)


async def serve(site, name, mesh, tree=None, access=Access.PUBLIC):
    mesh.store = site.world.enter_context(ContentStore(site.root / f"{name}-store"))
    mesh.ref = tree and send_dir(tree, mesh.store)
    mesh.serving = await site.world.enter_async_context(
        serve_store(mesh, mesh.store, access=access)
    )
    return mesh


async def midway(site, receiver, ref, **options):
    """Start a receive, and return it once a part has arrived."""
    begun = asyncio.Event()

    def progress(done, _):
        if done:
            begun.set()

    receiving = asyncio.create_task(
        recv_dir(receiver, ref, site.root / "out", concurrency=2, progress=progress, **options)
    )
    await begun.wait()
    return receiving


@managed
async def test_a_member_finds_the_one_holder_that_has_it_through_nat(site):
    await site.relay()
    await site.operator()
    dead = await hold(site, "dead", tree := make_tree(site))
    await hold(site, "empty")
    holder = await hold(site, "holder", tree, host="random")
    await site.crash(dead)
    receiver, began = await site.device("receiver", "random"), site.now()
    received = await recv_dir(receiver, holder.ref, site.root / "out")
    assert received.holders == [holder.identity.node_id]
    assert site.now() - began < 5
    assert describe(site.root / "out") == describe(tree)
    with pytest.raises(NotHeld, match="no node 0x0000000000000007"):
        await recv_dir(receiver, holder.ref, site.root / "other", only=7)


@managed
async def test_it_moves_to_another_holder_when_one_dies(site):
    await site.operator()
    first = await hold(site, "first", tree := make_tree(site))
    second = await hold(site, "second")
    receiving = await midway(site, await site.device("receiver"), first.ref)
    send_dir(tree, second.store)
    await site.crash(first)
    received = await asyncio.wait_for(receiving, 15)
    assert received.holders == [first.identity.node_id, second.identity.node_id]
    assert received.fetched == received.size + first.ref.size
    assert describe(site.root / "out") == describe(tree)


@managed
async def test_two_damaged_holders_make_one_whole(site):
    await site.operator()
    (tree := site.root / "tree").mkdir()
    for number in range(2):
        (tree / str(number)).write_bytes(noise(140_000, number))
    for number in range(2):
        holder = await hold(site, f"holder{number}", tree)
        sorted(holder.store.path.glob("chunks/*/*"))[number].write_bytes(b"rot")
    await recv_dir(await site.device("receiver"), holder.ref, site.root / "out")
    assert describe(site.root / "out") == describe(tree)


@managed
async def test_it_waits_for_its_only_holder_to_restart(site):
    await site.operator()
    holder = await hold(site, "holder", tree := make_tree(site))
    receiving = await midway(site, await site.device("receiver"), holder.ref)
    await site.crash(holder)
    await asyncio.sleep(45)
    await serve(site, "holder", await site.open("holder", holder.network, endpoint="e"))
    await asyncio.wait_for(receiving, 15)
    assert describe(site.root / "out") == describe(tree)


@managed
async def test_it_waits_for_a_holder_that_is_up_and_not_yet_serving(site):
    await site.operator()
    holder = await hold(site, "holder", tree := make_tree(site))
    receiving = await midway(site, await site.device("receiver"), holder.ref)
    holder.serving.close()
    await asyncio.sleep(5)
    await serve(site, "holder", holder)
    await asyncio.wait_for(receiving, 15)
    assert describe(site.root / "out") == describe(tree)


@managed
async def test_it_gives_up_on_a_holder_that_stays_away(site):
    await site.operator()
    holder = await hold(site, "holder", make_tree(site))
    receiving = await midway(site, await site.device("receiver"), holder.ref)
    await holder.__aexit__()
    with pytest.raises(ConnectError, match="no holder can supply"):
        await asyncio.wait_for(receiving, PATIENCE + 30)
    assert [path.suffix for path in site.root.glob("*out*")] == [".partial"]


def delay_fetches(holder, seconds):
    """It stays alive and answers probes."""

    async def fetch(request):
        await asyncio.sleep(seconds)
        return await holder.serving._fetch(request)

    holder.gate.withdraw(wire.FETCH)
    holder.gate.serve(wire.FETCH, fetch, access=Access.PUBLIC)


@managed
async def test_it_leaves_holders_that_stall_and_stays_with_the_last_if_it_is_only_slow(site):
    await site.operator()
    (tree := site.root / "tree").mkdir()
    (tree / "file").write_text("content")
    holders = [await hold(site, name, tree) for name in ("first", "second")]
    slow = await hold(site, "slow")
    for holder in holders:
        delay_fetches(holder, 10 * LONGEST_STALL)
    delay_fetches(slow, 1.5 * STALLED_AFTER)
    out, receiver = site.root / "out", await site.device("receiver")
    receiving = asyncio.create_task(recv_dir(receiver, holders[0].ref, out))
    await asyncio.sleep(1.5 * STALLED_AFTER)
    send_dir(tree, slow.store)
    received = await asyncio.wait_for(receiving, 5 * STALLED_AFTER)
    assert received.holders == [slow.identity.node_id]
    assert describe(out) == describe(tree)


@managed
async def test_it_gives_up_on_an_only_holder_that_stalls(site):
    await site.operator()
    holder = await hold(site, "holder", make_tree(site))
    receiving = await midway(site, await site.device("receiver"), holder.ref)
    delay_fetches(holder, 10 * LONGEST_STALL)
    with pytest.raises(ConnectError, match="has sent no chunk for 6"):
        await asyncio.wait_for(receiving, LONGEST_STALL + 30)


@managed
async def test_knowing_a_ref_is_not_permission(site):
    await site.operator()
    friend, stranger = await site.device("friend"), await site.device("stranger")
    holder = await hold(site, "holder", access=Access.allow(friend.identity.entity_id))
    ref, out = send_blob(b"secret", holder.store), site.root / "out"
    with pytest.raises(NotHeld, match="no node serves a store to this identity"):
        await recv_blob(stranger, ref, out)
    peer = await stranger.connect(f"{holder.contact}".replace("0.0.0.0", holder.network.ip))
    with pytest.raises(NetMeshError, match="denied") as refusal:
        await recv_blob(stranger, ref, out, holders=[peer])
    assert refusal.value.exit_code == 5
    for service in (wire.PROBE, wire.FETCH, wire.LIST, wire.CANCEL):
        with pytest.raises(RpcError, match="denied"):
            await peer.call(service, ref.id)
    await recv_blob(friend, ref, out)
    assert out.read_bytes() == b"secret"


@managed
async def test_the_owner_sees_and_cancels_a_transfer_and_another_member_cannot(site):
    await site.operator()
    holder = await hold(site, "holder", make_tree(site))
    owner = await (await site.open("holder", holder.network)).find(wire.NAME)
    other = await (await site.device("other")).find(wire.NAME)
    receiver = await site.device("receiver")
    assert await list_transfers(owner) == await list_transfers(other) == []
    site.world.faults.delay = 0.2
    receiving = await midway(site, receiver, holder.ref)
    [listed] = holder.serving.transfers()
    outcomes = await asyncio.gather(
        list_transfers(other),
        cancel_transfer(other, listed.transfer_id),
        transfer_status(owner, listed.transfer_id),
    )
    assert outcomes[:2] == [[], False]
    seen = outcomes[2]
    assert (seen.peer, seen.hash) == (receiver.identity.node_id, holder.ref.id.hex())
    assert 0 < seen.bytes_received < seen.total_bytes == FILES * 20_000
    assert await cancel_transfer(owner, seen.transfer_id)
    with pytest.raises(TransferCancelled):
        await receiving
    assert await transfer_status(owner, seen.transfer_id) is None
    assert not await cancel_transfer(owner, seen.transfer_id)
    assert (await recv_dir(receiver, holder.ref, site.root / "out")).fetched < seen.total_bytes


@managed
async def test_a_node_announces_its_own_store_only_once_it_exists(site):
    await site.operator()
    node, receiver, path = await site.device("node"), await site.device("other"), site.root / "s"
    async with own_store(node, path, Access.PUBLIC, lambda: ContentStore(path)):
        with pytest.raises(UnknownService):
            await receiver.find(wire.NAME)
        with ContentStore(path) as store:
            ref = send_blob(b"staged by a program", store)
        await asyncio.sleep(4.5)
        assert (await recv_blob(receiver, ref, site.root / "out")).size == ref.size


@managed
async def test_a_holder_refuses_malformed_requests(site):
    await site.operator()
    await hold(site, "holder")
    peer = await (await site.device("other")).find(wire.NAME)
    for service in (wire.FETCH, wire.CANCEL):
        for request in (b"", b"\xc1", b"\x91" * 100_000):
            with pytest.raises(RpcError) as refusal:
                await peer.call(service, request)
            assert refusal.value.status == Status.BAD_REQUEST
