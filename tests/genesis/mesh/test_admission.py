"""Admission by certificate and role, on real sockets and against a real authority."""

import asyncio

import pytest

from netmesh import Access, Identity, Mesh
from netmesh.authority.bearer import Proof
from netmesh.authority.rules import Reason
from netmesh.base.errors import UsageError
from netmesh.genesis.mesh.enrollment import renew_if_due
from netmesh.wire.status import Status
from tests.support.genesis import disposable_authority
from tests.support.genesis_mesh import LOOPBACK, Member, failure, until

CLIENTS = Access.genesis("client")


class Served:
    def __init__(self, mesh, access=CLIENTS):
        self.ran, self.ended = [], []
        mesh.serve("echo", self.echo, access=access)
        mesh.serve("hold", self.hold, access=access)

    async def echo(self, request):
        self.ran.append(request)
        return request

    async def hold(self, _):
        self.ran.append("hold")
        try:
            await asyncio.Future()
        finally:
            self.ended.append("hold")

    async def held_by(self, peer):
        call = asyncio.ensure_future(peer.call("hold"))
        await until(lambda: "hold" in self.ran)
        return call


async def denied(peer):
    error = await failure(peer.call("echo", b"refused"))
    return (error.status, error.may_have_run) == (Status.ADMISSION_DENIED, False)


async def test_only_a_certificate_with_the_role_is_admitted(site):
    provider = await site.node("provider", "role:service:echo")
    served = Served(provider)
    client, bridge = await site.node("client"), await site.node("bridge", "role:bridge")
    stranger = await site.open(await site.member("stranger"))
    assert await (await client.connect(provider.contact)).call("echo", b"hi") == b"hi"
    assert await denied(await bridge.connect(provider.contact))
    assert await denied(await stranger.connect(provider.contact))
    assert served.ran == [b"hi"]
    assert provider.gate.denials == {Reason.RIGHT: 1, Reason.NO_PROOF: 1}


async def test_a_copied_certificate_and_another_authoritys_admit_nobody(site, tmp_path):
    provider, client = await site.node("provider"), await site.node("client")
    served = Served(provider)
    copier = await site.open(await site.member("copier"))
    peer = await copier.connect(provider.contact)
    await copier.verifier.show(await peer.link(), Proof(genesis=client.verifier.proof.genesis))
    assert await denied(peer)
    with disposable_authority(tmp_path / "other") as other:  # Its network has the same name.
        member = await site.member("foreigner")
        member.authority = other
        foreigner = await site.open(member.enroll())
        assert await denied(await foreigner.connect(provider.contact))
    assert served.ran == []
    assert provider.gate.denials == {Reason.SUBJECT: 1, Reason.SIGNATURE: 1}


async def test_a_revocation_ends_live_calls_at_the_next_poll(site):
    provider, client = await site.node("provider"), await site.node("client")
    served, peer = Served(provider), await client.connect(provider.contact)
    call = await served.held_by(peer)
    client.member.revoke()
    lists = provider.verifier.trust.genesis
    await until(lambda: client.member.cert_id in lists.lists.certificates)
    assert provider.gate.denials == {Reason.REVOKED: 1}  # No step comes between the two.
    assert (await failure(call)).status == Status.ADMISSION_DENIED
    assert await denied(peer)
    assert served.ran == served.ended == ["hold"]


async def test_a_stale_list_fails_closed_until_the_authority_is_back(own_site):
    provider, client = await own_site.node("provider"), await own_site.node("client")
    served, peer = Served(provider), await client.connect(provider.contact)
    call, judge = await served.held_by(peer), provider.verifier.trust.genesis
    provider.member.enroll_again(stale_after=0.5)  # Not sooner, or a slow machine would meet it.
    provider.verifier.reload()
    await until(lambda: judge.lists.fresh_until < provider.verifier.now() + 1)
    own_site.authority.stop()
    assert (await failure(call)).status == Status.ADMISSION_DENIED
    assert await denied(peer)
    assert set(provider.gate.denials) == {Reason.STALE_REVOCATIONS}
    own_site.authority.start()
    provider.member.enroll_again(stale_after=120)
    provider.verifier.reload()
    await until(lambda: judge.lists.fresh_until > provider.verifier.now() + 60)
    assert await peer.call("echo", b"back") == b"back"


async def test_a_list_that_went_back_is_refused_even_after_a_restart(own_site, monkeypatch, caplog):
    provider, client = await own_site.node("provider"), await own_site.node("client")
    service = own_site.authority.service
    old_list = service._get_or_create_active_crl()
    client.member.revoke()
    Served(provider)
    assert await denied(await client.connect(provider.contact))
    await provider.__aexit__()
    monkeypatch.setattr(service, "_get_or_create_active_crl", lambda: old_list)
    provider = await own_site.open(provider.member)
    served = Served(provider)
    assert await denied(await client.connect(provider.contact))
    assert (served.ran, provider.gate.denials) == ([], {Reason.STALE_REVOCATIONS: 1})
    assert "lists have gone back" in caplog.text


async def test_a_list_with_a_revocation_cut_out_is_refused(own_site, monkeypatch, caplog):
    provider, client = await own_site.node("provider"), await own_site.node("client")
    client.member.revoke()
    service = own_site.authority.service
    cut = service._get_or_create_active_crl().model_copy(update={"revoked_certificates": []})
    monkeypatch.setattr(service, "_get_or_create_active_crl", lambda: cut)
    Served(provider)
    assert await denied(await client.connect(provider.contact))
    assert "is not signed by the authority" in caplog.text


async def test_a_node_renews_by_itself_and_its_calls_outlast_the_old_certificate(own_site):
    authority = own_site.authority
    provider, client = await own_site.node("provider"), await own_site.node("client")
    served, peer = Served(provider), await client.connect(provider.contact)
    call, old = await served.held_by(peer), client.member.cert_id
    [link] = [e for e in provider.switchboard.members if e.caller.name == "client"]
    authority.service.renewal_grace_seconds = 2
    client.member.make_renewal_due()
    client.verifier.reload()
    await client.genesis_desk._load()
    await until(lambda: old.encode() not in link.caller.bearer.genesis)
    await until(lambda: old in provider.verifier.trust.genesis.lists.certificates)
    assert client.member.cert_id != old
    assert await peer.call("echo", b"still") == b"still"
    assert not call.done()
    call.cancel()


async def test_of_many_processes_that_open_with_a_renewal_due_one_renews(own_site):
    member = (await own_site.member("client")).enroll()
    old = member.cert_id
    member.make_renewal_due()
    nodes = await asyncio.gather(*(own_site.open(member) for _ in range(3)))
    await until(lambda: member.cert_id != old)
    await until(lambda: all(member.cert_id in e.verifier.enrollment.certificate for e in nodes))
    assert own_site.authority.requests.count(("POST", "/renew")) == 1
    assert ("GET", "/crl") not in own_site.authority.requests  # A caller needs no list.


async def test_revoking_the_newest_certificate_revokes_the_one_before_it(site):
    provider, client = await site.node("provider"), await site.node("client")
    Served(provider)
    member, old = client.member, client.verifier.proof
    member.make_renewal_due()
    renew_if_due(member.home, member.signer)
    member.revoke()
    peer = await client.connect(provider.contact)
    await client.verifier.show(await peer.link(), old)
    assert await denied(peer)


async def test_a_running_node_takes_up_its_enrollment(site):
    members = await site.member("provider"), await site.member("client")
    provider, client = [await site.open(each) for each in members]
    Served(provider)
    peer = await client.connect(provider.contact)
    assert await denied(peer)
    for member, node in zip(members, (provider, client), strict=True):
        member.enroll()
        node.verifier.reload()
    await until(lambda: (judge := provider.verifier.trust.genesis) and judge.lists)
    assert await peer.call("echo", b"now") == b"now"


async def test_a_directory_lists_a_role_whether_or_not_it_is_enrolled(site):
    provider, client = await site.node("provider"), await site.node("client")
    bridge = await site.node("bridge", "role:bridge")
    stranger = await site.open(await site.member("stranger"))
    Served(provider)
    await provider.announce("echo", CLIENTS)
    await provider.announce("open", Access.PUBLIC)

    async def names_seen_by(node, expected):
        async with asyncio.timeout(30):
            async for providers in node.providers():
                if providers and set(providers[0].services) == expected:
                    return True
        return False

    assert await (await client.find("echo")).call("echo", b"found") == b"found"
    assert await denied(await bridge.find("echo"))
    assert await names_seen_by(stranger, {"open"})
    Member(site.authority, site.operator.state.path, site.operator.identity).enroll("role:anchor")
    site.operator.verifier.reload()
    await until(lambda: (judge := site.operator.verifier.trust.genesis) and judge.lists)
    assert await names_seen_by(bridge, {"open"})
    assert await names_seen_by(client, {"open", "echo"})


async def test_nodes_on_a_bare_psk_use_an_enrolled_directory(authority, tmp_path):
    def node(name):
        member = Member(authority, tmp_path / name, Identity.generate()).enroll()
        return Mesh(psk=bytes(range(32)), bind=LOOPBACK, identity=member.identity)

    async with node("provider") as provider, node("client") as client:
        with pytest.raises(UsageError, match="is not enrolled"):
            provider.use_genesis(tmp_path / "nowhere")
        provider.use_genesis(tmp_path / "provider")
        client.use_genesis(tmp_path / "client")
        Served(provider)
        assert await (await client.connect(provider.contact)).call("echo", b"hi") == b"hi"


async def test_an_enrollment_that_is_another_identitys_stops_the_node(site):
    first, second = (await site.member("first")).enroll(), await site.member("second")
    second.home.enrollment.write(first.home.enrolled())
    with pytest.raises(UsageError, match="another identity"):
        await site.open(second)
