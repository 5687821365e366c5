"""What first boot writes, and what a later one refuses."""

import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from genesis_mesh.crypto import generate_keypair, load_private_key, save_keypair
from genesis_mesh.models import key_succession
from genesis_mesh.trust.key_succession import sign_succession

from netmesh.genesis import key_files
from netmesh.genesis.authority.bootstrap import Setup, prepare
from netmesh.genesis.authority.core import Core
from tests.support.genesis import disposable_authority
from tests.support.mcp import until

CEREMONY = ("--genesis", "out/genesis.json", "--authority-key", "state/authority.key")


def test_the_root_and_operator_keys_stay_out_of_the_state(rig):
    report = rig.init("--network", "acme", "--url", "https://NA.example.test:8443/")
    assert json.loads((rig.out / "mcp.json").read_text()) == {
        "authority_url": "https://na.example.test:8443",
        "authority_public_key": report["authority_public_key"],
        "root_public_key": report["root_public_key"],
        "profiles": ["read", "verify", "operator", "write"],
        "operator_key_file": "operator.key",
        "operator_key_id": "operator",
        "ca_file": "ca.pem",
    }
    root, operator = (key_files.read_private(rig.out / f"{n}.key") for n in ("root", "operator"))
    assert key_files.encode(root.entity_id) == report["root_public_key"]
    assert key_files.read_public(rig.out / "root.pub") == root.entity_id
    kept = b"".join(path.read_bytes() for path in rig.state.path.iterdir()) + repr(report).encode()
    for key in (root, operator):
        assert key.seed not in kept
        assert key_files.encode(key.seed).encode() not in kept
    for path in (rig.state.key, rig.state.tls, rig.state.sqlite):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_second_run_makes_no_keys_even_when_the_first_ones_were_taken_away(rig):
    first = rig.init()
    shutil.rmtree(rig.out)
    assert rig.init() == first | {"first_boot": False, "mcp_config": None}
    assert not rig.out.exists()
    assert first["network"] in rig.refusal("init", "--network", "other")


def test_first_boots_that_race_make_one_authority(rig):
    setup = Setup("https://localhost", rig.out)
    with ThreadPoolExecutor() as pool:
        firsts = list(pool.map(lambda _: prepare(Core(rig.state), setup), range(3)))
    assert sorted(firsts) == [False, False, True]
    assert (rig.out / "genesis.json").read_bytes() == rig.state.genesis.read_bytes()


def test_a_first_boot_that_the_core_stopped_goes_on_with_the_same_keys(rig):
    stopped = rig.run("init", "--bootstrap-out", "out", env={"EVIDENCE_STORE": "true"})
    assert (stopped.code, "evidence_store" in stopped.err) == (2, True)
    config = json.loads((rig.out / "mcp.json").read_text())
    assert rig.init()["root_public_key"] == config["root_public_key"]


def test_old_keys_never_start_over_a_lost_database(rig):
    rig.init()
    rig.state.sqlite.unlink()
    assert "undo every revocation" in rig.refusal("init", "--bootstrap-out", "again")
    assert "undo every revocation" in rig.refusal("serve", "--bind", "127.0.0.1:0")
    rig.state.sqlite.touch()
    assert "undo every revocation" in rig.run("init").err


def test_new_keys_are_never_made_over_an_old_database_or_old_keys(rig):
    rig.init()
    assert "left from another" in rig.refusal("init", "--bootstrap-out", "out", state="new")
    rig.state.manifest.unlink()
    assert "whose keys are not in" in rig.refusal("init", "--bootstrap-out", "again")
    rig.state.sqlite.unlink()
    assert "left from another" in rig.refusal("init", "--bootstrap-out", "again")


def test_a_newer_format_is_refused(rig):
    rig.init()
    rig.state.manifest.write_text('{"version": 2, "new": true}')
    assert "upgrade net-mesh" in rig.refusal("init")


def test_keys_from_a_ceremony(rig):
    made = rig.init()
    _, public = save_keypair(generate_keypair(), str(rig.home / "audit"))
    public.write_bytes(b"\xef\xbb\xbf" + public.read_bytes().replace(b"\n", b" \r\n"))

    def refusal(*flags):
        return rig.refusal("init", *flags, state="new")

    assert "nobody could administer" in refusal(*CEREMONY)
    assert "must stay offline" in refusal(*CEREMONY[:3], "out/root.key")
    assert "not the authority key" in refusal(*CEREMONY[:3], "out/operator.key")
    assert "wrong half" in refusal(*CEREMONY, "--operator", "audit:read:audit.key")
    block = json.loads(rig.state.genesis.read_text())
    rig.cli.write("altered.json", json.dumps(block | {"network_name": "other"}))
    assert "not signed" in refusal("--genesis", "altered.json", *CEREMONY[2:])
    assert "not a genesis block" in refusal("--genesis", "out/mcp.json", *CEREMONY[2:])

    adopted = rig.run("init", *CEREMONY, "--operator", "audit:Read:audit.pub", state="new").json()
    assert adopted["root_public_key"] == made["root_public_key"]
    assert json.loads((rig.home / "new/authority.json").read_text())["operators"] == {
        "audit": {"tier": "read", "public_key": key_files.encode(key_files.read_public(public))}
    }


def test_an_operator_is_added_for_good_and_never_replaced(rig):
    rig.init()
    save_keypair(generate_keypair(), str(rig.home / "audit"))
    rig.init("--operator", "audit:read:audit.pub")
    assert rig.state.read().operators.keys() == {"operator", "audit"}
    assert "another key" in rig.refusal("init", "--operator", "operator:read:audit.pub")


def test_only_a_key_that_a_succession_names_replaces_the_signing_key(rig, monkeypatch):
    monkeypatch.setattr(key_succession, "SUCCESSION_MIN_LEAD", timedelta(minutes=-1))
    new = generate_keypair()
    save_keypair(new, str(rig.home / "next"))
    rotation = ("--authority-key", "next.key", "--key-id", "na-2")
    with disposable_authority(rig.home) as authority:
        assert "cannot start" in rig.run("init", *rotation).err
        now = datetime.now(UTC)
        record = key_succession.KeySuccessionRecord(
            sovereign_id=authority.network,
            key_sequence=2,
            previous_key_id="na-1",
            previous_public_key=authority.public_key,
            new_key_id="na-2",
            new_public_key=new.public_key_b64,
            issued_at=now,
            effective_at=now + timedelta(seconds=1),
            new_valid_to=now + timedelta(days=30),
        )
        record = sign_succession(record, load_private_key(str(rig.out / "root.key")), "root")
        record = sign_succession(record, new.private_key, "na-2")
        authority.post("/admin/na/succession", {"succession": record.to_wire()})
    shutil.copy(rig.state.key, rig.home / "old.key")

    until(lambda: datetime.now(UTC) > record.effective_at)
    rig.run("init", *rotation).json()
    assert key_files.read_private(rig.state.key).seed == bytes(new.private_key)
    assert rig.state.read().key_id == "na-2"
    assert rig.run("init", "--authority-key", "old.key", "--key-id", "na-1").code == 2
    assert key_files.read_private(rig.state.key).seed == bytes(new.private_key)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("init", "--bootstrap-out"),
        ("init --bootstrap-out state/out", "apart"),
        ("init --bootstrap-out .", "apart"),
        ("init --bootstrap-out out --url http://na.example.test", "https://"),
        ("init --bootstrap-out out --url https://na.example.test/path", "--url"),
        ("init --bootstrap-out out --url http://localhost", "--plain-http"),
        ("init --bootstrap-out out --network a/b", "--network"),
        ("init --bootstrap-out out --tls-name a/b", "--tls-name"),
        ("init --bootstrap-out out --operator a:boss:a.pub", "ID:TIER:PATH"),
        ("init --genesis genesis.json", "--authority-key"),
        ("serve --bootstrap-out out --bind 0.0.0.0:0 --plain-http --inspect-target", "loopback"),
        ("serve --bootstrap-out out --behind-proxy 1", "--url"),
        ("serve --bootstrap-out out --tls-cert a.pem", "--tls-key"),
        ("serve --bootstrap-out out --workers 0", "--workers"),
    ],
)
def test_bad_flags_are_named_and_nothing_is_written(rig, line, named):
    assert named in rig.refusal(*line.split())


@pytest.mark.parametrize(
    "url",
    [
        "mysql://u:hunter2@localhost/d",
        "postgresql://u:hunter2%zz@/d",
        "postgresql://u:a@hunter2@/d",
    ],
)
def test_a_bad_database_url_is_refused_without_its_password(rig, url):
    line = rig.refusal("init", "--bootstrap-out", "out", env={"DATABASE_URL": url})
    assert "DATABASE_URL" in line
    assert "hunter2" not in line
