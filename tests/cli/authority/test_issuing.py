"""The offline verbs: what they write, and what they refuse."""

import stat

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netmesh import OrgCredentials
from netmesh.authority.org import capability_id
from netmesh.base.errors import UsageError
from netmesh.store.subnet_files import read_subnet_file
from tests.cli.nodes import refused
from tests.support.ceremony import (
    AS_ORG,
    FILES,
    GRANT,
    KEYS,
    NODE,
    NODE_ID,
    ORG,
    ORG_FILES,
    ORG_ID,
    OTHER_ID,
    ROOT_ID,
    SUBNET_FILES,
)


def key_of(line):
    return next(word for word in line.split() if word in KEYS)


def test_inspection_verifies_each_file_and_repeats_what_was_issued(do, issued):
    for name in [*ORG_FILES, *SUBNET_FILES]:
        seen = do.json("org inspect" if name in ORG_FILES else "subnet inspect", name)
        shared = (seen.keys() & issued[name].keys()) - {"capability"}
        assert seen["signature"] == "verified"
        assert shared
        assert {key: seen[key] for key in shared} == {key: issued[name][key] for key in shared}
    assert do.json("org inspect grant")["capability"] == f"id:{capability_id('nrpc:sum').hex()}"
    assert do.json("subnet inspect exports")["channel_hashes"][0] == "0x2490216253906426"
    assert issued["delegated"]["not_after"] == issued["issuer"]["not_after"]
    do.json(FILES["direct"], "--out", "old", "--not-before", 1000)
    assert do.json("subnet inspect old")["validity"] == "expired"


@pytest.mark.parametrize(
    ("name", "right", "slip", "warning"),
    [
        ("cert", NODE_ID, ORG_ID, "the org's own id"),
        ("dispatcher", "nrpc:sum", "sum", "nrpc:SERVICE"),
        ("grant", "nrpc:sum", "sum", "nrpc:SERVICE"),
        ("grant", OTHER_ID, ORG_ID, "is the issuing org"),
    ],
    ids=["member", "dispatcher tag", "grant tag", "grantee"],
)
def test_a_credential_that_opens_nothing_is_warned_of(do, name, right, slip, warning):
    slipped = do.run(FILES[name].replace(right, slip).replace("grant.aud", "a"), "--out", "odd")
    assert (slipped.code, warning in slipped.err) == (0, True)
    assert do.run(FILES[name], "--out", "sound").err == ""


def test_the_sdk_takes_what_was_issued(do, issued):
    do.json(f"org issue-cert --org-key other.toml --member {NODE_ID} --out theirs")
    do.json(FILES["any"].replace("org.toml", "other.toml"), "--out", "acting")
    held = OrgCredentials.load(
        "acting", certificate="theirs", grants=["grant", "invoke"], audiences=["grant.aud"]
    )
    held.check(NODE.entity_id, held.certificate)


def test_secrets_are_private_and_never_printed(do, issued):
    keys = [do.json(f"{group} keygen --note", 'a "b"\nc')["path"] for group in ("org", "subnet")]
    for name in (*keys, "audience", "grant.aud"):
        assert stat.S_IMODE((do.home / name).stat().st_mode) == 0o600
    assert do.json("org heartbeat --out new --org-key", keys[0])["org"][:16] in keys[0]
    seen = do.run("org inspect audience")
    assert seen.json()["org_id_hex"] == ORG_ID
    assert (do.home / "audience").read_bytes()[-32:].hex() not in seen.out


def test_every_verb_guards_its_key_and_its_output(do, issued):
    do.cli.write("loose.toml", "", 0o644)
    do.cli.write("damaged.toml", "")
    for name, line in FILES.items():
        key, line = key_of(line), line.replace("grant.aud", "new.aud")
        do.cli.write("loose.toml", KEYS[key], 0o644)
        do.cli.write("damaged.toml", KEYS[key].replace('seed_hex = "0', 'seed_hex = "f'))
        (do.home / f"{name}.link").symlink_to(key)
        before = do.files()
        for wrong in ("org.toml", "root.toml", "node.toml"):
            if KEYS[wrong][:4] != KEYS[key][:4]:
                refused(do.run(line.replace(key, wrong), "--out", "new"), 2, f"{wrong} holds a")
        for path, code, cause in [
            ("loose.toml", 2, "chmod 600"),
            ("damaged.toml", 2, "does not match seed_hex"),
            ("audience", 2, "has no seed_hex"),
            ("absent", 1, "No such file"),
        ]:
            refused(do.run(line.replace(key, path), "--out", "new"), code, cause)
        refused(do.run(line, "--out", name), 2, "already exists")
        refused(do.run(line, "--out", f"{name}.link"), 2, "would overwrite")
        for victim in (key, "other.toml", "audience"):
            assert do.run(line, "--out", victim, "--force").code == 2
        assert do.files() == before


def test_force_replaces_only_what_is_safe_to_lose(do, issued):
    before = do.files()
    for line, out, cause in [
        (FILES["delegated"], "issuer", "would overwrite"),
        (FILES["any"], "any", "never replaces a grant"),
        ("org keygen", "root.toml", "key material"),
        ("subnet keygen", "node.toml", "key material"),
        ("subnet keygen", "audience", "key material"),
    ]:
        refused(do.run(line, "--force", "--out", out), 2, cause)
    refused(do.run("org keygen --out org.toml"), 2, "already exists")
    assert do.files() == before
    assert do.json(FILES["cert"], "--out", "floors", "--force")["generation"] == 1
    assert do.json("org inspect floors")["artifact"] == "certificate"
    assert do.json("org keygen --out org.toml --force")["org_id_hex"] != ORG_ID


def test_bad_terms_are_refused_and_nothing_is_written(do, issued):
    do.json(FILES["issuer"], "--out", "old", "--not-before", 1000)
    before, target = do.files(), f"{GRANT} --target-node {NODE_ID}"
    for line, cause in [
        (FILES["direct"].replace(ROOT_ID, OTHER_ID), "--authority does not match"),
        (FILES["floor"].replace(ROOT_ID, OTHER_ID), "--authority does not match"),
        (FILES["direct"] + " --ttl-secs 2592001", "longer than 30 days"),
        (FILES["direct"] + " --ttl-secs 30", "expired already"),
        (FILES["direct"].replace("3.7", "3.256"), "a scope is"),
        (FILES["direct"].replace("route", "rule"), "--rights must be"),
        (FILES["delegated"].replace("3.9", "4"), "outside 3"),
        (FILES["delegated"] + ",export", "rights that the issuer's grant lacks"),
        (FILES["delegated"].replace("issuer.toml", "root.toml"), "another key"),
        (FILES["delegated"].replace("grant issuer", "grant direct"), "no issuer grant"),
        (FILES["delegated"].replace("grant issuer", "grant old"), "has expired"),
        (FILES["exports"] + " --channel 0x12", "16 hex digits"),
        (FILES["subject"][:-1] + "0", "revokes nothing"),
        (FILES["cert"] + " --ttl-secs 0", "at least 1"),
        (FILES["cert"] + " --ttl-secs 63072001", "longer than 730 days"),
        (FILES["cert"].replace(NODE_ID, NODE_ID[1:]), "64 hex digits"),
        (FILES["floors"] + f" --floor {OTHER_ID}=5", "more than once"),
        (FILES["any"] + " --capability x", "one of"),
        (GRANT, "one of --target-node"),
        (f"{GRANT} --target-any-owned-by {OTHER_ID}", "issuing org"),
        (f"{target} --discover", "go together"),
        (f"{target} --discover --audience-out new", "would overwrite"),
        (f"{target} --discover --audience-out audience", "already exists"),
        (FILES["revoked"].replace("org.toml", "other.toml"), "another org"),
        (f"org revoke-grant {AS_ORG} --grant any", "wrong kind"),
        (FILES["channel"].replace("a.b", "A.b"), "lower-case"),
        (FILES["channel"] + " --rights delegate", "--rights must be"),
    ]:
        refused(do.run(line, "--out", "new"), 2, cause)
    refused(do.run(f"{target} --discover --audience-out new --out cert/x"), 1, "directory")
    refused(do.run(FILES["heartbeat"]), 2, "go nowhere")
    assert do.files() == before


def test_inspect_refuses_a_file_with_a_changed_signature_or_of_the_other_family(do, issued):
    for name in [*ORG_FILES, *SUBNET_FILES]:
        data, is_orgs = bytearray((do.home / name).read_bytes()), name in ORG_FILES
        data[-9] = ord("1" if data[-9] == ord("0") else "0")
        do.cli.write("changed", bytes(data))
        own, foreign = ("org", "subnet") if is_orgs else ("subnet", "org")
        refused(do.run(f"{own} inspect changed"), 2, "damaged")
        refused(do.run(f"{foreign} inspect {name}"), 2, name)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.sampled_from(list(SUBNET_FILES)), st.integers(0, 150), st.binary(max_size=3), st.booleans()
)
def test_no_edit_of_a_subnet_file_is_accepted(do, issued, name, at, patch, cut):
    sound = (do.home / name).read_bytes()
    edited = sound[:at] + patch + (b"" if cut else sound[at + len(patch) :])
    if edited != sound:
        with pytest.raises(UsageError, match="edited"):
            read_subnet_file(do.cli.write("edited", edited))


def test_files_as_people_save_them_give_the_same_result(do, issued):
    def resaved(text):
        return "\ufeff" + text.replace("\n", "  \r\n") + "\r\n"

    seed = ORG.seed.hex()
    do.cli.write("org.toml", resaved(KEYS["org.toml"].replace(ORG_ID, ORG_ID.upper())))
    do.cli.write("again", resaved((do.home / "cert").read_text()))
    assert do.json("org inspect again") == do.json("org inspect cert")
    result = do.run(f"org issue-cert {AS_ORG} --out new --member", f" 0x{NODE_ID.upper()}\n")
    assert (result.json()["org_id_hex"], result.json()["member_hex"]) == (ORG_ID, NODE_ID)
    assert seed not in result.out + result.err
