"""Who may commit what, and what the audit log says of it, on the simulated network."""

import asyncio

import msgspec
import pytest
from msgspec.structs import replace

from netmesh import Identity
from netmesh.base.errors import NetMeshError, SdkError
from netmesh.services.operations import actions
from netmesh.services.operations.exchange import SERVICE, Request, ask
from netmesh.services.operations.proposal import Signature
from tests.operations.rig import Fleet, refused
from tests.support.managed import managed
from tests.support.mcp_mesh import agent, shop

ALICE, BOB, MALLORY = (Identity(bytes([number]) * 32) for number in (1, 2, 3))
TWO_OF_THREE = {"operators": frozenset([ALICE.entity_id, BOB.entity_id]), "threshold": 2}
FREEZE = actions.FreezeCluster(60_000)


def outcomes(rows):
    kinds = ((r["event"]["kind"], r["outcome"]) for r in reversed(rows))
    return [(kind, o if o == "Accepted" else o["Rejected"]["kind"]) for kind, o in kinds]


async def frozen(fleet):
    return (await fleet.hub.ask("status"))["freeze_remaining_ms"] is not None


@managed
async def test_a_forced_action_needs_enough_good_signatures_and_works_once(site):
    fleet = await Fleet.of(site, "a", **TWO_OF_THREE)
    carrier, proposal = fleet["a"], await fleet.propose(FREEZE, ALICE)

    def commit(proposal, *signatures):
        return carrier.ask("commit", proposal=proposal, signatures=signatures, wait=0)

    alice, bob = proposal.signed_by(ALICE), proposal.signed_by(BOB)
    await refused(commit(proposal, alice, alice), 5, "2 operators, and has 1")
    await refused(commit(proposal, alice, Signature(BOB.origin_hash, "0" * 128)), 13, "signature")
    await refused(commit(proposal, alice, proposal.signed_by(MALLORY)), 5, "not an operator")
    for change in (
        {"action": actions.FreezeCluster(10**9)},
        {"blast": replace(proposal.blast, affected_nodes=[])},
        {"expires_at_ms": proposal.expires_at_ms + 1},
        {"nonce": "0" * 32},
    ):
        await refused(commit(replace(proposal, **change), alice, bob), 13, "not for this")
    await refused(fleet.commit(replace(proposal, blast=None), ALICE, BOB), 4, "needs a preview")
    await refused(fleet.commit(replace(proposal, mesh=7), ALICE, BOB), 5, "another mesh")
    assert not await frozen(fleet)

    done = await commit(proposal, alice, bob)
    await fleet.commit(await fleet.propose(actions.ThawCluster()), ALICE, BOB)
    await refused(fleet.commit(await fleet.propose(FREEZE), ALICE, BOB), 5, "try again in 300 s")
    await fleet.hub.crash()
    await fleet.start_hub(**TWO_OF_THREE, cooldown_ms=0)
    await refused(fleet.commit(proposal, ALICE, BOB), 5, "committed already")
    assert not await frozen(fleet)

    rows = await fleet.audit(by_operator=BOB.origin_hash, force_only=True)
    assert [outcome for _, outcome in outcomes(rows)] == [
        *("not_simulated", "other_mesh", "Accepted", "Accepted", "cooldown", "replayed")
    ]
    assert (rows[3]["seq"], rows[3]["event"]["blast_hash"]) == (
        done["commit_id"],
        proposal.blast.hash,
    )
    assert (await fleet.hub.ask("audit_verify", witness=None))["intact"]


@managed
async def test_a_proposal_lapses_and_is_refused_once_its_blast_radius_grows(site):
    fleet = await Fleet.of(site, "ab")
    brief, early = await fleet.propose(FREEZE, life_ms=1000), await fleet.propose(FREEZE)
    await fleet.start("c")
    later = await fleet.propose(FREEZE)
    await fleet["a"].life.aclose()
    await asyncio.sleep(2)
    await refused(fleet.commit(brief), 5, "expired")
    await refused(fleet.commit(early), 4, f"grown.*{fleet['c'].id}")
    await fleet.commit(later)  # This one's has only shrunk.
    await asyncio.sleep(1)
    await fleet.hub.crash()
    await fleet.start_hub()
    assert await frozen(fleet)
    assert (await fleet["b"].ask("status"))["freeze_remaining_ms"]


@managed
async def test_a_member_can_neither_commit_nor_read_until_it_is_an_operator(site):
    fleet = await Fleet.of(site, "ab")
    a, b = fleet["a"], fleet["b"]
    cordon = await fleet.propose(actions.Cordon(b.id))
    to_b = await a.mesh.connect(str(b.mesh.contact).replace("0.0.0.0", b.mesh.network.ip))

    def attempts():
        yield fleet.propose(FREEZE, a.key, via=a)
        yield fleet.commit(cordon, a.key, via=a)
        yield a.ask("audit", wanted={}, limit=1)
        yield a.ask("snapshot", node="b")
        yield ask(to_b.stream(SERVICE), Request("snapshot"))

    for attempt in attempts():
        await refused(attempt, 5, "not an operator")
    assert (await a.ask("snapshot"))["admin_audit"] == []
    assert outcomes(await fleet.audit(4)) == [
        (kind, "not_an_operator") for kind in ("freeze_cluster", "cordon", "read", "read")
    ]

    await fleet.hub.life.aclose()
    await fleet.start_hub(operators=frozenset([a.key.entity_id]))
    await asyncio.sleep(10)
    results = [await attempt for attempt in attempts()]
    assert results[3]["local"]["node"] == results[4]["local"]["node"] == b.id
    assert results[4]["local"]["cordoned"]

    await site.op.remove("a", 0)
    await refused(fleet.commit(await fleet.propose(FREEZE), a.key), 5, "not an operator")


@managed
async def test_a_node_that_is_still_starting_is_one_to_wait_for(site):
    fleet = await Fleet.of(site, "a")
    fleet.hub.mesh.gate.withdraw(SERVICE)
    await refused(fleet["a"].ask("audit", wanted={}, limit=1), 6, "still starting")


@managed
async def test_a_flood_of_refusals_is_counted_and_not_stored(site):
    fleet = await Fleet.of(site, "a")
    for pause in [0] * 40 + [20]:
        await asyncio.sleep(pause)
        await refused(fleet["a"].ask("audit", wanted={}, limit=1), 5, "not an operator")
    rows = [row for row in await fleet.audit() if row["event"]["kind"] == "read"]
    assert len(rows) < 25
    assert sum(1 + row["event"].get("earlier_refusals_unrecorded", 0) for row in rows) == 41


@managed
async def test_what_does_not_exist_is_an_error(site):
    fleet = await Fleet.of(site, "a")
    node = fleet["a"].id
    for action in (
        actions.Cordon(7),
        actions.Drain(7, 1),
        actions.FlushAvoidLists("on-peer", 7),
        actions.DropReplicas(node, (7,)),
        actions.ForceEvictReplica(7, node),
        actions.ForceCutover(7, node),
        actions.ForceRestartDaemon(7, "x"),
        actions.KillMigration(7),
        actions.Keep("ab" * 32, 2, None),
    ):
        await refused(fleet.propose(action), 3, "no .*7|does not have")
        forged = replace(await fleet.propose(FREEZE), action=action)
        with pytest.raises(NetMeshError):
            await fleet.commit(forged)
    await refused(fleet.hub.ask("status", node="nobody"), 3, "no node called")
    await refused(fleet.hub.ask("audit", wanted={}, limit="many"), 2, "arguments")
    assert {outcome for _, outcome in outcomes(await fleet.audit(18))}.isdisjoint(["Accepted"])


@managed
async def test_a_commit_says_whether_its_node_has_applied_it(site):
    fleet = await Fleet.of(site, "a")
    node, began = fleet["a"].id, site.now()
    assert (await fleet.do(actions.Cordon(node)))["applied"]
    assert site.now() - began < 1
    await fleet["a"].life.aclose()
    assert not (await fleet.do(actions.Drain(node, 1000)))["applied"]
    await refused(fleet.do(actions.RestartAllDaemons(node)), 6, "cannot be reached")
    peer = (await fleet.hub.ask("snapshot"))["peers"][str(node)]
    assert (peer["health"], peer["maintenance"]) == ("Unreachable", "DrainFailed")
    await fleet.start("a")
    await asyncio.sleep(1)
    assert (await fleet["a"].ask("snapshot"))["local_maintenance"] == "Maintenance"


@managed
async def test_a_commit_that_cannot_be_stored_has_no_effect(site, monkeypatch):
    def full(_):
        raise SdkError("the disk is full")

    fleet = await Fleet.of(site)
    proposal = await fleet.propose(FREEZE)
    with monkeypatch.context() as patch:
        patch.setattr(site.op.audit.store, "save_state", full)
        await refused(fleet.commit(proposal), 3, "full")
    assert (await frozen(fleet), await fleet.audit()) == (False, [])
    await fleet.commit(proposal)


@managed
async def test_a_cordon_steers_failover_while_there_is_a_choice(site):
    fleet = await Fleet.of(site)
    equal = {"substitutability": "provider_equivalent"}
    a, b = [await shop(site, member, "time", "now", **equal) for member in "ab"]
    user = await agent(site, *(f"{each.node_id}/time/now" for each in (a, b)), failover=True)
    await user.search()

    async def answers():
        await asyncio.sleep(0.5)
        return {await user.invoke(f"{a.node_id}/time/now") for _ in range(4)}

    await fleet.do(actions.Cordon(a.node_id))
    assert await answers() == {"b:time"}
    await fleet.do(actions.Uncordon(a.node_id))
    assert await answers() == {"a:time", "b:time"}
    await fleet.do(actions.Cordon(a.node_id))
    await b.mesh.__aexit__()
    assert await answers() == {"a:time"}


@managed
async def test_enrollment_is_audited(site):
    fleet = await Fleet.of(site)
    token = site.op.invite()
    await site.join("a", site.host(), token)
    with pytest.raises(NetMeshError):
        await site.join("late", site.host(), token)
    for _ in range(2):
        await site.op.remove("a", 0)
    rows = await fleet.audit()
    assert outcomes(rows) == [
        *(("invite", "Accepted"), ("join", "Accepted")),
        *(("join", "refused"), ("remove_member", "Accepted")),
    ]
    assert str(token)[20:60].encode() not in msgspec.json.encode(rows)


@managed
async def test_an_idle_mesh_sends_no_orders_or_reports(site):
    fleet = await Fleet.of(site, "a")
    await fleet.keep(fleet["a"], fleet["a"].stage(b"x"), 2)
    await asyncio.sleep(20)
    news = fleet.hub.operations._hub.changes.next
    await asyncio.sleep(600)
    assert not news.is_set()


@managed
async def test_the_operators_and_the_threshold_stay_until_a_start_changes_them(site):
    fleet = await Fleet.of(site, **TWO_OF_THREE)

    async def restart(**settings):
        await fleet["hub"].life.aclose()
        await fleet.start_hub(**settings)
        return (await fleet.hub.ask("snapshot"))["ice_policy"]

    await refused(restart(operators=frozenset()), 2, "is 2, but the mesh has 1")
    assert (await restart(cooldown_ms=0))["threshold"] == 2
    assert (await restart())["cooldown_ms"] == 0
    await refused(fleet.do(FREEZE), 5, "2 operators, and has 1")
    await fleet.commit(await fleet.propose(FREEZE), ALICE, BOB)
    alone = await restart(operators=frozenset(), threshold=1)
    assert alone["operators"] == [fleet.hub.key.entity_id.hex()]
    rows = [row["event"] for row in await fleet.audit()]
    assert [row["threshold"] for row in rows if row["kind"] == "set_operators"] == [1, 2, 2]


@managed
async def test_a_reader_that_is_ahead_of_the_log_is_told_and_starts_again(site):
    fleet = await Fleet.of(site, "a")
    page = await fleet.hub.ask("audit_page", since=99, run=None, wait=0, wanted={})
    assert (page["renumbered"], [row["seq"] for row in page["rows"]]) == (True, [1, 2])


@pytest.mark.parametrize("lost", ["the row", "the note that it has a row"])
@managed
async def test_a_change_to_the_ledger_has_one_row_wherever_a_crash_comes(site, lost):
    fleet = await Fleet.of(site)
    if lost == "the row":
        site.op.ledger.deeds.on_stored = lambda: None
    else:
        site.op.ledger.deeds.forget_audited = lambda: None
    await fleet.start("a")
    await site.op.remove("a", 0)
    removed_at = site.op.network.wall_clock()
    await fleet.hub.crash()
    await asyncio.sleep(5)
    await fleet.start_hub()
    rows = await fleet.audit()
    assert [kind for kind, _ in outcomes(rows)] == ["invite", "join", "remove_member"]
    assert rows[0]["committed_at_ms"] <= removed_at * 1000
