"""Backup and restore, on both databases."""

import shutil
import stat
import subprocess
import zipfile
from contextlib import closing

import pytest

from netmesh.genesis.authority.core import Core, service_of
from netmesh.genesis.authority.state import State
from tests.support.genesis import disposable_authority


def revoked_at(path, environment):
    """What an authority that starts on this state directory lists as revoked."""
    core = Core(State(path), environment)
    application = core.application(core.state.read())
    with closing(service_of(application).db):
        crl = application.test_client().get("/crl").json
    return {each["certificate_id"] for each in crl["revoked_certificates"]}


@pytest.mark.parametrize("kinds", ["sqlite sqlite", "postgres postgres", "postgres sqlite"])
def test_a_backup_of_a_running_authority_restores_it_on_a_new_machine(rig, request, kinds):
    old, new = (
        request.getfixturevalue("new_database")() if kind == "postgres" else {}
        for kind in kinds.split()
    )
    with disposable_authority(rig.home, **old) as authority:
        certificate = authority.enroll()["cert_id"]
        authority.revoke(certificate)
        authority.post("/admin/attestations", {"subject_id": "a", "roles": ["role:client"]})
        saved = rig.run("backup", "--out", "backup.zip", env=old).json()
    assert (saved["network"], saved["revoked_certificates"]) == ("testnet", 1)
    assert stat.S_IMODE((rig.home / "backup.zip").stat().st_mode) == 0o600

    rig.run("restore", "--from", "backup.zip", state="new", env=new).json()
    assert revoked_at(rig.home / "new", new) == {certificate}
    for path in rig.state.files:
        assert (rig.home / "new" / path.name).read_bytes() == path.read_bytes()
    assert "is in use" in rig.run("restore", "--from", "backup.zip", state="new", env=new).err


def test_a_lost_database_comes_back_through_pipes(rig, authority):
    certificate = authority.enroll()["cert_id"]
    authority.revoke(certificate)
    shutil.copytree(authority.state.path, rig.state.path)
    rig.state.sqlite.unlink()  # Its write-ahead log stays.

    def run(*words, **options):
        argv = rig.cli.argv("genesis", "authority", *words)
        return subprocess.check_output(argv, env=rig.cli.env, **options)

    backup = run("backup", "--state-dir", authority.state.path, "--out", "-")
    run("restore", "--state-dir", rig.state.path, "--from", "-", input=backup)
    assert certificate in revoked_at(rig.state.path, {})


def test_what_is_not_this_authoritys_whole_backup_changes_nothing(rig, authority):
    rig.run("backup", "--out", "other.zip", state=authority.state.path).json()
    assert "replaces nothing" in rig.refusal("backup", "--out", "other.zip")
    assert "holds no authority" in rig.refusal("backup", "--out", "new.zip")
    whole = (rig.home / "other.zip").read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes(64) + whole[middle + 64 :]):
        rig.cli.write("damaged.zip", damaged)
        assert "not a whole backup" in rig.refusal("restore", "--from", "damaged.zip")
    with zipfile.ZipFile(rig.home / "hollow.zip", "w") as archive:
        for path in authority.state.files:
            archive.write(path, path.name)
        archive.writestr("authority.db", b"")
    assert "damaged" in rig.refusal("restore", "--from", "hollow.zip")

    rig.init()
    rig.state.sqlite.unlink()
    assert "missing or empty" in rig.refusal("backup", "--out", "new.zip")
    assert "another authority" in rig.refusal("restore", "--from", "other.zip")
