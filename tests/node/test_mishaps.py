"""Managed nodes in odd corners: restores, forged hints, half-dead relays and rolling restarts."""

import asyncio
import shutil

import pytest

from netmesh import Access, Identity, NotAMember, UsageError, load_psk
from netmesh.base.address import HostPort
from netmesh.node.joining import join, leave
from netmesh.services import door
from netmesh.services.attachment import Clash
from netmesh.store.state_dir import StateDir
from netmesh.wire.datagram import UNWELCOME, Handshake
from tests.support.managed import managed


@pytest.mark.parametrize("victim", ["device", "operator"])
@managed
async def test_an_answer_that_any_holder_of_a_token_could_give_erases_nothing(site, victim):
    operator = await site.operator()
    await site.join("device", host := site.host())
    mesh = await site.open(victim, host)
    before = mesh.state.standing.read()
    key = door.door_credentials(Identity.generate(), operator.invite().invitation.door.key).mac_key
    await site.crash(operator)
    answered = []

    def impostor(datagram, _, source):
        if knock := Handshake.unpack(datagram, key):
            answered.append(source)
            socket.send(Handshake(UNWELCOME, knock.session, b"").pack(key), 1200, source)

    socket = operator.network.open(HostPort("0.0.0.0", 7700), impostor)
    await asyncio.sleep(30)
    assert answered
    assert (mesh.ended, mesh.state.standing.read()) == (None, before)


@managed
async def test_a_removed_identity_that_rejoins_is_told_at_once(site):
    operator = await site.operator()
    await site.join("device", host := site.host())
    leave(StateDir(site.root / "device"), 0)
    await operator.remove("device")
    async with asyncio.timeout(1):
        with pytest.raises(NotAMember):
            await site.join("device", host, rejoin=True)


@managed
async def test_a_full_door_does_not_stop_renewals(site, monkeypatch):
    await site.operator(membership_life=600)
    peer = await site.pair()
    monkeypatch.setattr(door, "MAX_GUESTS", 0)
    assert await peer.call("sleep", b"1000") == b"1000"


@managed
async def test_a_long_call_finishes_at_an_endpoint_that_has_been_replaced(site):
    await site.operator()
    peer = await site.pair()
    slow = asyncio.create_task(peer.call("sleep", b"400"))
    await site.until(lambda: site.world.runs)
    successor = await site.publish(await site.open("provider", site.provider.network))
    site.provider.unannounce("echo")
    await site.until(lambda: peer.contact.address == successor.contact.address)
    assert await slow == b"400"


@managed
async def test_a_relay_that_dies_during_a_tcp_registration_is_dialed_again(site):
    relay = await site.relay()
    await site.operator("random")
    peer = await site.pair("blocked", "random")
    relay.host.kill()
    second = await site.relay(relay.host)
    await site.until(lambda: second.open_tunnels, 20)
    relay.host.kill()
    await site.relay(relay.host)
    await site.good_call(peer, within=10)


@pytest.mark.parametrize("kind", ["blocked", "random"])
@managed
async def test_one_relay_under_two_names_is_registered_at_once_only(site, kind):
    relay = await site.relay()
    site.net.names["relay.test"] = [relay.host.ip]
    site.relays.append(HostPort("relay.test", 7000))
    await site.operator("random")
    peer = await site.pair(kind, "random")
    await peer.call("echo")
    registrations = relay.relay.accepted
    for _ in range(300):
        await peer.call("echo", timeout=0.2)
        await asyncio.sleep(0.1)
    assert relay.relay.accepted == registrations


@managed
async def test_a_name_is_not_bound_while_the_directory_refills(site):
    operator = await site.operator()
    late, _ = [await site.publish(await site.device(name)) for name in ("one", "two")]
    await site.join("consumer", host := site.host())
    await site.crash(operator)
    site.net.partition(late.network.ip, operator.network.ip)
    site.net.loop.call_later(5, site.net.heal)
    await site.operator(operator.network)
    with pytest.raises(UsageError, match="several"):
        await (await site.open("consumer", host)).find("echo")


@managed
async def test_a_saved_listing_does_not_offer_a_removed_provider(site):
    operator = await site.operator()
    await site.pair()
    await site.consumer.__aexit__()
    consumer = await site.open("consumer", site.consumer.network)
    await operator.remove("provider")
    await consumer.__aexit__()
    await site.crash(operator)
    assert await anext((await site.open("consumer", consumer.network)).providers()) == []


@pytest.mark.parametrize("silent", ["clone", "original"])
@managed
async def test_the_younger_copy_ends_and_leaves_the_relays(site, silent):
    relay = await site.relay()
    operator = await site.operator()
    peer = await site.pair("random", "random")
    await asyncio.sleep(1)
    shutil.copytree(site.root / "provider", site.root / "clone")
    host = site.host("random")
    cut_off = host if silent == "clone" else site.provider.network
    for ip in (operator.network.ip, relay.host.ip):
        site.net.partition(cut_off.public_ip, ip)
    clone = await site.open("clone", host, endpoint="e")
    site.net.heal()
    await asyncio.sleep(20)
    assert (type(clone.ended), site.provider.ended) == (Clash, None)
    for _ in range(20):
        await asyncio.sleep(0.7)
        (await site.consumer.connect(peer.contact)).close()


@managed
async def test_one_name_too_many_announced_in_an_outage_costs_no_other(site, caplog):
    operator = await site.operator()
    await site.pair()
    await site.crash(operator)
    await asyncio.sleep(20)
    for number in range(256):
        await site.provider.announce(f"name{number}", Access.PUBLIC)
    operator = await site.operator(operator.network)
    await site.until(lambda: len(operator.directory.rows) == 256)
    assert "'name255' is not announced" in caplog.text


@managed
async def test_closing_releases_whoever_waits_for_the_directory(site):
    operator = await site.operator()
    device = await site.device("device")
    await site.crash(operator)
    waiting = asyncio.gather(device.find("echo"), device.announce("a"), return_exceptions=True)
    await asyncio.sleep(0.1)
    await device.__aexit__()
    assert "closed" in str((await asyncio.wait_for(waiting, 1))[0])


@managed
async def test_the_name_that_was_approved_is_the_one_admitted(site):
    operator = await site.operator()
    token, host = operator.invite(needs_approval=True), site.host()
    waiting = await site.join("laptop", host, token)
    operator.ledger.decide(token.invitation.offer, waiting.identity.entity_id, approve=True)
    await join(StateDir(site.root / "laptop"), token, host, name="database")
    assert [each.member.name for each in operator.members()] == ["laptop"]


@pytest.mark.parametrize("outage", [0, 30])
@managed
async def test_a_removal_right_after_a_restart_waits_for_the_members(site, outage):
    operator = await site.operator()
    await site.pair()
    await asyncio.sleep(1)
    await site.crash(operator)
    await asyncio.sleep(outage)
    removal = await (await site.operator(operator.network)).remove("consumer")
    assert [each.has_removals for each in removal.others] == [True]


@pytest.mark.parametrize("lost", ["the ledger", "the list too"])
@pytest.mark.parametrize("joined", ["before the backup", "after it"])
@managed
async def test_restoring_a_backup_readmits_nobody(site, lost, joined):
    operator = await site.operator()
    provider = await site.device("provider")
    await site.join("other", site.host())
    for step in sorted(["backup", "join"], reverse=joined == "before the backup"):
        if step == "backup":
            shutil.copy(operator.ledger.path, site.root / "backup")
        else:
            thief = (await site.join("thief", site.host())).identity.entity_id
    await operator.remove("thief")
    await operator.__aexit__()
    shutil.copy(site.root / "backup", operator.ledger.path)
    if lost == "the list too":
        operator.state.removals.path.unlink()
    operator = await site.operator(operator.network)
    await asyncio.sleep(5)
    await operator.remove("other")
    assert thief in provider.admission.removals.members
    assert len(provider.admission.removals.members) == 2
    with pytest.raises(NotAMember):
        await site.open("thief", site.host())


@managed
async def test_a_rotation_that_cannot_be_saved_whole_still_takes_effect(site, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    operator = await site.operator()
    await site.pair()
    monkeypatch.setattr(operator.state.standing, "write", full)
    operator.rotate_psk()
    await asyncio.sleep(5)
    assert (await operator.remove("consumer")).others[0].has_removals


@managed
async def test_a_started_mesh_is_never_given_a_new_psk_unasked(site):
    operator = await site.operator()
    psk = load_psk(operator.state.psk_path)
    await operator.__aexit__()
    operator.state.psk_path.unlink()
    with pytest.raises(UsageError, match="is missing"):
        await site.operator(operator.network)
    await site.operator(operator.network, psk=psk)


@managed
async def test_a_provider_just_found_is_known_to_a_new_process_without_the_operator(site):
    operator = await site.operator()
    await site.pair()
    await site.crash(operator)
    sibling = await site.open("consumer", site.consumer.network)
    assert await (await sibling.find("echo")).call("echo", b"saved") == b"saved"
