"""Inquiries and attestations on the simulated network."""

from types import SimpleNamespace

import pytest

from netmesh import Identity, RpcError
from netmesh.authority.attestation import INQUIRY_LIFE, Attestation, Inquiry, inquiry_digest
from netmesh.authority.facts import fact_id
from netmesh.cli import inquiries
from netmesh.node import courier
from netmesh.node.authority_desk import AuthorityDesk
from netmesh.services import attestor
from tests.support.authority import Org
from tests.support.managed import managed

SUBJECT = b"s" * 32


def asking(root, desk, **fields):
    usual = {"about": "org", "nonce": b"n", "issued_at": int(root.clock()), "subject": SUBJECT}
    return Inquiry(carriers=tuple(desk.courier.carriers), **usual | fields).signed_by(root.key)


async def three(site, *kinds):
    await site.operator()
    meshes = [site.op, *[await site.device(n, kind) for n, kind in zip("ab", kinds, strict=True)]]
    return Org(site.op.network.wall_clock), meshes, [AuthorityDesk(each) for each in meshes]


@pytest.mark.parametrize("kind", ["random", "blocked"])
@managed
async def test_a_member_behind_nat_has_the_fact_before_it_attests(site, kind):
    org, (_, a, b), (_, desk, _) = await three(site, kind, kind)
    a.verifier.facts.learn([fact := org.floor(SUBJECT)])
    inquiry = asking(org, desk, fact=fact_id(fact))
    named, by_id, absent = await desk.courier.ask_each(
        ["b", b.identity.entity_id.hex(), "nobody"], inquiry, 20
    )
    for answer in (named, by_id):
        [(signer, seen)] = map(Attestation.verify, answer.attestations)
        assert (signer, seen.floor, seen.is_stored) == (b.identity.entity_id, 2, True)
    assert [data for _, data in b.state.authority.fact_files().read_new()] == [fact]
    assert (absent.attestations, absent.problem[:20]) == ([], "no answer within 20 ")


@managed
async def test_a_dead_process_of_a_member_does_not_hide_its_live_one(site):
    org, (_, a, _), (desk, _, _) = await three(site, "public", "public")
    await site.open("a", site.host())  # An SDK process, with no desk.
    await site.until(lambda: sum(e.caller.name == "a" for e in site.op.switchboard.members) == 2)
    [both] = await desk.courier.ask_each(["a"], asking(org, desk), 3)
    await site.crash(a)
    [one] = await desk.courier.ask_each(["a"], asking(org, desk), 3)
    assert (len(both.attestations), len(one.attestations)) == (2, 1)


@managed
async def test_a_floor_that_cannot_be_stored_is_not_attested_as_stored(site):
    org, (operator, a, _), (desk, _, _) = await three(site, "public", "public")
    a.state.authority.path.mkdir(exist_ok=True)
    (a.state.authority.path / "facts-v1").touch()
    operator.verifier.facts.learn([org.floor(SUBJECT)])
    [answer] = await desk.courier.ask_each(["a"], asking(org, desk), 3)
    reply = inquiries.Reply("a", [Attestation.verify(answer.attestations[0])[1]])
    assert reply.attestations[0].floor == 2
    assert inquiries.outcome(reply, lambda _: None)[0] == "not_applied"


@managed
async def test_members_are_told_only_to_the_root_through_its_carrier(site):
    org, (operator, a, b), (_, desk, _) = await three(site, "public", "public")
    operator.verifier.facts.learn([org.floor(SUBJECT)])

    async def members(mesh, inquiry):
        answer = await mesh.discovery.directory.call(attestor.SERVICE, inquiry)
        return [each.subject for each in Attestation.verify(answer)[1].members]

    sound = asking(org, desk, wants_members=True)
    old = asking(org, desk, wants_members=True, issued_at=int(org.clock()) - INQUIRY_LIFE - 5)
    assert await members(a, sound) == [SUBJECT]
    assert await members(a, asking(Org(org.clock), desk, wants_members=True)) == []
    for mesh, inquiry in [(b, sound), (a, old), (a, sound[:-1]), (a, b"")]:
        with pytest.raises(RpcError) as refusal:
            await members(mesh, inquiry)
        assert refusal.value.status == 0x0009
    with pytest.raises(RpcError, match="malformed"):
        await b.discovery.directory.call(courier.SERVICE, b"?")


@pytest.mark.parametrize("spoiled", [None, "signer", "nonce", "bytes", "nothing"])
@pytest.mark.parametrize("form", ["self", "{entity}", "{node}@127.0.0.1:9#{entity}"])
def test_the_command_believes_only_the_verifiers_fresh_signature(form, spoiled):
    verifier, root, seen = Identity.generate(), Identity.generate(), []

    def carry(_fact, _who, inquiry, _wait):
        seen.append(inquiry)
        answer = Attestation(inquiry=inquiry_digest(seen[0] if spoiled == "nonce" else inquiry))
        signed = answer.signed_by(root if spoiled == "signer" else verifier)
        return [([] if spoiled == "nothing" else [signed + b"!" * (spoiled == "bytes")], None)]

    carrier = SimpleNamespace(entities=[verifier.entity_id], carry=carry)
    text = form.format(entity=verifier.entity_id.hex(), node=verifier.node_id)
    for _ in range(2):
        [reply] = inquiries.inquire(carrier, root, [inquiries.Named.parse(text)], 1, about="org")
    assert (bool(reply.attestations), reply.problem is None) == (spoiled is None,) * 2
