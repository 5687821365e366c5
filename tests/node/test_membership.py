import asyncio
import base64
import os
import shutil

import msgspec
import pytest

from netmesh import (
    Access,
    ConnectError,
    Identity,
    NetMeshError,
    NotAMember,
    RpcError,
    Status,
    UsageError,
    current_caller,
    load_psk,
)
from netmesh.authority.membership import Removals
from netmesh.node.joining import leave
from netmesh.node.visit import visit
from netmesh.services import removals
from netmesh.services.attachment import Clash
from netmesh.store.state_dir import StateDir
from tests.support.managed import managed


def stored_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


@managed
async def test_a_handler_sees_the_name_that_its_caller_joined_under(site):
    await site.operator()
    peer = await site.pair()
    site.provider.serve(
        "who", lambda _: asyncio.sleep(0, current_caller().name.encode()), access=Access.PUBLIC
    )
    assert await peer.call("who") == b"consumer"


@managed
async def test_a_device_is_never_given_the_psk_or_the_roots_key(site):
    operator = await site.operator()
    token = operator.invite()
    await site.join("device", site.host(), token)
    held = stored_bytes(site.root / "device") + token.signed
    for secret in (load_psk(operator.state.psk_path), operator.issuer.root.identity.seed):
        for form in (secret, secret.hex().encode(), base64.b64encode(secret)):
            assert form not in held


@managed
async def test_a_race_for_one_token_has_one_winner_and_the_loser_can_use_another(site):
    token = (await site.operator()).invite()
    names = ["one", "two"]
    racers = (site.join(name, site.host(), token) for name in names)
    outcomes = await asyncio.gather(*racers, return_exceptions=True)
    [loser] = [n for n, each in zip(names, outcomes, strict=True) if isinstance(each, NetMeshError)]
    assert any("claimed by another device" in str(each) for each in outcomes)
    assert (await site.join(loser, site.host())).standing.state == "joined"
    assert len(site.op.members()) == 2


@pytest.mark.parametrize("victim", ["device", "operator"])
@pytest.mark.parametrize("moment", range(0, 60, 7))
@managed
async def test_a_crash_during_a_join_costs_nothing(site, victim, moment):
    operator = await site.operator()
    token, host = operator.invite(), site.host()
    joining = asyncio.create_task(site.join("device", host, token))
    await asyncio.sleep(moment / 1000)
    if victim == "device":
        host.kill()
        joining.cancel()
    else:
        await site.crash(operator)
        await site.operator(operator.network)
    await asyncio.wait([joining])
    joined = await site.join("device", host, token)
    assert [each.member.entity for each in site.op.members()] == [joined.identity.entity_id]
    assert (await site.open("device", host)).attachment.is_attached


@managed
async def test_approval_comes_before_membership(site):
    operator = await site.operator()
    token, host = operator.invite(needs_approval=True), site.host()
    waiting = await site.join("device", host, token)
    assert waiting.standing.state == "pending"
    with pytest.raises(UsageError, match="waiting for approval"):
        await site.open("device", host)
    operator.ledger.decide(token.invitation.offer, waiting.identity.entity_id, approve=True)
    assert (await site.join("device", host, token)).standing.state == "joined"


@pytest.mark.parametrize(
    ("error", "joins"), [(-30, True), (30, True), (-86_400, False), (3600, False)]
)
@managed
async def test_a_wrong_clock_is_named_and_does_not_spend_the_token(site, error, joins):
    token, host = (await site.operator()).invite(), site.host()
    host.clock_error = error
    if not joins:
        with pytest.raises(NetMeshError, match="this machine's clock is"):
            await site.join("late", host, token)
        host.clock_error = 0
    await site.join("device", host, token)
    assert (await site.open("device", host)).attachment.is_attached


@managed
async def test_a_guest_reaches_nothing_but_the_door(site):
    operator = await site.operator()
    await site.publish(operator)
    with pytest.raises(ConnectError, match="no service 'echo'"):
        await visit(site.host(), Identity.generate(), operator.invite().invitation.door, "echo")
    assert not site.world.runs


@pytest.mark.parametrize("kind", ["public", "random", "blocked"])
@managed
async def test_removal_ends_live_calls_and_nothing_held_gets_the_device_back(site, kind):
    operator = await site.operator()
    provider = await site.publish(await site.device("provider", kind))
    token, host = operator.invite(uses=5), site.host(kind)
    await site.join("thief", host, token)
    shutil.copytree(site.root / "thief", site.root / "copy")
    thief = await site.open("thief", host)
    peer = await thief.find("echo")
    slow = asyncio.create_task(peer.call("sleep", b"999"))
    await site.until(lambda: site.world.runs)

    began = site.now()
    removal = await operator.remove("thief")
    assert [(each.member.name, each.has_removals) for each in removal.others] == [
        ("provider", True)
    ]
    with pytest.raises(RpcError, match="this device was removed from the mesh") as failure:
        await slow
    assert (failure.value.exit_code, failure.value.may_have_run) == (5, True)
    assert site.world.cancelled
    assert site.now() - began < 0.5

    with pytest.raises(NotAMember, match="removed"):
        await asyncio.wait_for(thief.until_ended(), 3)
    for name in ("thief", "copy"):
        with pytest.raises(NotAMember, match="removed"):
            await site.open(name, host)
    with pytest.raises(NetMeshError, match="revoked"):
        await site.join("disguised", host, token)
    if kind == "public":
        held = thief.grant.membership
        for identity in (thief.identity, Identity.generate()):
            forger = await site.world.node(site.host(), psk=held, identity=identity)
            with pytest.raises(NotAMember):
                await forger.connect(provider.contact)
    assert site.world.runs == {b"999": 1}


@pytest.mark.parametrize("messenger", ["operator", "member", "disk"])
@managed
async def test_a_provider_that_was_away_learns_of_a_removal(site, messenger):
    operator = await site.operator()
    peer = await site.pair()
    thief = await site.device("thief")
    host = site.provider.network
    if messenger != "disk":
        await site.crash(site.provider)
    await site.crash(thief)
    removal = await operator.remove(thief.identity.entity_id.hex())
    assert [each.has_removals for each in removal.others] == [messenger == "disk", True]
    if messenger == "disk":
        await site.crash(site.provider)
    if messenger != "operator":
        await site.crash(operator)

    provider = await site.publish(await site.open("provider", host, endpoint="e"))
    if messenger == "member":
        await site.good_call(peer, within=10)
        await asyncio.sleep(0.1)
    forger = await site.world.node(site.host(), psk=thief.grant.membership, identity=thief.identity)
    with pytest.raises(NotAMember):
        await forger.connect(provider.contact)


@managed
async def test_a_member_cannot_remove_another(site):
    await site.operator()
    peer = await site.pair()
    victim = frozenset([site.op.identity.entity_id])
    forged = Removals(2**40, victim).signed_by(site.consumer.identity)
    with pytest.raises(RpcError) as failure:
        await peer.call(removals.SERVICE, msgspec.msgpack.encode([2**40, forged]))
    assert failure.value.status == Status.BAD_REQUEST
    assert not site.provider.admission.removals.members


@managed
async def test_memberships_renew_under_a_call_and_bound_a_cut_off_provider(site):
    operator = await site.operator(membership_life=600)
    peer = await site.pair()
    assert await peer.call("sleep", b"2000") == b"2000"

    slow = asyncio.create_task(peer.call("sleep", b"9999"))
    for mesh in (site.provider, site.consumer):
        site.net.partition(mesh.network.ip, operator.network.ip)
    began = site.now()
    with pytest.raises(RpcError):
        await slow
    assert 390 < site.now() - began <= 600

    await asyncio.sleep(1000)
    site.net.heal()
    await site.good_call(peer, within=40)


@managed
async def test_a_new_psk_keeps_the_members_and_locks_out_the_old_one(site):
    operator = await site.operator()
    peer = await site.pair("random", "public")
    away, thief = await site.device("away"), await site.device("thief")
    await site.crash(away)
    await operator.remove("thief")
    token, old = operator.invite(), load_psk(operator.state.psk_path)
    owner = await site.world.node(site.host(), psk=old)
    await owner.connect(site.consumer.contact)

    operator.rotate_psk()
    await asyncio.sleep(3)
    assert await peer.call("echo", b"still here") == b"still here"
    assert owner.stats.connections == 0
    for mesh in (operator, site.consumer):
        with pytest.raises(ConnectError):
            await owner.connect(mesh.contact)
    assert thief.identity.entity_id in site.provider.admission.removals.members
    returned = await site.open("away", away.network)
    assert await (await returned.find("echo")).call("echo", b"back") == b"back"
    await site.join("late", site.host(), token)
    heir = await site.world.node(site.host(), psk=load_psk(operator.state.psk_path))
    await heir.connect(site.consumer.contact)


@pytest.mark.parametrize("kind", ["public", "random"])
@managed
async def test_a_cloned_directory_is_named_and_the_original_carries_on(site, kind):
    await site.relay()
    await site.operator(kind)
    peer = await site.pair(kind, kind)
    shutil.copytree(site.root / "provider", site.root / "clone")
    with pytest.raises(Clash, match="cloned"):
        await site.open("clone", site.host(kind), endpoint="e")
    await site.good_call(peer, within=6)
    assert site.provider.ended is None
    assert site.provider.attachment.attachments == 1


@managed
async def test_processes_share_a_directory_and_all_end_when_it_leaves(site):
    await site.operator()
    host = site.host()
    await site.join("device", host, token := site.op.invite())
    twins = [await site.open("device", host, endpoint="same") for _ in range(2)]
    assert all(each.attachment.is_attached for each in twins)
    assert leave(StateDir(site.root / "device"), 0)[1]
    for each in twins:
        with pytest.raises(UsageError, match="has left"):
            await asyncio.wait_for(each.until_ended(), 5)
    with pytest.raises(UsageError, match="--rejoin"):
        await site.join("device", host, token)
    assert (await site.join("device", host, token, rejoin=True)).standing.state == "joined"


@managed
async def test_the_operators_own_directory_serves_and_calls(site):
    operator = await site.operator()
    await site.publish(operator, "inside")
    await site.publish(await site.open("operator", operator.network), "beside")
    for mesh in (await site.device("device", "blocked"), operator):
        for name in ("inside", "beside"):
            assert await (await mesh.find(name)).call("echo", b"hi") == b"hi"


@managed
async def test_an_operator_does_not_start_over_a_lost_ledger(site):
    operator = await site.operator()
    await operator.__aexit__()
    shutil.rmtree(operator.state.ledger_path)
    with pytest.raises(UsageError, match="missing"):
        await site.operator()


@managed
async def test_a_full_disk_does_not_stop_a_removal_or_a_renewal(site, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, os.strerror(28))

    operator = await site.operator(membership_life=600)
    peer = await site.pair()
    thief = await site.device("thief")
    monkeypatch.setattr(os, "fsync", full)
    await operator.remove("thief")
    assert thief.identity.entity_id in site.provider.admission.removals.members
    assert await peer.call("sleep", b"1000") == b"1000"
    assert "could not be saved: [Errno 28] No space left" in caplog.text


@managed
async def test_a_removed_device_is_told_so_by_every_call_to_a_tool(site):
    async def double(number: int) -> int:
        return 2 * number

    operator = await site.operator()
    provider, thief = await site.device("provider"), await site.device("thief")
    provider.serve_tool(double, access=Access.PUBLIC, server="sums")
    assert await thief.call("sums/double", {"number": 2}) == 4

    await operator.remove("thief")
    with pytest.raises(NotAMember):
        await asyncio.wait_for(thief.until_ended(), 3)
    for name in ("sums/double", "double", "other/tool"):
        with pytest.raises(NotAMember, match="the operator has removed this device"):
            await thief.call(name, {"number": 2})


@managed
async def test_a_catalogue_that_is_asked_for_too_early_is_not_taken_to_be_empty(site):
    async def double(number: int) -> int:
        return 2 * number

    operator = await site.operator()
    provider = await site.device("provider", endpoint="e")
    provider.serve_tool(double, access=Access.PUBLIC, server="sums")
    consumer = await site.device("consumer")
    await consumer.find("sums")
    for node in (operator, provider):
        await site.crash(node)

    provider = await site.open("provider", provider.network, endpoint="e")
    provider.unready = "starting"
    with pytest.raises(NetMeshError):
        await consumer.call("sums/double", {"number": 2})
    provider.serve_tool(double, access=Access.PUBLIC, server="sums")
    provider.unready = None
    assert await consumer.call("sums/double", {"number": 2}) == 4


@pytest.mark.parametrize("seed", range(4))
@managed
async def test_short_memberships_that_lapsed_are_renewed_soon_after_an_outage(site, seed):
    operator = await site.operator(membership_life=30)
    peer = await site.pair()
    await site.good_call(peer, within=1)
    await site.crash(operator)
    await asyncio.sleep(90)
    with pytest.raises(RpcError):
        await peer.call("echo", b"lapsed")
    await site.operator(operator.network, membership_life=30)
    await site.good_call(peer, within=6)
