"""Running nodes follow the authority to its next key, from the root that they pinned."""

from datetime import UTC, datetime, timedelta

from genesis_mesh.crypto import load_private_key
from genesis_mesh.models import key_succession
from genesis_mesh.trust.key_succession import sign_succession
from msgspec.structs import replace
from nacl.signing import SigningKey

from netmesh import Access, Identity
from netmesh.base import files
from netmesh.genesis import key_files
from netmesh.genesis.authority.core import Core, service_of
from netmesh.genesis.mesh import reports
from netmesh.genesis.mesh.enrollment import renew_if_due
from netmesh.genesis.mesh.revocations import Revocations
from tests.support.genesis import disposable_authority
from tests.support.genesis_mesh import Bank, Member, until


def announce(authority, lead):
    """Record a succession, and return its key."""
    new, now, manifest = Identity.generate(), datetime.now(UTC), authority.state.read()
    record = key_succession.KeySuccessionRecord(
        sovereign_id=authority.network,
        key_sequence=2,
        previous_key_id=manifest.key_id,
        previous_public_key=authority.public_key,
        new_key_id="next",
        new_public_key=key_files.encode(new.entity_id),
        issued_at=now - timedelta(minutes=2),
        effective_at=now + lead,
        new_valid_to=now + timedelta(days=30),
    )
    record = sign_succession(record, load_private_key(str(authority.out / "root.key")), "root")
    record = sign_succession(record, SigningKey(new.seed), "next")
    authority.post("/admin/na/succession", {"succession": record.to_wire()})
    return new


def succeed(authority, key_file):
    """Record a succession that is in force at once, and serve with the new key."""
    new, manifest = announce(authority, timedelta()), authority.state.read()
    files.write(key_file, key_files.private_file(new))
    application = Core(authority.state).application(replace(manifest, key_id="next"), key_file)
    retired = authority.service
    authority._application, authority.service = application, service_of(application)
    return retired


async def test_calls_and_evidence_span_a_key_succession(own_site, monkeypatch, tmp_path, request):
    monkeypatch.setattr(key_succession, "SUCCESSION_MIN_LEAD", -timedelta(minutes=1))
    provider, caller = await own_site.node("provider"), await own_site.node("caller")
    await Bank().publish(provider, Access.genesis("client"))
    caller.member.attest("bank/pay")
    assert await caller.call("bank/pay", {"amount": 1}) == 1
    request.addfinalizer(succeed(own_site.authority, tmp_path / "next.key").db.close)
    await until(lambda: len(provider.verifier.trust.genesis.lists.history) == 2)
    assert await caller.call("bank/pay", {"amount": 2}) == 2
    caller.member.make_renewal_due()
    renew_if_due(caller.member.home, caller.member.signer)
    caller.verifier.reload()
    assert '"issued_by":"next"' in caller.verifier.enrollment.certificate
    assert await caller.call("bank/pay", {"amount": 3}) == 3
    report = reports.verify(provider.member.home, provider.member.signer, 9)
    assert (report["verified"], len(report["records"])) == (True, 3)


def test_a_succession_that_another_process_meets_first_is_no_step_back(tmp_path):
    with disposable_authority(tmp_path / "authority") as authority:
        member = Member(authority, tmp_path / "node", Identity.generate()).enroll()
        enrollment, running = member.home.enrolled(), Revocations(member.home)
        with member.home.client(enrollment) as client:
            running.fetch(client, enrollment, attestations=False)
            announce(authority, timedelta(days=7))
            assert reports.status(member.home, member.signer)["state"] == "enrolled"
            assert len(running.fetch(client, enrollment, attestations=False).history) == 2
