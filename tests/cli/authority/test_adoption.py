"""`node adopt`, `org load` and `subnet load` on a node that is not running."""

import time

from netmesh.authority.org import OrgCertificate
from netmesh.store.adoption import stored_facts
from netmesh.store.authority_dir import AuthorityDir
from netmesh.store.org_files import org_file, read_audience
from tests.cli.nodes import refused
from tests.support.ceremony import AS_ORG, FILES, KEYS, NODE, NODE_ID, ORG, OTHER, OTHER_ID

ADOPT = "node adopt --state-dir n --cert"


def node(do):
    do.cli.write("n/node/identity.toml", KEYS["node.toml"])
    return AuthorityDir(do.home / "n" / "authority")


def test_adoption_goes_where_up_reads_and_renewal_keeps_the_rest(do, issued):
    first = do.run(
        "node adopt --cert cert --identity node.toml --audience audience --floors floors"
    )
    directory = AuthorityDir(do.cli.data_dir / "nodes" / "default" / "authority")
    assert (first.json()["authority_dir"], first.json()["floors_applied"]) == (
        str(directory.path),
        2,
    )
    assert "--identity" in first.err
    do.json(FILES["cert"][:-1] + "5", "--out", "renewed")
    do.json(f"node adopt --cert renewed --entity {NODE_ID} --skew-secs 30")
    owner = directory.owner()
    assert (owner.certificate.generation, owner.skew) == (5, 30)
    assert owner.audience == read_audience("audience")
    assert stored_facts(directory).org_floors[ORG.entity_id, OTHER.entity_id] == 4


def test_a_refused_adoption_changes_nothing(do, issued):
    node(do)
    assert do.json(ADOPT, "cert")["member_hex"] == NODE_ID
    do.json(FILES["cert"].replace("org.toml", "other.toml"), "--out", "second")
    do.json(FILES["cert"].replace(NODE_ID, OTHER_ID), "--out", "strangers")
    do.json(f"org issue-floors {AS_ORG} --floor {NODE_ID}=2 --out above")
    do.json(FILES["floors"].replace("org.toml", "other.toml"), "--out", "foreign")
    for name, start in [("expired", 1000), ("early", int(time.time()) + 86_400)]:
        terms = {"not_before": start, "not_after": start + 60, "generation": 1, "nonce": 1}
        held = OrgCertificate(org=ORG.entity_id, member=NODE.entity_id, **terms)
        do.cli.write(name, org_file(held.signed_by(ORG)))
    before = do.files()
    for line, code, cause in [
        ("second", 3, "belongs to the org"),
        ("strangers", 3, "another entity"),
        ("expired", 3, "expired"),
        ("early", 3, "clock"),
        ("cert --floors above", 3, "revoked"),
        ("cert --floors foreign", 3, "another org"),
        ("cert --audience grant.aud", 2, "not the owner audience"),
        ("cert --skew-secs 301", 2, "at most 300"),
        ("cert --identity org.toml", 2, "holds an org key"),
        ("any", 2, "wrong kind"),
        ("grant.aud", 2, "is binary, not text"),
    ]:
        refused(do.run(f"{ADOPT} {line}"), code, cause)
    refused(do.run("node adopt --cert cert --state-dir empty"), 2, f"none has on {do.home}/empty")
    assert do.files() == before
    do.json("org load above --state-dir n")
    refused(do.run(ADOPT, "cert"), 3, "floor is 2")


def test_loading_is_repeatable_and_never_goes_backwards(do, issued):
    directory = node(do)

    def states(line):
        report = do.json(line, "--state-dir", "n")
        assert report["node"] == "stopped"
        return [row["state"] for row in report["loaded"]]

    do.json(f"org issue-floors {AS_ORG} --floor {OTHER_ID}=1 --out lower")
    do.json(FILES["descriptor"][:-1] + "0", "--out", "older")
    assert states("org load floors revoked heartbeat") == ["stored"] * 3
    assert states("org load floors lower") == ["unchanged", "stored"]
    assert states("subnet load descriptor older gateway") == ["stored", "superseded", "stored"]
    assert states("subnet load direct delegated") == states("subnet load direct direct")
    facts = stored_facts(directory)
    assert facts.org_floors[ORG.entity_id, OTHER.entity_id] == 4
    assert len(facts.revoked_grants) == 2
    assert sorted(each.name for each in directory.wallet.read().held) == ["3.7", "3.9"]


def test_one_bad_file_stops_the_whole_load(do, issued):
    node(do)
    do.json(FILES["direct"].replace(NODE_ID, OTHER_ID), "--out", "strangers")
    do.json(FILES["direct"], "--out", "old", "--not-before", 1000)
    before = do.files()
    for line, code, cause in [
        ("subnet load descriptor strangers", 3, "this node is not"),
        ("subnet load descriptor old", 3, "expired"),
        ("subnet load direct floor", 3, "revoked"),
        ("subnet load descriptor issuer", 2, "--subnet-issuer-grant"),
        ("subnet load descriptor cert", 2, "no subnet credential"),
        ("org load floors cert", 2, "wrong kind"),
    ]:
        refused(do.run(line, "--state-dir", "n"), code, cause)
    refused(do.run("subnet load direct --state-dir empty"), 2, "no identity")
    assert do.files() == before
