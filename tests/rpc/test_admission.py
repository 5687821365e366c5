"""The gate, with one thing spoiled at a time. The proofs skip the client's own checks."""

from types import SimpleNamespace

import pytest

from netmesh import Access, Identity, OrgAccess, RpcError
from netmesh.authority import subnet
from netmesh.authority.bearer import Proof
from netmesh.authority.channel import ChannelToken
from netmesh.authority.rules import OnChannel
from tests.support.authority import HOUR, Org, Subnets
from tests.support.managed import managed

ELSE = Identity.generate().entity_id
LATER, EARLIER = {"not_before": 2**32, "not_after": 2**32 + 1}, {"not_before": 1, "not_after": 2}


def forged(credential):
    data = credential.encode()
    return SimpleNamespace(encode=lambda: data[:-1] + bytes([data[-1] ^ 1]))


def token(c, root, **fields):
    usual = {"issuer": root.id, "subject": c.me, "rights": 1, "channel": 7, "depth": 0}
    return root.issue(ChannelToken, **usual | fields)


def subject_floor(c, **fields):
    usual = {"scope": subnet.parse_scope("3.7"), "subject": c.me, "rights": 1}
    return c.net.fact(subnet.SubjectFloor, minimum_generation=2, **usual | fields)


def grant(c, service="granted", **fields):
    return c.own.grant(c.other, service, **fields)[0]


SOUND = {
    "same": lambda c: {"cert": c.own.certificate(c.me), "dispatcher": c.own.dispatcher(c.me)},
    "granted": lambda c: {
        "cert": c.other.certificate(c.me),
        "dispatcher": c.other.dispatcher(c.me, "granted"),
        "grant": grant(c),
    },
    "member": lambda c: {"cert": c.own.certificate(c.me)},
    "subnet": lambda c: {"subnet": c.net.delegated(c.me, "3.7")},
    "channel": lambda c: {"channel": token(c, c.net)},
}
SPOILED = [
    ("same", "no_proof", lambda c: {"dispatcher": None}),
    ("same", "no_proof", lambda c: {"cert": None}),
    ("same", "bad_signature", lambda c: {"cert": forged(c.sound["cert"])}),
    ("same", "wrong_signer", lambda c: {"cert": c.other.certificate(c.me)}),
    ("same", "wrong_signer", lambda c: {"dispatcher": c.other.dispatcher(c.me)}),
    ("same", "wrong_subject", lambda c: {"cert": c.own.certificate(ELSE)}),
    ("same", "wrong_subject", lambda c: {"dispatcher": c.own.dispatcher(ELSE)}),
    ("same", "capability", lambda c: {"dispatcher": c.own.dispatcher(c.me, "another")}),
    ("same", "expired", lambda c: {"cert": c.own.certificate(c.me, **EARLIER)}),
    ("same", "not_yet_valid", lambda c: {"dispatcher": c.own.dispatcher(c.me, **LATER)}),
    ("same", "revoked", lambda c: {"fact": c.own.floor(c.me)}),
    ("same", "revoked", lambda c: {"fact": c.own.revocation(c.sound["dispatcher"])}),
    ("same", "provider_not_a_member", lambda c: {"fact": c.own.floor(c.provider)}),
    ("granted", "no_proof", lambda c: {"grant": None}),
    ("granted", "wrong_signer", lambda c: {"grant": c.other.grant(c.other, "granted")[0]}),
    ("granted", "wrong_signer", lambda c: SOUND["same"](c)),
    ("granted", "wrong_subject", lambda c: {"grant": c.own.grant(c.net, "granted")[0]}),
    ("granted", "capability", lambda c: {"grant": grant(c, "another")}),
    ("granted", "target", lambda c: {"grant": grant(c, target_kind=1, target=ELSE)}),
    ("granted", "right", lambda c: {"grant": grant(c, rights=1)}),
    ("granted", "expired", lambda c: {"grant": grant(c, **EARLIER)}),
    ("granted", "revoked", lambda c: {"fact": c.own.revocation(c.sound["grant"])}),
    ("granted", "revoked", lambda c: {"fact": c.other.floor(c.me)}),
    ("member", "wrong_signer", lambda c: {"cert": c.other.certificate(c.me)}),
    ("member", "revoked", lambda c: {"fact": c.own.floor(c.me)}),
    ("subnet", "wrong_signer", lambda c: {"subnet": Subnets(c.clock).direct(c.me, "3.7")}),
    ("subnet", "bad_signature", lambda c: {"subnet": c.net.delegated(c.me, "3.7", within="4")}),
    ("subnet", "wrong_subject", lambda c: {"subnet": c.net.direct(ELSE, "3.7")}),
    ("subnet", "scope", lambda c: {"subnet": c.net.direct(c.me, "3.8")}),
    ("subnet", "right", lambda c: {"subnet": c.net.direct(c.me, "3.7", rights=6)}),
    ("subnet", "expired", lambda c: {"subnet": c.net.direct(c.me, "3.7", **EARLIER)}),
    ("subnet", "stale_epoch", lambda c: {"fact": c.net.fact(subnet.Descriptor, scope=0, epoch=1)}),
    ("subnet", "revoked", lambda c: {"fact": subject_floor(c)}),
    (
        "subnet",
        "revoked",
        lambda c: {"fact": subject_floor(c), "subnet": c.net.delegated(c.me, "3.7", generation=9)},
    ),
    ("subnet", "revoked", lambda c: {"fact": subject_floor(c), "subnet": c.net.direct(c.me, "3")}),
    (
        "subnet",
        "revoked",
        lambda c: {"fact": c.net.fact(subnet.SubnetFloor, scope=3 << 24, minimum_generation=2)},
    ),
    ("channel", "wrong_signer", lambda c: {"channel": token(c, c.own)}),
    ("channel", "wrong_subject", lambda c: {"channel": token(c, c.net, subject=ELSE)}),
    ("channel", "scope", lambda c: {"channel": token(c, c.net, channel=8)}),
    ("channel", "right", lambda c: {"channel": token(c, c.net, rights=2)}),
    ("channel", "expired", lambda c: {"channel": token(c, c.net, **EARLIER)}),
]


async def cast(site):
    world = site.world
    await world.start()
    mesh, clock = world.provider, world.provider.network.wall_clock
    c = SimpleNamespace(own=Org(clock), other=Org(clock), net=Subnets(clock), clock=clock)
    c.me, c.provider = world.consumer.identity.entity_id, mesh.identity.entity_id
    c.own.adopt(mesh, site.root / "authority")
    policies = {
        "same": mesh.org_access("same", OrgAccess.SameOrg),
        "granted": mesh.org_access("granted", OrgAccess.Granted),
        "member": Access.org(c.own.id),
        "subnet": Access.subnet(c.net.id, "3.7"),
        "channel": Access(rules=frozenset([OnChannel(c.net.id, 7, 1)])),
    }
    for name, access in policies.items():
        mesh.serve(name, world.echo, access=access)
    return world, c


async def show(world, parts, mesh=None, peer=None):
    if fact := parts.get("fact"):
        world.provider.verifier.facts.learn([fact])
    kinds = ("cert", "dispatcher", "grant", "subnet", "channel")
    cert, dispatcher, *lists = (parts[k].encode() if parts.get(k) else b"" for k in kinds)
    proof = Proof(cert, dispatcher, (lists[0],), subnets=(lists[1],), channels=(lists[2],))
    await (mesh or world.consumer).verifier.show(await (peer or world.peer).link(), proof)


async def assert_denied(world, service, peer=None):
    world.runs.clear()
    with pytest.raises(RpcError) as denial:
        await (peer or world.peer).call(service, b"x")
    error = denial.value
    assert (error.status, error.message, error.may_have_run) == (0x0009, "denied", False)
    assert not world.runs


@pytest.mark.parametrize(("service", "reason", "spoil"), SPOILED)
@managed
async def test_one_fault_is_enough(site, service, reason, spoil, caplog):
    world, c = await cast(site)
    c.sound = SOUND[service](c)
    await show(world, c.sound)
    assert await world.peer.call(service, b"x") == b"x"
    await show(world, c.sound | spoil(c))
    await assert_denied(world, service)
    assert world.provider.gate.denials == {reason: 1}
    assert f"denied {service!r} to {c.me.hex()}: {reason}" in caplog.text


@pytest.mark.parametrize("held", SOUND)
@managed
async def test_no_relation_implies_another(site, held):
    world, c = await cast(site)
    await show(world, SOUND[held](c))
    for service in {*SOUND, "absent"} - {held, "member" if held == "same" else held}:
        await assert_denied(world, service)


@pytest.mark.parametrize("service", SOUND)
@managed
async def test_a_proof_counts_for_no_other_connection_or_identity(site, service):
    world, c = await cast(site)
    await show(world, parts := SOUND[service](c))
    await assert_denied(world, service, await world.consumer.connect(world.provider.contact))
    thief = await world.node(site.host())
    peer = await thief.connect(world.provider.contact)
    await show(world, parts, thief, peer)
    await assert_denied(world, service, peer)
    assert await world.peer.call(service, b"x") == b"x"


@managed
async def test_only_the_root_readmits_a_removed_subject(site):
    world, c = await cast(site)
    direct = c.net.direct(c.me, "3.7.1", generation=2)
    await show(world, {"fact": subject_floor(c), "subnet": direct})
    assert await world.peer.call("subnet", b"x") == b"x"


@managed
async def test_another_orgs_word_revokes_nothing(site):
    world, c = await cast(site)
    parts = SOUND["same"](c)
    for fact in (c.other.floor(c.me), c.other.revocation(parts["dispatcher"])):
        await show(world, parts | {"fact": fact})
        assert await world.peer.call("same", b"x") == b"x"


@managed
async def test_a_clock_that_jumps_past_the_end_denies_the_next_call(site):
    world, c = await cast(site)
    await show(world, {"subnet": c.net.direct(c.me, "3.7")})
    assert await world.peer.call("subnet", b"x") == b"x"
    world.provider_host.clock_error = HOUR
    await assert_denied(world, "subnet")
