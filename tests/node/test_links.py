"""Links to subnets, channels and orgs: delivery, renewal, removal, leaving, and their status."""

import asyncio

import pytest
from msgspec.structs import replace

from netmesh import Access, NetMeshError, RpcError
from netmesh.authority import subnet
from netmesh.authority.channel import ChannelCredential
from netmesh.node.joining import leave
from netmesh.node.visit import ask, visit
from netmesh.services.door import JOIN, LINK, RENEW_LEAF, Knock
from netmesh.store.authority_dir import Wallet
from netmesh.store.state_dir import StateDir
from tests.support.links import (
    ATTACH,
    CHANNEL,
    EXPORT,
    PUBLISH,
    ROUTE,
    SUBSCRIBE,
    Estate,
    redeem,
    scope,
    seen,
    subnet_states,
)
from tests.support.managed import managed


def stored(path):
    return b"".join(each.read_bytes() for each in path.rglob("*") if each.is_file())


async def provider_for(estate, where):
    """A provider of `echo` to a subnet. Its `runs` are in the world's record."""
    provider = await estate.site.device("provider", endpoint="e")
    provider.serve("echo", estate.site.world.echo, access=Access.subnet(estate.subnets.id, where))
    await provider.announce("echo", Access.PUBLIC)


async def gets_in(mesh):
    try:
        return await (await mesh.find("echo")).call("echo", b"hello") == b"hello"
    except RpcError:
        return False


@managed
async def test_one_token_carries_every_relation_after_the_orgs_approval(site):
    estate, host = await Estate(site).start(), site.host()
    await estate.serve()
    terms = {"subnet": scope("3.7"), "channel": (CHANNEL, SUBSCRIBE), "org": estate.org.id.hex()}
    token = await estate.token(**terms)
    pending = await site.join("device", host, token)
    device, offer = pending.identity.entity_id, token.invitation.offer.hex()
    assert pending.standing.state == "pending"
    with pytest.raises(NetMeshError, match="org approve"):
        await estate.desk.decide(offer, device.hex(), approve=True)
    await estate.approve(token, device, generation=4)
    assert await estate.desk.issued("org", estate.org.id.hex()) == []
    await site.join("device", host, token)
    mesh = await estate.open("device", host)
    observed = await mesh.desk.first_look()
    assert observed.joined["subnet"]["admitted"]
    assert observed.joined["channel"]["subscribed"]
    assert observed.node["org_state"]["state"] == "admitted"
    assert mesh.verifier.trust.audience == estate.org.audience
    [row] = await estate.desk.issued("org", estate.org.id.hex())
    assert (row["subject"], row["approved_generation"]) == (device.hex(), 4)
    assert await estate.desk.issued("subnet", "3") == [row]
    assert await estate.desk.issued("subnet", "3.8") == []
    chain = ChannelCredential.decode(mesh.verifier.proof.channels[0])
    assert (chain.leaf.rights, chain.leaf.depth) == (SUBSCRIBE, 0)


@managed
async def test_the_audience_goes_to_the_approved_device_alone(site):
    estate, host = await Estate(site).start(), site.host()
    token = await estate.token(org=estate.org.id.hex(), uses=2)
    chosen, other = [(await site.join(name, host, token)).identity for name in ("a", "b")]
    with pytest.raises(NetMeshError, match="not the device that is waiting"):
        await estate.approve(token, bytes(32))
    await estate.approve(token, chosen.entity_id)
    door = token.invitation.door
    answer = await visit(host, other, door, JOIN, invitation=token.signed, name="b")
    assert (answer.grant, answer.delivery) == (None, None)
    await site.join("a", host, token)
    key = estate.org.audience.key
    assert key in stored(site.root / "a")
    assert key not in stored(site.root / "b") + token.signed
    await estate.op.remove("a", wait=0)
    assert [claim.audience for claim in estate.op.ledger.offers()[0].claims] == [None, None]


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"subnet": scope("4")}, "outside 3"),
        ({"subnet": scope("global")}, "outside 3"),
        ({"subnet": scope("3.7", EXPORT)}, "rights that the issuer's grant lacks"),
        ({"channel": ("other", PUBLISH)}, "no grant for the channel other"),
        ({"channel": (CHANNEL, SUBSCRIBE)}, "channel serve"),
    ],
)
@managed
async def test_no_link_goes_beyond_the_operators_grants(site, terms, cause):
    estate = await Estate(site).start()
    with pytest.raises(NetMeshError, match=cause):
        await estate.link(**terms)
    assert estate.op.ledger.offers() == []


@managed
async def test_a_link_serves_one_joined_device_and_admits_none(site):
    estate = await Estate(site).start()
    first, second = await estate.device("first"), await estate.device("second")
    link, host = await estate.link(subnet=scope("3.7")), site.host()
    with pytest.raises(NetMeshError, match="subnet join"):
        await site.join("third", host, link)
    door = link.invitation.door
    with pytest.raises(NetMeshError, match="admits none"):
        await visit(host, first.identity, door, JOIN, invitation=link.signed, name="third")
    assert (await redeem(first, link))["admitted"]
    assert (await redeem(first, link))["admitted"]
    with pytest.raises(NetMeshError, match="claimed by another device"):
        await redeem(second, link)
    with pytest.raises(NetMeshError, match="for another device"):
        await redeem(second, await estate.link(subnet=scope("3.7"), subject=first.id.hex()))
    operator, now = second.discovery.directory, host.wall_clock()
    with pytest.raises(NetMeshError, match="issued this device nothing"):
        await ask(host, operator, RENEW_LEAF, Knock(now, offer=link.invitation.offer))
    with pytest.raises(NetMeshError, match="standalone"):
        await ask(host, operator, LINK, Knock(now, (await estate.token()).signed))
    assert second.store.held() == []


@managed
async def test_a_token_is_not_spent_while_the_operator_lacks_its_grant(site):
    estate, host = await Estate(site).start(), site.host()
    token = await estate.token(subnet=scope("3.7"))
    await estate.restart(delegations=None)
    with pytest.raises(NetMeshError, match="--subnet-issuer-grant"):
        await site.join("device", host, token)
    assert estate.op.ledger.offers()[0].claims == []


@managed
async def test_a_leaf_renews_itself_and_outlasts_an_outage(site):
    estate = await Estate(site).start(life=9)
    await provider_for(estate, "3.7")
    device = await estate.device("device", subnet=scope("3.7"))
    for _ in range(5):
        await asyncio.sleep(4)
        assert await gets_in(device)
    assert (await seen(device))["subnets"][0]["renewed"]
    await estate.op.__aexit__()
    await asyncio.sleep(1)
    assert await subnet_states(device) == {"3.7": "unverified"}
    assert await gets_in(device)
    await asyncio.sleep(9)
    assert await subnet_states(device) == {"3.7": "expired"}
    assert not await gets_in(device)
    await estate.start(life=9)
    await site.until(
        lambda: device.verifier.own.subnets[0].leaf.not_after > device.verifier.now(), 30
    )
    assert await subnet_states(device) == {"3.7": "admitted"}


@managed
async def test_a_process_that_starts_with_a_lapsed_leaf_renews_before_its_first_call(site):
    estate = await Estate(site).start(life=5)
    await provider_for(estate, "3")
    device = await estate.device("device", subnet=scope("3.7"))
    await device.__aexit__()
    await asyncio.sleep(6)
    assert await gets_in(await site.open("device", device.network))


@managed
async def test_a_removed_subject_gets_nothing_more_for_that_scope(site):
    estate, host = await Estate(site).start(life=9), site.host()
    await provider_for(estate, "3.7")
    token = await estate.token(subnet=scope("3.7"))
    await site.join("device", host, token)
    device = await estate.open("device", host)
    before = device.store.held()[0].credential
    estate.remove(device.id, "3.7")
    await asyncio.sleep(5)
    [row] = (await seen(device))["subnets"]
    assert (row["state"], row["admitted"], row["detail"]) == ("revoked", False, "subnet:revoked")
    assert "has removed this device" in row["renew_error"]
    assert device.store.held()[0].credential == before
    assert not await gets_in(device)
    await estate.restart(generation=7)
    await site.until(lambda: device.attachment.attachments == 2, 30)
    for where in ("3.7", "3.7.1"):
        with pytest.raises(NetMeshError, match="has removed this device"):
            await redeem(device, await estate.link(subnet=scope(where)), switch=True)
    with pytest.raises(NetMeshError, match="has removed this device"):
        await estate.link(subnet=scope("3.7"), subject=device.id.hex())
    assert (await redeem(device, await estate.link(subnet=scope("3.8")), switch=True))["admitted"]
    await device.__aexit__()
    leave(device.state, 1)
    assert (await site.join("device", host, token, rejoin=True)).standing.state == "joined"
    assert device.store.held() == []


@managed
async def test_a_new_epoch_renews_everyone_but_a_removed_subject(site):
    estate = await Estate(site).start(life=9)
    await provider_for(estate, "3.7")
    kept, removed = [await estate.device(name, subnet=scope("3.7")) for name in ("kept", "removed")]
    estate.remove(removed.id, "3.7")
    await estate.restart(life=9, epoch=1)
    await site.until(lambda: removed.attachment.attachments == 2, 30)
    await asyncio.sleep(10)
    assert kept.verifier.own.subnets[0].leaf.epoch == 1
    assert (await gets_in(kept), await gets_in(removed)) == (True, False)


@managed
async def test_a_subject_that_lost_one_right_renews_the_others(site):
    estate = await Estate(site).start(life=9)
    device = await estate.device("device", subnet=scope("3.7", ATTACH | ROUTE))
    estate.remove(device.id, "3.7", ROUTE)
    await asyncio.sleep(10)
    [row] = (await seen(device))["subnets"]
    assert (row["state"], row["rights"]) == ("admitted", "attach")


@managed
async def test_after_a_floor_on_the_subtree_a_higher_generation_readmits_everyone(site):
    estate = await Estate(site).start()
    device = await estate.device("device", subnet=scope("3.7"))
    floor = estate.subnets.fact(subnet.SubnetFloor, scope=scope("3.7")[0], minimum_generation=2)
    estate.op.verifier.facts.learn([floor])
    await asyncio.sleep(1)
    [row] = (await seen(device))["subnets"]
    assert (row["state"], "--subnet-generation" in row["renew_error"]) == ("revoked", True)
    await estate.restart(generation=2)
    await site.until(lambda: device.verifier.own.subnets[0].leaf.generation == 2, 30)
    assert await subnet_states(device) == {"3.7": "admitted"}


@managed
async def test_one_subnet_is_active_and_a_left_one_stays_left(site):
    estate = await Estate(site).start(life=9)
    await provider_for(estate, "3.7")
    device = await estate.device("device", subnet=scope("3.7"))
    link = await estate.link(subnet=scope("3.8"))
    with pytest.raises(NetMeshError, match="--switch"):
        await redeem(device, link)
    switched = await redeem(device, link, switch=True)
    assert (switched["previous"], switched["previous_withdrawal"]) == ("3.7", "confirmed")
    await asyncio.sleep(12)
    assert await subnet_states(device) == {"3.7": "standby", "3.8": "admitted"}
    assert not await gets_in(device)
    device.store.activate("3.7")
    device.store.leave("subnet", "3.8", 1)
    left = device.store.held()[1]
    await asyncio.sleep(5)
    assert await gets_in(device)
    device = await estate.reopen(device)
    await asyncio.sleep(5)
    assert await subnet_states(device) == {"3.7": "admitted", "3.8": "left"}
    assert device.store.held()[1] == left
    with pytest.raises(NetMeshError, match="has left"):
        device.store.activate("3.8")
    with pytest.raises(NetMeshError, match="new link"):
        await redeem(device, link, switch=True)
    assert (await redeem(device, await estate.link(subnet=scope("3.8")), switch=True))["admitted"]


@managed
async def test_a_damaged_leaf_is_reported_and_replaced(site):
    estate = await Estate(site).start()
    device = await estate.device("device", subnet=scope("3.7"))
    [held] = device.store.held()
    device.state.authority.wallet.write(Wallet([replace(held, credential=held.credential[:-1])]))
    device.verifier.reload()
    assert device.desk.report(None).joined["subnet"]["state"] == "damaged"
    await asyncio.sleep(2)
    assert await subnet_states(device) == {"3.7": "admitted"}


@managed
async def test_a_renewal_in_flight_does_not_undo_a_leave(site):
    estate = await Estate(site).start()
    device = await estate.device("device", subnet=scope("3.7"))
    [held] = device.store.held()
    left = device.store.leave("subnet", "3.7", 1).after
    device.store.renew(held, estate.subnets.direct(device.id, "3.7").encode(), 1)
    assert device.store.held() == [left]


@managed
async def test_a_status_in_flight_does_not_undo_a_leave(site):
    estate = await Estate(site).start()
    device = await estate.device("device", subnet=scope("3.7"))
    estate.remove(bytes(32), "3.7")
    await asyncio.sleep(1)
    await device.require_discovery().directory.link()
    site.net.partition(device.network.ip, estate.host.ip)
    status = asyncio.ensure_future(device.desk.observe())
    await asyncio.sleep(0.001)
    site.net.heal()
    device.store.leave("subnet", None, 1)
    device.verifier.reload()
    await status
    await asyncio.sleep(1)
    assert estate.op.attestor.admitted() == []


@managed
async def test_a_channel_is_subscribed_until_it_is_left(site):
    estate = await Estate(site).start()
    await estate.serve()
    device, link = await estate.device("device"), await estate.link(channel=(CHANNEL, SUBSCRIBE))
    subscribers = estate.channels.channels.carriers[CHANNEL].subscribers
    assert (await redeem(device, link))["subscribed"]
    assert len(subscribers) == 1
    with pytest.raises(NetMeshError, match="channel leave"):
        await redeem(device, await estate.link(channel=(CHANNEL, PUBLISH)))
    device.store.leave("channel", None, 1)
    assert (await device.desk.settle())["confirmed"]
    assert not subscribers
    device = await estate.reopen(device)
    [row] = (await seen(device))["channels"]
    assert (row["state"], row["subscribed"]) == ("left", False)
    with pytest.raises(NetMeshError, match="new link"):
        await redeem(device, link)


@managed
async def test_nothing_outlives_the_operators_grants(site):
    estate = await Estate(site).start(grant_life=20)
    await estate.serve()
    device = await estate.device("device", subnet=scope("3.7"), channel=(CHANNEL, SUBSCRIBE))
    await asyncio.sleep(30)
    node = await seen(device)
    [leaf], [channel] = node["subnets"], node["channels"]
    assert (leaf["state"], channel["state"], channel["subscribed"]) == ("expired", "expired", False)
    assert "grant for subnet 3.7 has expired" in leaf["renew_error"]
    await estate.restart()
    await site.until(lambda: device.attachment.attachments == 2, 30)
    link = await estate.link(channel=(CHANNEL, SUBSCRIBE))
    assert (await redeem(device, link))["subscribed"]
    assert await subnet_states(device) == {"3.7": "admitted"}


@managed
async def test_a_device_keeps_asking_for_approval_across_a_restart(site):
    estate = await Estate(site).start()
    device = await estate.device("device")
    org = await estate.link(org=estate.org.id.hex())
    gated = await estate.link(subnet=scope("3.7"), needs_approval=True)
    for link in (org, gated):
        assert (await redeem(device, link))["state"] == "pending_approval"
    device = await estate.reopen(device)
    assert (await device.desk.observe()).status == {"org_pending": 1}
    await estate.approve(org, device.id)
    await estate.desk.decide(gated.invitation.offer.hex(), device.id.hex(), approve=True)
    await site.until(lambda: not device.store.links().waiting, 10)
    assert (await device.desk.observe()).status == {"org": estate.org.id.hex(), "org_pending": 0}
    assert await subnet_states(device) == {"3.7": "admitted"}


@managed
async def test_a_denial_shows_until_the_link_expires(site):
    estate = await Estate(site).start()
    device, link = await estate.device("device"), await estate.link(org=estate.org.id.hex(), life=9)
    await redeem(device, link)
    await estate.desk.decide(link.invitation.offer.hex(), device.id.hex(), approve=False)
    await asyncio.sleep(3)
    observed = await device.desk.observe()
    assert observed.status == {"org_pending": 0}
    assert "denied" in observed.node["waiting"][0]["problem"]
    await asyncio.sleep(30)
    assert await seen(device) == {}


@managed
async def test_an_orgs_state_follows_removal_readmission_expiry_and_leaving(site):
    estate = await Estate(site).start()
    device = await estate.device("device")

    async def state():
        node = await seen(device)
        return node["org_state"]["state"], "org" in node

    first = await estate.enrol(device)
    assert await state() == ("admitted", True)
    estate.op.verifier.facts.learn([estate.org.floor(device.id)])
    assert await state() == ("revoked", False)
    with pytest.raises(NetMeshError, match="has removed this device"):
        await redeem(device, first)
    with pytest.raises(NetMeshError, match="--generation 2"):
        await estate.enrol(device)
    last = await estate.enrol(device, generation=2, not_after=int(device.verifier.now()) + 10)
    assert await state() == ("admitted", True)
    await asyncio.sleep(10)
    assert await state() == ("expired", False)
    assert [device.store.leave_org(now)[1] for now in (1, 2)] == [True, False]
    device = await estate.reopen(device)
    assert await state() == ("left", False)
    assert estate.org.audience.key not in stored(device.state.path)
    with pytest.raises(NetMeshError, match="new link"):
        await redeem(device, last)


@managed
async def test_holding_a_sound_certificate_is_not_being_admitted(site):
    estate = await Estate(site).start()
    device, policy = await estate.device("device", subnet=scope("3")), estate.op.state.authority
    await estate.enrol(device)
    policy.demand_freshness({estate.org.id.hex(): 60})
    policy.demand_freshness({"ab" * 32: 5})
    await estate.restart()
    await site.until(lambda: device.attachment.attachments == 2, 30)
    assert (await device.desk.observe()).link["readmissions"] == 1
    assert (await seen(device))["org_state"]["state"] == "refused"
    policy.demand_freshness({estate.org.id.hex(): None})
    estate.op.verifier.reload()
    assert (await seen(device))["org_state"]["state"] == "admitted"
    assert policy.policy.read().fresh_revocations == {"ab" * 32: 5}


@managed
async def test_a_member_of_one_org_spends_no_link_to_another(site):
    estate = await Estate(site).start()
    device = await estate.device("device")
    await estate.enrol(device)
    link = await estate.link(org="ab" * 32)
    with pytest.raises(NetMeshError, match="org leave"):
        await redeem(device, link)
    assert estate.op.ledger.offer(link.invitation.offer).claims == []


@managed
async def test_leaving_the_mesh_erases_every_credential_and_keeps_revocations(site):
    estate = await Estate(site).start()
    device = await estate.device("device", subnet=scope("3.7"), channel=(CHANNEL, PUBLISH))
    await estate.enrol(device)
    estate.remove(bytes(32), "3")
    await site.until(lambda: device.verifier.trust.facts.held)
    leave(StateDir(device.state.path), 1)
    await asyncio.sleep(5)
    directory = device.state.authority
    assert (directory.owner(), device.store.held()) == (None, [])
    assert estate.org.audience.key not in stored(device.state.path)
    assert len(list(directory.fact_files().read_new())) == 1
