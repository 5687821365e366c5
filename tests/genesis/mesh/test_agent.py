"""What a running node does unasked: heartbeats, polls, and following its enrollment."""

import sys

import pytest

from netmesh import Identity, Mesh
from netmesh.base.errors import ConnectError, NetMeshError
from netmesh.genesis.authority.polls import reuse_revocation_list
from netmesh.genesis.authority.tls import make_certificate
from netmesh.genesis.mesh import agent, records
from netmesh.genesis.mesh.enrollment import Terms, enroll
from netmesh.genesis.mesh.revocations import Revocations
from netmesh.wire.status import Status
from tests.genesis.mesh.test_admission import Served, denied
from tests.support.genesis import disposable_authority
from tests.support.genesis_mesh import LOOPBACK, Member, failure, until


def lists_of(node):
    return node.verifier.trust.genesis.lists


async def test_heartbeats_show_a_node_at_the_authority_until_it_is_revoked(
    site, monkeypatch, caplog
):
    monkeypatch.setattr(agent, "_FIRST_HEARTBEAT", 0.01)
    monkeypatch.setattr(agent, "_HEARTBEAT", 0.05)
    node, database = await site.node("node"), site.authority.service.db

    def last_beat():
        return database.get_cert(node.member.cert_id)["last_heartbeat"]

    joined = last_beat()
    await node.genesis_desk._load()
    first = await until(lambda: (beat := last_beat()) != joined and beat)
    await until(lambda: last_beat() != first)
    assert "heartbeat" not in caplog.text
    node.member.revoke()
    await until(lambda: "takes no heartbeat: the authority answered 403" in caplog.text)


async def test_a_running_node_takes_up_a_new_ca(own_site, tmp_path):
    authority = own_site.authority
    provider = await own_site.node("provider")
    await provider.genesis_desk._settle()
    authority.stop()
    ca, pair = make_certificate([])
    authority.state.tls.write_bytes(pair)
    (ca_file := tmp_path / "new-ca.pem").write_bytes(ca)
    authority.start()
    provider.member.enroll_again(ca_file)
    provider.verifier.reload()
    began = provider.verifier.now()
    await until(lambda: lists_of(provider).fresh_until > began + 120)


async def test_a_running_node_leaves_one_authority_for_another(site, tmp_path):
    provider, client = await site.node("provider"), await site.node("client")
    site.authority.revoke(site.authority.enroll()["cert_id"])  # Its sequence is the higher.
    member, served, peer = provider.member, Served(provider), await client.connect(provider.contact)
    call, former = await served.held_by(peer), member.home.enrolled()
    member.home.enrollment.path.unlink()
    provider.verifier.reload()
    assert await denied(peer)
    assert (await failure(call)).status == Status.ADMISSION_DENIED

    with disposable_authority(tmp_path / "other") as other:
        late, asking = Revocations(member.home), member.home.client(former)
        with asking:
            late.fetch(asking, former, attestations=False)
            member.authority = other
            member.enroll()
            late._floor = lambda: late._highest  # A poll that began before that, and ends after.
            late.fetch(asking, former, attestations=False)
        provider.verifier.reload()
        newcomer = await site.member("newcomer")
        newcomer.authority = other
        newcomer = await site.open(newcomer.enroll())
        await until(lambda: lists_of(provider))
        assert await (await newcomer.connect(provider.contact)).call("echo", b"hi") == b"hi"
        assert await denied(peer)


def test_a_failed_enrollment_leaves_no_ca_for_the_next(authority, tmp_path):
    member = Member(authority, tmp_path, Identity.generate())
    place = authority.url, authority.root_public_key
    with pytest.raises(NetMeshError, match="invalid_invite_token"):
        enroll(member.home, member.signer, Terms(*place, authority.ca_file, "wrong"))
    with pytest.raises(ConnectError, match="name its CA file"):
        enroll(member.home, member.signer, Terms(*place, None, "wrong"))


def test_an_unchanged_list_is_neither_built_nor_verified_again(tmp_path, monkeypatch):
    def counted(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or function(*given))
        return calls

    with disposable_authority(tmp_path / "authority") as authority:
        member = Member(authority, tmp_path / "node", Identity.generate()).enroll()
        enrollment, revocations = member.home.enrolled(), Revocations(member.home)
        monkeypatch.setattr("netmesh.genesis.authority.polls._REUSE_WITHIN", 3600)
        reuse_revocation_list(authority._application)
        built = counted(authority.service, "_get_or_create_active_crl")
        verified = counted(records, "signer_of")
        with member.home.client(enrollment) as client:

            def poll():
                return revocations.fetch(client, enrollment, attestations=False)

            first, second = poll(), poll()
            assert (len(built), len(verified)) == (1, 1)
            assert second.fresh_until > first.fresh_until
            monkeypatch.setattr("netmesh.genesis.authority.polls._REUSE_WITHIN", -1)
            member.revoke()
            assert member.cert_id in poll().certificates
            del built[:], verified[:]
            assert member.cert_id in poll().certificates
            assert (len(built), len(verified)) == (1, 0)  # The core still gets to sweep.


async def test_without_the_core_an_enrolled_node_says_what_to_install(site, monkeypatch, caplog):
    member = await site.member("running")
    running, client = await site.open(member), await site.node("client")
    await client.genesis_desk._load()
    member.enroll()
    monkeypatch.setitem(sys.modules, "genesis_mesh", None)
    advice = r"enrolled in Genesis, .* pip install 'netmesh\[genesis\]'"
    with pytest.raises(NetMeshError, match=advice):
        await site.open(member)
    async with Mesh(psk=bytes(range(32)), bind=LOOPBACK, identity=member.identity) as bare:
        with pytest.raises(NetMeshError, match=advice):
            bare.use_genesis(member.path)
    running.verifier.reload()
    Served(running)
    assert await denied(await client.connect(running.contact))
    assert "pip install 'netmesh[genesis]'" in caplog.text
    assert "Traceback" not in caplog.text
