"""Removal, membership and topology on real nodes."""

import json

from netmesh_harness import until
from tests.cli.nodes import refused
from tests.support.ceremony import (
    ABOUT,
    AS_ORG,
    AS_ROOT,
    FILES,
    NODE_ID,
    ORG_ID,
    OTHER_ID,
    ROOT_ID,
)
from tests.support.cli import PSK


def verifiers(*names):
    return [word for name in names for word in ("--verifier", name)]


def states(report, key="verifiers"):
    return [row["state"] for row in report[key]]


def table(do, line, *more):
    return [row.split() for row in do.run(line, *more, "--output", "table").out.splitlines()[2:]]


def contact(node):
    return "{entity_id}@{bind}#{public_key}".format(**node.ready)


def test_an_org_member_is_removed_everywhere_and_for_good(do, nodes, issued):
    operator, device = nodes.operator(), nodes.device("a")
    entities = [each.ready["entity_id"] for each in (operator, device)]
    member = entities[1]

    def standing(where="op"):
        rows = do.json(f"org members {ORG_ID} --state-dir {where}")["observed"]["standing"]
        return {row["subject"]: (row["floor"], row["standing"]) for row in rows}.get(member)

    do.json(FILES["cert"].replace(NODE_ID, member), "--out", "a.cert")
    refused(
        do.run("node adopt --cert cert --identity node.toml --state-dir a"), 3, "another identity"
    )
    do.json("node adopt --cert a.cert --state-dir a")
    until(lambda: standing() == (0, "admissible_here"))

    remove = f"org remove {member} {AS_ORG} --state-dir op --minimum-generation"
    assert do.json(remove, 2, *verifiers("self"), "--dry-run")["dry_run"]
    wrong_key = do.run(remove.replace("org.toml", "other.toml"), 1, *verifiers("self"))
    assert "check MEMBER and --org-key" in wrong_key.err
    too_low = do.run(remove, 1, *verifiers("self"))
    assert too_low.json()["verifiers"][0]["still_admitted"]
    assert "still admitted" in too_low.err
    assert "check MEMBER" not in too_low.err
    assert standing() == (1, "admissible_here")

    report = do.json(remove, 2, *verifiers("self", "A", member, contact(device)))
    assert [row["verifier"] for row in report["verifiers"]] == [entities[0], *[member] * 3]
    assert {(row["state"], row["floor"]) for row in report["verifiers"]} == {("applied", 2)}
    assert (report["complete"], report["applied"], report["pending"]) == (True, 4, 0)
    operator.kill()
    device.kill()
    refused(do.run(remove, 3, *verifiers("self")), 6, "no node is running")
    alone = nodes.up("a")
    assert standing("a") == (2, "revoked_here")
    alone.kill()
    nodes.operator()
    assert do.json(remove, 1, *verifiers("self"))["verifiers"][0]["floor"] == 2

    missed = do.run(remove, 3, *verifiers("self", "a"), "--wait", "300ms")
    report = json.loads(missed.out)
    assert (missed.code, report["complete"], states(report)) == (6, False, ["applied", "no_answer"])
    assert "1 of 2 verifiers" in missed.err
    nodes.up("a")
    until(lambda: standing("a") == (3, "revoked_here"))

    everyone = (*verifiers("self", "operator"), "--state-dir", "a")
    report = do.json(FILES["revoked"], *everyone)
    assert [len(row["grants"]) for row in report["verifiers"]] == [2, 2]
    assert states(do.json(FILES["heartbeat"], *everyone)) == ["applied"] * 2
    refused(do.run(f"org members {ORG_ID}", *everyone), 2, "needs --org-key")
    refused(do.run(f"org members {ORG_ID} --org-key other.toml", *everyone), 2, "does not match")
    [_, there] = do.json(f"org members {ORG_ID} {AS_ORG}", *everyone)["remote"]
    assert there["verifier"] == entities[0]
    assert [(row["subject"], row["standing"]) for row in there["standing"]] == [
        (member, "revoked_there")
    ]
    assert [
        row[:3] + row[-1:] for row in table(do, f"org members {ORG_ID} {AS_ORG}", *everyone)
    ] == [
        [member, "3", f"revoked_{where}", who]
        for where, who in [("here", "self"), ("there", member[:16]), ("there", entities[0][:16])]
    ]


def test_a_subnet_is_loaded_seen_and_left_by_removal(do, nodes):
    nodes.operator()
    device = nodes.device("a").ready
    subject = device["entity_id"]

    def admitted(scope="3"):
        rows = do.json(f"subnet members {scope} --state-dir op")["observed"]["admitted_here"]
        return [(row["subject"], row["attachment"], row["rights"]) for row in rows]

    do.json(FILES["direct"].replace(NODE_ID, subject), "--out", "direct")
    do.json(FILES["descriptor"].replace("3.7", "4"), "--out", "four")
    assert do.json("subnet load direct four --state-dir a")["node"] == "running"
    until(lambda: admitted() == [(subject, "3.7", "attach,route")])
    assert admitted("3.8") == admitted(f"3 --authority {OTHER_ID}") == []
    shown = do.json("subnet show --state-dir a")
    assert (shown["local_subnet"], shown["depth"]) == ("3.7", 2)
    assert do.json("subnet show --state-dir op")["known_peer_count"] == 1
    until(lambda: len(do.json("subnet ls --state-dir op")) == 2)
    listed = [(row["subnet"], row["members"]) for row in do.json("subnet ls --state-dir op")]
    assert listed == [("3.7", [device["node_id"]]), ("4", [])]
    tree = [(e["subnet"], e["parent"], e["is_local"]) for e in do.json("subnet tree --state-dir a")]
    assert tree == [
        ("global", None, False),
        ("3", "global", False),
        ("3.7", "3", True),
        ("4", "global", False),
    ]
    [remote] = do.json(f"subnet members 3 {AS_ROOT} --state-dir a --verifier operator")["remote"]
    assert [(row["subject"], row["authority"]) for row in remote["admitted"]] == [
        (subject, ROOT_ID)
    ]

    remove = f"subnet remove {ABOUT} --subject {subject} --minimum-generation 2 --state-dir op"
    [row] = do.json(remove, *verifiers("a"), "--dry-run")["verifiers"]
    assert (row["state"], row["apply"], row["attested"]) == ("not_applied", "not_requested", True)
    assert table(do, "subnet members 3 --state-dir op") == [
        [subject, "3.7", "attach,route", "admitted", ROOT_ID[:16], "self"]
    ]
    for right, slip, is_doubted in [
        (subject, NODE_ID, True),
        ("--scope 3.7", "--scope 3.8", True),
        ("--scope 3.7", "--scope 3", False),
        ("--scope 3.7", "--scope 3.7.1", False),
    ]:
        tried = do.run(remove.replace(right, slip), *verifiers("self"), "--dry-run")
        assert (tried.code, "check --subject" in tried.err) == (0, is_doubted)
    for row in do.json(remove, *verifiers("self", "a"))["verifiers"]:
        assert (row["apply"], row["persisted"], row["revision"]) == ("applied", True, 1)
        assert row["generations"] == {"attach": 2, "route": 0, "export": 0}
    assert admitted() == [(subject, "3.7", "route")]
    assert do.json("subnet show --state-dir a")["local_subnet"] is None
    [row] = do.json(remove.replace("revision 1", "revision 2"), *verifiers("a"))["verifiers"]
    assert (row["apply"], row["revision"]) == ("unchanged", 2)

    do.json(FILES["direct"].replace(NODE_ID, subject), "--generation", 2, "--out", "back")
    do.json("subnet load back --state-dir a")
    until(lambda: admitted() == [(subject, "3.7", "attach,route")])
    do.json(FILES["descriptor"].replace("epoch 0", "epoch 1"), "--out", "next")
    do.json("subnet load next --state-dir op")
    outdated = do.run(remove, *verifiers("self"))
    assert (outdated.code, states(json.loads(outdated.out))) == (3, ["not_applied"])
    assert "epoch 1 is in force" in outdated.err


def test_a_holder_of_the_psk_needs_no_node_of_its_own(do, nodes):
    source = f"file:{do.cli.write('psk', PSK)}"
    node = nodes.up("plain", "--psk-from", source)
    remove = f"subnet remove {ABOUT} --subject {NODE_ID} --minimum-generation 2 --psk-from {source}"
    assert do.cli.json(*remove.split(), *verifiers(contact(node)))["complete"]
    refused(do.run(remove, *verifiers("self")), 2, "ENTITY@HOST:PORT#KEY")
    [row] = do.json(remove, "--dry-run", "--state-dir", "plain", *verifiers("self"))["verifiers"]
    assert (row["state"], row["persisted"]) == ("applied", True)


def test_topology_reads_follow_the_rule_of_reads(do):
    for verb, empty in [("ls", []), ("tree", [])]:
        refused(do.run(f"subnet {verb}"), 2, "--local")
        assert do.json(f"subnet {verb} --local") == empty
    assert do.json("subnet show --local")["local_subnet"] is None


def test_members_lists_what_links_issued_while_the_device_is_away(do, nodes, issued):
    nodes.operator("--subnet-issuer-grant", "issuer", "--subnet-issuer-key", "issuer.toml")
    offer = do.json(f"invite create --subnet 3.7 --org {ORG_ID} --state-dir op")
    subject = nodes.join("a", offer["token"]).json()["device"]
    do.json(f"org approve {offer['offer_id']} --subject {subject} {AS_ORG} --state-dir op")
    nodes.join("a", offer["token"]).json()

    def members(line):
        return do.json(line, "--state-dir", "op")

    assert [row["subject"] for row in members("subnet members 3")["issued"]] == [subject]
    assert members(f"subnet members 3 --authority {OTHER_ID}")["issued"] == []
    assert table(do, "subnet members 3 --state-dir op") == [
        [subject, "3.7", "attach", "issued", ROOT_ID[:16], "self"]
    ]
    for standing in ("admissible_here", "revoked_here"):
        [row] = members(f"org members {ORG_ID}")["observed"]["standing"]
        assert (row["subject"], row["standing"]) == (subject, standing)
        remove = f"org remove {subject} {AS_ORG} --minimum-generation 1 --verifier self"
        removed = do.run(remove, "--state-dir", "op")
        assert (removed.code, removed.err) == (0, "")


def test_serving_under_another_root_than_the_grants_is_warned_of(do, nodes):
    issuer = do.json("enrollment init --state-dir op")["issuer"]
    do.json(f"channel issue-grant --root-identity node.toml --issuer {issuer} --channel c --out g")
    nodes.operator("--channel-grant", "g")
    serve = "channel serve c --state-dir op --token-root"
    assert f"its grant is from the root {NODE_ID}" in do.run(serve, issuer).err
    assert do.run(serve, issuer, "--token-root", NODE_ID).err == ""
    shown = do.run("channel status --state-dir op --output text").out.splitlines()
    assert "served.1.subscribers: 0" in shown
