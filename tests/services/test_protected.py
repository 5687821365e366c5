"""Protected calls on a managed mesh: discovery, attribution, and revocation that arrives."""

import asyncio
from collections.abc import AsyncIterator

import pytest
from pydantic import BaseModel

from netmesh import (
    Access,
    OrgAccess,
    OrgCaller,
    OrgCredentials,
    RpcError,
    UnknownCapability,
    UsageError,
)
from netmesh.authority import org
from netmesh.base.errors import CredentialError, SdkError
from netmesh.services import fact_stock
from netmesh.store.authority_dir import Held, Policy, Wallet
from netmesh.store.relations import RelationStore
from tests.support.authority import Org, Subnets, capability_of
from tests.support.channels import hold
from tests.support.managed import managed

ECHO = "protected.echo"


class Note(BaseModel):
    text: str


async def team(site, access=OrgAccess.SameOrg):
    """An operator that is no member, a provider, and a caller of the same org."""
    await site.operator()
    site.org, site.record = Org(site.op.network.wall_clock), []
    site.provider = await provide(site, await site.device("provider"), access)
    site.caller = site.org.adopt(await site.device("caller"))
    return site.org.client(site.caller)


async def provide(site, mesh, access=OrgAccess.SameOrg):
    async def echo(caller: OrgCaller, note: Note) -> Note:
        site.record.append(caller)
        return note

    async def ticks(caller: OrgCaller) -> AsyncIterator[int]:
        while True:
            yield len(caller.entity)
            await asyncio.sleep(0.1)

    site.org.adopt(mesh).serve_org(ECHO, access, echo)
    mesh.serve_org("ticks", access, ticks)
    await mesh.attachment.listed()
    return mesh


async def echoes(client):
    return await client.call_typed(ECHO, Note(text="hi"), Note) == Note(text="hi")


async def assert_denied(site, call):
    before = len(site.record)
    with pytest.raises(RpcError) as denial:
        await call
    assert (denial.value.status, len(site.record)) == (0x0009, before)


async def seconds_until_cut(site, client, cause):
    ticks = client.stream("ticks")
    assert await anext(ticks) == 32
    cause()
    began = site.now()
    with pytest.raises(RpcError, match=r"denied.*0x0009"):
        [_ async for _ in ticks]
    return site.now() - began


@managed
async def test_a_call_is_attributed_and_lends_its_proof_to_no_other(site):
    assert await echoes(await team(site))
    ids = (site.caller.identity.entity_id, site.org.id, site.org.id)
    assert site.record == [OrgCaller(*ids, site.provider.identity.entity_id, capability_of(ECHO))]
    assert site.record[0].is_same_org
    for mesh in (site.caller, site.provider):
        peer = await mesh.connect(site.provider.contact)
        await assert_denied(site, peer.call(f"tool/protected/{ECHO}", b'{"text":"hi"}'))
        await assert_denied(site, peer.call(ECHO))


@managed
async def test_outsiders_and_the_directory_learn_no_name(site):
    client = await team(site)

    async def secret() -> int:
        return 1

    site.provider.serve_tool(secret, access=Access.org(site.org.id), server="hush")
    assert await site.caller.call("hush/secret") == 1
    assert await echoes(client)
    told = repr(site.op.directory.rows).encode()
    assert not any(word in told for word in (b"hush", b"echo", repr(capability_of(ECHO)).encode()))
    outsider = Org(site.org.clock).adopt(await site.device("outsider"))
    assert await anext(outsider.providers()) == []
    await assert_denied(
        site, outsider.tools(await outsider.connect(site.provider.contact)).call(ECHO)
    )
    blind = site.org.client(site.org.adopt(await site.device("blind"), audience=False))
    with pytest.raises(UnknownCapability, match="audience"):
        await echoes(blind)
    assert await echoes(blind.at(site.provider.contact))


@managed
async def test_a_removed_member_is_cut_off_and_learns_nothing_new(site):
    client = await team(site)
    floor = site.org.floor(site.caller.identity.entity_id)
    assert len(await anext(site.caller.providers())) == 1
    assert await seconds_until_cut(site, client, lambda: site.op.verifier.facts.learn([floor])) < 2
    await provide(site, newer := await site.device("newer"))
    await asyncio.sleep(2)
    assert await anext(site.caller.providers()) == []
    assert await client._view.search("") == []
    await assert_denied(site, echoes(client))
    await assert_denied(site, echoes(client.at(newer.contact)))
    assert site.caller.verifier.objection(*Access.org(site.org.id).rules) == "revoked"


@managed
async def test_expiry_ends_a_call_in_progress(site):
    await team(site)
    client = site.org.client(site.caller, not_after=int(site.org.clock()) + 30)
    assert 28 < await seconds_until_cut(site, client, lambda: None) < 31


@pytest.mark.parametrize("who", ["caller", "provider"])
@managed
async def test_a_renewed_certificate_keeps_a_connection_in_use(site, who):
    await team(site)
    mesh = site.org.adopt(getattr(site, who), not_after=int(site.org.clock()) + 5)
    client = site.org.client(site.caller, nonce=2)
    direct = client.at(site.provider.contact)
    for second in range(8):
        assert await echoes(client)
        assert await echoes(direct)
        if second == 1:
            site.org.adopt(mesh)
        await asyncio.sleep(1)


@managed
async def test_leaving_the_org_ends_the_calls_of_a_running_client(site):
    client = await team(site)
    store = RelationStore(site.caller.state.authority)
    async with asyncio.timeout(10):
        assert await seconds_until_cut(site, client, lambda: store.leave_org(1)) < 2
    await assert_denied(site, echoes(client))
    site.org.adopt(site.caller)
    assert await echoes(client.at(site.provider.contact))
    await asyncio.sleep(1)
    assert await echoes(client)


@managed
async def test_a_revocation_survives_a_crash_and_reaches_a_node_that_was_away(site):
    client = await team(site)
    await site.crash(site.provider)
    site.op.verifier.facts.learn([site.org.floor(site.caller.identity.entity_id)])
    host = site.op.network
    await site.crash(site.op)
    await site.crash(site.caller)
    await site.operator(host)
    provider = await site.open("provider", site.host())
    assert provider.verifier.trust.facts.org_floors == site.op.verifier.trust.facts.org_floors != {}
    await site.crash(site.op)
    await site.crash(provider)
    provider = await provide(site, await site.open("provider", site.host()))
    client = site.org.client(await site.open("caller", site.host()))
    await assert_denied(site, echoes(client.at(provider.contact)))


@managed
async def test_processes_of_one_directory_share_what_they_learn(site):
    client = await team(site)
    assert await echoes(client)
    await site.crash(site.op)
    sibling = await site.open("provider", site.host())
    floor = site.org.floor(site.caller.identity.entity_id)
    direct = client.at(site.provider.contact)
    assert await seconds_until_cut(site, direct, lambda: sibling.verifier.facts.learn([floor])) < 2


@managed
async def test_a_damaged_revocation_stops_the_node_from_starting(site):
    await team(site)
    site.provider.verifier.facts.learn([site.org.floor(bytes(32))])
    [path] = (site.provider.state.authority.path / "facts-v1").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(SdkError, match=path.name):
        await site.open("provider", site.host())


@managed
async def test_a_grant_admits_another_org_until_it_is_revoked(site):
    insider = await team(site, OrgAccess.Granted)
    await assert_denied(site, echoes(insider.at(site.provider.contact)))
    partner = Org(site.org.clock)
    guest = partner.adopt(await site.device("guest"))
    grant, audience = site.org.grant(partner, ECHO)
    client = partner.client(guest, grant, audience)
    assert await echoes(client)
    assert (site.record[0].acting_org, site.record[0].is_same_org) == (partner.id, False)
    assert [each.key.tool_id for each in await client._view.search("")] == [ECHO]
    with pytest.raises(UnknownCapability, match="needs the audience key"):
        await echoes(partner.client(guest, grant))
    assert await echoes(
        partner.client(guest, site.org.grant(partner, ECHO, 2)[0]).at(site.provider.contact)
    )
    site.op.verifier.facts.learn([site.org.revocation(grant)])
    await asyncio.sleep(1)
    await assert_denied(site, echoes(client))


@managed
async def test_fresh_revocations_can_be_demanded(site):
    await team(site, OrgAccess.Granted)
    partner = Org(site.org.clock)
    guest = partner.adopt(await site.device("guest"))
    site.provider.state.authority.policy.write(Policy({partner.id.hex(): 60}))
    site.provider.verifier.reload()
    client = partner.client(guest, *site.org.grant(partner, "ticks")).at(site.provider.contact)
    await assert_denied(site, anext(client.stream("ticks")))
    assert site.provider.gate.denials["stale_revocations"] == 1
    guest.verifier.facts.learn([partner.fact(org.Floors, floors=())])
    await asyncio.sleep(1)
    assert 57 < await seconds_until_cut(site, client, lambda: None) < 61


@managed
async def test_a_member_that_connected_before_a_heartbeat_gets_in_after_it(site):
    await team(site)
    site.provider.state.authority.policy.write(Policy({site.org.id.hex(): 60}))
    site.provider.verifier.reload()
    direct = (client := site.org.client(site.caller)).at(site.provider.contact)
    await assert_denied(site, echoes(direct))
    with pytest.raises(UnknownCapability, match="denies them"):
        await echoes(client)
    site.op.verifier.facts.learn([site.org.fact(org.Floors, floors=())])
    await asyncio.sleep(1)
    assert await echoes(direct)
    assert await echoes(client)


@managed
async def test_no_request_goes_to_an_impostor(site):
    client = await team(site)
    impostor, seen = Org(site.org.clock).adopt(await site.device("impostor")), []

    async def echo(note: Note) -> Note:
        seen.append(note)
        return note

    impostor.serve_tool(echo, name=ECHO, server="protected", access=Access.PUBLIC)
    await site.provider.__aexit__()
    await asyncio.sleep(1)
    with pytest.raises(UnknownCapability):
        await echoes(client)
    await assert_denied(site, echoes(client.at(impostor.contact)))
    assert not seen


@managed
async def test_mistaken_credentials_fail_before_any_call(site):
    await team(site)
    with pytest.raises(CredentialError, match="another capability"):
        await echoes(site.org.client(site.caller, service="other"))
    with pytest.raises(UsageError, match="another identity"):
        site.caller.org(OrgCredentials(site.org.dispatcher(bytes(32))))
    with pytest.raises(UsageError, match="belongs to no org"):
        site.op.serve_org(ECHO, OrgAccess.SameOrg, echoes)


@managed
async def test_a_subnet_is_found_once_its_credential_is_held(site):
    await site.operator()
    net, caller = Subnets(site.op.network.wall_clock), await site.device("caller")
    await site.publish(await site.device("provider"), access=Access.subnet(net.id, "3"))
    assert await anext(providers := caller.providers()) == []
    held = Held("subnet", "3.7", net.delegated(caller.identity.entity_id, "3.7").encode())
    caller.state.authority.wallet.write(Wallet([held]))
    assert len(await anext(providers)) == 1
    peer = await caller.find("echo")
    assert await peer.call("echo", b"in") == b"in"
    caller.state.authority.wallet.write(Wallet([]))
    assert await anext(providers) == []
    site.record = []
    await assert_denied(site, peer.call("echo"))


@managed
async def test_a_call_right_after_a_new_credential_goes_out_with_it(site):
    await team(site)
    net = Subnets(site.org.clock)
    site.provider.serve("echo", site.world.echo, access=Access.subnet(net.id, "3"))
    site.op.verifier.facts.learn([site.org.floor(bytes(32))])
    await asyncio.sleep(1)
    peer = await site.caller.connect(site.provider.contact)
    hold(site.caller, Held("subnet", "3", net.direct(site.caller.identity.entity_id, "3").encode()))
    assert await peer.call("echo", b"in") == b"in"


@managed
async def test_made_up_roots_cannot_crowd_out_real_revocations(site, monkeypatch):
    monkeypatch.setattr(fact_stock, "STRANGERS_SHARE", 100 * (145 + 400))
    await team(site)
    site.caller.verifier.facts.learn([Org(site.org.clock).floor(bytes(32)) for _ in range(150)])
    site.caller.verifier.facts.learn([site.org.floor(bytes(32))])
    await site.caller.connect(site.provider.contact)
    await asyncio.sleep(2)
    facts = site.provider.verifier.trust.facts
    assert (len(facts.held), facts.org_floors[site.org.id, bytes(32)]) == (101, 2)


@managed
async def test_a_partners_revocation_that_found_no_room_is_fetched_when_it_matters(
    site, monkeypatch
):
    monkeypatch.setattr(fact_stock, "STRANGERS_SHARE", 0)
    await team(site, OrgAccess.Granted)
    partner = Org(site.org.clock)
    guest = partner.adopt(await site.device("guest"))
    await site.crash(guest)
    site.op.verifier.facts.learn([partner.floor(guest.identity.entity_id)])
    await asyncio.sleep(1)
    assert not site.provider.verifier.trust.facts.held
    # It stays away from the operator, so that it has no news of its own to bring.
    site.net.partition((host := site.host()).ip, site.op.network.ip)
    client = partner.client(await site.open("guest", host), *site.org.grant(partner, ECHO))
    contact = str(site.provider.contact).replace("0.0.0.0", site.provider.network.ip)
    await assert_denied(site, echoes(client.at(contact)))
    assert site.provider.gate.denials == {"revoked": 1}
