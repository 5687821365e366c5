"""What crosses between subnets, by visibility, export rule, right and the authority's facts."""

import asyncio

import pytest

from netmesh import RpcError, UsageError
from netmesh.authority.channel import channel_hash
from netmesh.authority.subnet import (
    Descriptor,
    ExportPolicy,
    GatewayAdvertisement,
    SubjectFloor,
    parse_scope,
)
from netmesh.base.errors import NetMeshError
from netmesh.services.channels.subscription import ChannelGap
from netmesh.store.authority_dir import Held
from tests.support.authority import Subnets
from tests.support.channels import NAME, ChannelRoot, hold, pending, take
from tests.support.managed import managed

SCOPES = ("3.7", "3", "3.7.1", "3.8", "4.1")


def place(subnets, mesh, scope, rights=1, **fields):
    credential = subnets.direct(mesh.identity.entity_id, scope, rights, **fields)
    return Held("subnet", scope, credential.encode())


async def member(site, name, scope, subnets=None):
    mesh = await site.device(name)
    right = site.grantor.held(mesh.identity.entity_id)
    hold(mesh, right, place(subnets or site.subnets, mesh, scope))
    await asyncio.sleep(0.2)
    return mesh


async def region(site, visibility, scopes=SCOPES):
    """A publisher in 3.7, and a subscriber in each scope."""
    clock = (await site.operator()).network.wall_clock
    site.grantor, site.subnets, site.hub = ChannelRoot(clock), Subnets(clock), site.op.channels
    site.hub.serve(NAME, site.grantor.id, visibility=visibility, subnet_authority=site.subnets.id)
    site.sender, site.readers = await member(site, "sender", "3.7"), {}
    for scope in scopes:
        site.last = await member(site, f"in-{scope}", scope)
        subscription = site.last.channels.subscribe(NAME)
        site.readers[scope] = await site.world.enter_async_context(subscription)


async def reached(site):
    await site.sender.channels.publish(NAME, b"x")
    return {scope for scope, reader in site.readers.items() if await pending(reader)}


def declare(site, kind, scope, **fields):
    site.op.verifier.facts.learn([site.subnets.fact(kind, scope=parse_scope(scope), **fields)])


@managed
async def test_each_visibility_reaches_its_own_set_of_subnets(site):
    await region(site, "subnet-local")
    gateway = site.hub.gateway
    assert await reached(site) == {"3.7"}
    assert (gateway.forwarded, gateway.dropped) == (0, {"subnet_local": 4})
    for visibility, expected in [
        ("parent-visible", {"3.7", "3"}),
        ("exported", {"3.7"}),
        ("global", {*SCOPES}),
    ]:
        site.hub.serve(NAME, site.grantor.id, visibility=visibility)
        for reader in site.readers.values():
            assert await take(reader, 1) == [ChannelGap("restarted", None)]
        assert await reached(site) == expected
    dropped = {"subnet_local": 4, "not_a_parent": 3, "not_exported": 4}
    assert (gateway.forwarded, gateway.dropped) == (5, dropped)
    samples = [s for source in site.op.metric_sources for m in source() for s in m.samples]
    figures = {(s.name.removeprefix("netmesh_"), *s.labels.values()): s.value for s in samples}
    assert figures["gateway_dropped_total", "not_a_parent"] == 3
    assert (figures["channel_sent_total", NAME], figures["channel_subscribers", NAME]) == (9, 5)


@managed
async def test_an_export_needs_a_rule_the_right_and_the_authoritys_consent(site):
    await region(site, "exported", ("3.8", "4.1"))
    now, gateway, me = site.op.network.wall_clock, site.hub.gateway, site.op.identity.entity_id

    async def expect(scopes, barrier=None):
        gateway.dropped.clear()
        assert await reached(site) == scopes
        assert set(gateway.dropped) == ({barrier} if barrier else set())

    both, ours = {"3.8", "4.1"}, ((channel_hash(NAME),),)
    site.hub.export(NAME, "3.8", "4")
    for scope, rights in (("3", 3), ("3.7.1", 4), ("4", 4)):
        hold(site.op, place(site.subnets, site.op, scope, rights))
        await expect(set(), "no_export_right")
    hold(site.op, place(site.subnets, site.op, "3", 4))
    await expect(both)
    site.hub.export(NAME, "4")
    await expect({"4.1"}, "not_exported")
    site.hub.export(NAME)
    await expect(set(), "not_exported")
    site.hub.export(NAME, "global")

    declare(site, ExportPolicy, "3", channels=((1,),))
    await expect({"3.8"}, "export_policy")
    declare(site, ExportPolicy, "3", channels=ours, revision=2, not_after=int(now()) + 10)
    await expect(both)
    await asyncio.sleep(10)
    await expect({"3.8"}, "export_policy")
    declare(site, ExportPolicy, "3", channels=ours, revision=3)

    declare(site, GatewayAdvertisement, "3.7", gateway=bytes(32), gateway_node=1)
    await expect(set(), "not_advertised")
    declare(site, GatewayAdvertisement, "3.7", gateway=me, gateway_node=site.op.identity.node_id)
    await expect(both)
    declare(site, SubjectFloor, "3", subject=me, rights=4, minimum_generation=2)
    await expect(set(), "no_export_right")


@managed
async def test_only_a_live_credential_of_the_channels_authority_places_a_node(site):
    await region(site, "parent-visible", ("3",))
    stranger = await member(site, "stranger", "3.7", Subnets(site.subnets.clock))
    for attempt in (
        stranger.channels.publish(NAME, b"x"),
        stranger.channels.subscribe(NAME).__aenter__(),
    ):
        with pytest.raises(RpcError, match="subnets"):
            await attempt
    assert await reached(site) == {"3"}
    declare(site, ExportPolicy, "3.7", channels=())
    assert await reached(site) == set()
    removed = site.last.identity.entity_id
    declare(site, SubjectFloor, "3", subject=removed, rights=1, minimum_generation=2)
    with pytest.raises(RpcError, match="subnets"):
        await take(site.readers["3"], 1, within=2)
    declare(site, Descriptor, "3", epoch=1)
    with pytest.raises(RpcError, match="subnets"):
        await site.sender.channels.publish(NAME, b"x")


@managed
async def test_a_backlog_is_not_replayed_under_wider_terms(site):
    await region(site, "subnet-local", ("4.1",))
    site.net.partition(site.last.network.ip, site.op.network.ip)
    await asyncio.sleep(40)
    await site.sender.channels.publish(NAME, b"for 3.7 alone")
    site.hub.serve(NAME, site.grantor.id, visibility="global")
    site.net.heal()
    await site.sender.channels.publish(NAME, b"for all")
    gap, message = await take(site.readers["4.1"], 2)
    assert (gap.missed, message.data) == (None, b"for all")


@managed
async def test_terms_that_could_not_hold_are_refused(site):
    hub = (await site.operator()).channels
    with pytest.raises(UsageError, match="--subnet-authority"):
        hub.serve(NAME, bytes(32), visibility="subnet-local")
    with pytest.raises(NetMeshError, match="does not serve"):
        hub.export(NAME, "4")
    hub.serve(NAME, bytes(32), visibility="subnet-local", subnet_authority=bytes(32))
    hub.serve(NAME, bytes(32))
    with pytest.raises(NetMeshError, match="is subnet-local"):
        hub.export(NAME, "4")
