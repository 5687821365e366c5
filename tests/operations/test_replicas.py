"""Chains are kept, moved and dropped, on the simulated network."""

import asyncio
import random
from operator import itemgetter

import msgspec
import pytest

from netmesh import Access
from netmesh.contracts import manifest
from netmesh.contracts import transfer as wire
from netmesh.rpc.errors import RpcError
from netmesh.services.operations import actions, scrubbing
from netmesh.services.operations.lending import Lender
from netmesh.services.transfer.holder import Holder
from netmesh.store.content import ContentStore
from tests.operations.rig import Fleet, refused
from tests.support.managed import managed

LARGE = random.Random(2).randbytes(140_000)


def only_chunk(node):
    [chunk] = (path for path in (node.store / "chunks").rglob("*") if path.is_file())
    return chunk


async def keeping(site, names, copies, data=b"precious", **policy):
    """`a` has staged it. The hub is cordoned, so that copies go to the others."""
    fleet = await Fleet.of(site, names, **policy)
    await fleet.do(actions.Cordon(fleet.hub.id))
    ref = fleet["a"].stage(data)
    chain = await fleet.keep(fleet["a"], ref, copies)
    return fleet, ref, chain


def having(fleet, ref):
    return {name for name, node in fleet.nodes.items() if node.has(ref)}


@managed
async def test_a_directory_is_copied_whole_through_nats(site):
    (tree := site.root / "tree").mkdir()
    files = {"big": random.Random(1).randbytes(200_000), "same": b"x", "twin": b"x", "none": b""}
    for name, data in files.items():
        (tree / name).write_bytes(data)
    fleet = await Fleet.of(site)
    a, b = [await fleet.start(name, "random") for name in "ab"]
    await fleet.do(actions.Cordon(fleet.hub.id))
    chain = await fleet.keep(a, ref := a.stage(tree), 2)
    await fleet.until_held(chain, {"a", "b"})
    with ContentStore(b.store) as store:
        entries = manifest.decode(store.read([ref.id]))
        read = {e.path.decode(): store.read([c.hash for c in e.ref.chunks]) for e in entries}
    assert read == files
    assert not fleet.hub.has(ref)


@managed
async def test_a_lost_replica_is_restored_and_a_restart_moves_none(site):
    fleet, ref, chain = await keeping(site, "abc", 2)
    [second] = await fleet.until_held(chain, lambda held: len(held) == 2) - {"a"}

    await fleet[second].life.aclose()
    await asyncio.sleep(3)
    await fleet.start(second)
    await fleet.hub.crash()
    await fleet.start_hub()
    await asyncio.sleep(40)
    assert await fleet.holders(chain) == having(fleet, ref) == {"a", second}

    with ContentStore(fleet[second].store) as store:
        store.remove(ref)
    await asyncio.sleep(6)
    [second] = (held := await fleet.holders(chain)) - {"a"}
    assert having(fleet, ref) == held
    await fleet[second].crash()
    await fleet.until_held(chain, {"a", "b", "c"} - {second}, within=60)

    await fleet.start(second)  # It returns with a copy too many.
    await asyncio.sleep(3)
    assert len(held := await fleet.holders(chain)) == 2
    assert having(fleet, ref) == held | {"a"}


@managed
async def test_a_drain_moves_replicas_or_says_that_it_could_not(site):
    fleet, ref, chain = await keeping(site, "ab", 2)
    await fleet.until_held(chain, {"a", "b"})
    outcome = await fleet.do(actions.Drain(fleet["b"].id, 2000), wait=5)
    assert (outcome["maintenance"], fleet["b"].has(ref)) == ("DrainFailed", True)
    assert "1 replica" in outcome["problem"]

    await fleet.start("c")
    outcome = await fleet.do(actions.EnterMaintenance(fleet["b"].id, None), wait=600)
    assert (outcome["maintenance"], having(fleet, ref)) == ("Maintenance", {"a", "c"})

    await fleet.hub.crash()
    await fleet["b"].crash()
    assert (await (await fleet.start("b")).ask("status"))["local_maintenance_active"]
    await fleet.start_hub()
    await asyncio.sleep(20)
    assert (await fleet.do(actions.ExitMaintenance(fleet["b"].id), 5))["maintenance"] == "Active"

    assert (await fleet.do(actions.Drain(fleet["a"].id, 9000), 9))["maintenance"] == "Maintenance"
    assert await fleet.holders(chain) == {"b", "c"}
    assert fleet["a"].has(ref), "what its owner staged is not the supervisor's to delete"

    await fleet.keep(fleet.hub, ref, 0)
    await asyncio.sleep(1)
    assert (having(fleet, ref), (await fleet.hub.ask("status"))["replica_chains"]) == ({"a"}, 0)


@managed
async def test_a_dropped_replica_stays_off_until_placement_is_invalidated(site):
    fleet, ref, chain = await keeping(site, "ab", 2)
    await fleet.until_held(chain, {"a", "b"})
    a, b = fleet["a"].id, fleet["b"].id
    await fleet.do(actions.DropReplicas(a, (chain,)))
    await asyncio.sleep(20)
    assert having(fleet, ref) == {"b"}
    await refused(fleet.do(actions.DropReplicas(b, (chain,))), 3, "no other copy")
    await refused(fleet.do(actions.DropReplicas(a, (chain,))), 3, "holds no replica")
    await fleet.do(actions.InvalidatePlacement(a))
    await fleet.until_held(chain, {"a", "b"})

    await fleet.do(actions.DropReplicas(a, (chain,)))
    await fleet.do(actions.Uncordon(fleet.hub.id))
    await fleet.until_held(chain, {"hub", "b"})


@managed
async def test_a_freeze_stops_all_but_forced_moves(site):
    fleet, ref, chain = await keeping(site, "ab", 2, cooldown_ms=0)
    await fleet.until_held(chain, {"a", "b"})
    await fleet.start("c")
    await fleet.do(actions.FreezeCluster(60_000))
    await refused(fleet.do(actions.Cordon(fleet["c"].id)), 3, "frozen")
    await fleet.do(actions.ForceEvictReplica(chain, fleet["b"].id))
    await asyncio.sleep(30)
    assert having(fleet, ref) == {"a"}
    last = await fleet.propose(actions.ForceEvictReplica(chain, fleet["a"].id))
    assert "ForcedEvictionRemovesLastCopy" in last.blast.warnings[-1]
    await fleet.until_held(chain, {"a", "c"}, within=35)  # The freeze runs out.

    await fleet.do(actions.FreezeCluster(600_000))
    await fleet.do(actions.ForceCutover(chain, fleet.hub.id))
    await fleet.until_held(chain, {"a", "c", "hub"})
    await fleet.do(actions.ThawCluster())
    assert "hub" in await fleet.until_held(chain, lambda held: len(held) == 2)


@pytest.mark.parametrize("verb", ["clear", "global", "local", "on-peer"])
@managed
async def test_a_corrupt_source_is_avoided_until_the_list_is_flushed(site, verb, monkeypatch):
    fleet, ref, chain = await keeping(site, "ab", 1, LARGE)
    a, b = fleet["a"], fleet["b"]
    monkeypatch.setattr(scrubbing, "_altered", lambda *_: None)  # The source does not notice.
    (chunk := only_chunk(a)).write_bytes(bytes(len(LARGE)))
    await fleet.keep(a, ref, 2)

    async def avoided():
        return [*(await fleet.hub.ask("snapshot"))["avoid_list"].values()]

    [entry] = await fleet.until(avoided, lambda found: found and found[0]["ttl_ms"] > 9000)
    assert (entry["node"], entry["peer"], b.has(ref)) == (b.id, a.id, False)
    assert "corrupt" in entry["reason"]
    chunk.write_bytes(LARGE)
    node = {"global": 0, "on-peer": a.id}.get(verb, b.id)
    action = (
        actions.ClearAvoidList(node) if verb == "clear" else actions.FlushAvoidLists(verb, node)
    )
    proposal = await fleet.propose(action)
    assert verb == "clear" or proposal.blast.affected_nodes == [b.id]
    await fleet.commit(proposal)
    await fleet.until_held(chain, {"a", "b"}, within=4)


@managed
async def test_a_migration_opens_one_content_to_one_node_and_can_be_killed(site):
    fleet, ref, _ = await keeping(site, "abc", 1, random.Random(3).randbytes(500_000))
    a, b, c = (fleet[name] for name in "abc")
    secret = a.stage(b"secret")
    await fleet.do(actions.Cordon(c.id))
    site.world.faults.delay = 0.15
    await fleet.keep(a, ref, 2)

    async def migrations():
        return (await fleet.hub.ask("snapshot"))["in_flight_migrations"]

    [migration] = await fleet.until(migrations, bool)
    assert (migration["source_node"], migration["target_node"]) == (a.id, b.id)
    await site.until(lambda: a.operations.agent.report.lending)

    async def probe(node, content):
        contact = a.mesh.contact
        contact = type(contact)(
            contact.address._replace(host=a.mesh.network.ip), a.id, contact.noise_key
        )
        lender = Lender(node.mesh.switchboard, contact, migration["id"])
        return await lender.call(wire.PROBE, content.id)

    probes = (probe(b, ref), probe(b, secret), probe(c, ref))
    own, other, stranger = await asyncio.gather(*probes, return_exceptions=True)
    assert own == ref.size.to_bytes(4, "little")
    assert other.status == wire.NOT_HELD
    assert stranger.exit_code == 5

    await fleet.do(actions.KillMigration(migration["id"]))
    await asyncio.sleep(30)
    assert (await migrations(), having(fleet, ref)) == ([], {"a"})


@managed
async def test_evicting_a_source_ends_its_migration_and_another_holder_takes_over(site):
    fleet, ref, chain = await keeping(site, "ab", 2, random.Random(4).randbytes(500_000))
    await fleet.until_held(chain, {"a", "b"})
    await fleet.start("c")
    site.world.faults.delay = 0.15
    await fleet.keep(fleet.hub, ref, 3)
    snapshot = await fleet.until(
        lambda: fleet.hub.ask("snapshot"), itemgetter("in_flight_migrations")
    )
    source = snapshot["in_flight_migrations"][0]["source_node"]
    await fleet.do(actions.ForceEvictReplica(chain, source))
    await fleet.until_held(chain, {name for name in "abc" if fleet[name].id != source})


@managed
async def test_content_goes_only_to_nodes_that_its_store_admits_or_that_are_named(site):
    fleet = await Fleet.of(site, "bcd", cooldown_ms=0)
    a = await fleet.start("a", access=Access.allow(fleet["b"].key.entity_id))
    ref = a.stage(b"private")
    await refused(fleet.keep(a, ref, 3, anywhere=False), 3, "only 2 node.*--on")
    await refused(fleet.keep(a, ref, 3, ("7",), anywhere=False), 3, "no node")
    chain = await fleet.keep(a, ref, 3, ("C",), anywhere=False)
    await fleet.until_held(chain, {"a", "b", "c"})
    await refused(fleet.do(actions.ForceCutover(chain, fleet["d"].id)), 3, "may not have")
    drained = await fleet.do(actions.Drain(fleet["c"].id, 5000), wait=9)
    assert (drained["maintenance"], having(fleet, ref)) == ("DrainFailed", {"a", "b", "c"})
    await fleet.keep(fleet.hub, ref, 3, ("d",), anywhere=False)
    await fleet.until_held(chain, {"a", "b", "d"})


@managed
async def test_a_holder_that_opens_its_store_does_not_open_a_replica(site):
    fleet = await Fleet.of(site, "ac")
    a, b, c = fleet["a"], await fleet.start("b", access=Access.PUBLIC), fleet["c"]
    ref, own = a.stage(b"private"), b.stage(b"public")
    await fleet.until_held(await fleet.keep(a, ref, 2, ("b",), anywhere=False), {"a", "b"})
    await refused(fleet.keep(b, ref, 3, anywhere=False), 3, "only 2 node")
    Holder(b.mesh.gate, b.life.enter_context(b.operations.open_store()), Access.PUBLIC)

    async def fetch(node, content):
        peer = await node.mesh.connect(str(b.mesh.contact).replace("0.0.0.0", b.mesh.network.ip))
        request = msgspec.msgpack.encode(wire.Fetch(node.id >> 16, content.id, 0, 1, [content.id]))
        asked = peer.call(wire.PROBE, content.id), peer.call(wire.FETCH, request)
        answers = await asyncio.gather(*asked, return_exceptions=True)
        return [each.status if isinstance(each, RpcError) else each[-7:] for each in answers]

    assert await fetch(c, ref) == [wire.NOT_HELD] * 2
    assert ((await fetch(c, own))[1], (await fetch(a, ref))[1]) == (b"public", b"private")
    await fleet.keep(a, ref, 2)
    await asyncio.sleep(1)
    assert (await fetch(c, ref))[1] == b"private"


@managed
async def test_a_damaged_replica_is_found_and_mended(site, monkeypatch):
    monkeypatch.setattr(scrubbing, "INTERVAL", 20)
    fleet, ref, chain = await keeping(site, "ab", 2, LARGE)
    await fleet.until_held(chain, {"a", "b"})
    await fleet.start("c")
    chunks = {name: only_chunk(fleet[name]) for name in "ab"}
    for chunk, damage in ((chunks["b"], b"short"), (chunks["a"], bytes(len(LARGE)))):
        chunk.write_bytes(damage)
        await asyncio.sleep(25)
        assert (chunk.read_bytes() == LARGE, await fleet.holders(chain)) == (True, {"a", "b"})
    for chunk in chunks.values():
        chunk.unlink()
    await fleet.until_held(chain, set())

    fleet["a"].stage(LARGE)
    await fleet.until_held(chain, {"a", "b"}, within=70)
    await fleet.keep(fleet.hub, ref, 0)
    await asyncio.sleep(1)
    assert having(fleet, ref) == {"a"}
