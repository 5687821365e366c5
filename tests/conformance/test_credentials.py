"""Each side reads and uses the keys, credentials and authority directories of the other."""

import json

import pytest

from netmesh.authority.channel import ChannelToken
from netmesh.store.adoption import stored_facts
from netmesh.store.authority_dir import AuthorityDir
from tests.cli.nodes import Nodes
from tests.support.ceremony import (
    ABOUT,
    AS_ORG,
    FILES,
    ISSUER_ID,
    NODE_ID,
    ORG,
    ORG_FILES,
    ORG_ID,
    OTHER,
    OTHER_ID,
    ROOT_ID,
    SUBNET_FILES,
    write_keys,
)
from tests.support.in_process import Commands

pytestmark = pytest.mark.conformance

VARYING = {"not_before", "not_after", "issued_at", "grant_id_hex", "audience_handle", "grants"}
PROSE = {"enforcement", "reason", "coverage", "effect"}


class Original:
    """The interface of `Commands`."""

    def __init__(self, cli):
        self.cli, self.home = cli, cli.home

    def run(self, line, *more):
        return self.cli.run(*line.split(), *more)

    def json(self, line, *more):
        return self.run(line, *more).json()


@pytest.fixture
def both(sides, monkeypatch, capsys):
    """The original and ours, in one home directory."""
    home = sides.original
    write_keys(home)
    return Original(home), Commands(type(home)(home.home), monkeypatch, capsys)


@pytest.fixture(params=["ours to the original", "the original to ours"])
def pair(request, both):
    """The side that has issued a file of each kind, and the other."""
    maker, user = both[::-1] if request.param.startswith("ours") else both
    for name, line in FILES.items():
        maker.json(line, "--out", name)
    return maker, user


def assert_covers(theirs, ours, but=()):
    """Ours may have more keys."""
    for key, value in theirs.items():
        if isinstance(value, dict):
            assert_covers(value, ours[key], but)
        elif key in PROSE or key in but:
            assert key in ours
        else:
            assert (key, ours[key]) == (key, value)


def test_each_verb_prints_and_plans_the_same(both):
    original, ours = both
    for name, line in FILES.items():
        if name not in ("revoked", "heartbeat", "audience", "channel"):
            assert_covers(*(side.json(line, "--out", name, "--inspect-target") for side in both))
        theirs, size = original.json(line, "--out", name), (ours.home / name).stat().st_size
        for path in [ours.home / name, *[ours.home / "grant.aud"] * (name == "grant")]:
            path.unlink()
        mine = ours.json(line, "--out", name)
        assert_covers(theirs, mine, VARYING | {"scope"} if name == "revoked" else VARYING)
        assert (ours.home / name).stat().st_size == size
        if "not_before" in theirs and name != "delegated":
            assert len({e["not_after"] - e["not_before"] for e in (theirs, mine)}) == 1
    for line in [
        "org keygen --inspect-target",
        "subnet keygen --out x --inspect-target",
        "subnet inspect direct --inspect-target",
        "node adopt --cert cert --identity node.toml --authority-dir d --floors f --inspect-target",
        "node adopt --cert cert --identity node.toml --authority-dir d --floors floors",
        f"org remove {NODE_ID} {AS_ORG} --minimum-generation 1 --verifier self --dry-run",
        FILES["revoked"] + " --verifier self --dry-run",
        "subnet show --local",
    ]:
        assert_covers(*(side.json(line) for side in both))


def test_keys_and_files_cross(both, pair):
    (maker, user), ours = pair, both[1]
    for name in SUBNET_FILES:
        assert_covers(*(side.json("subnet inspect", name) for side in both))
    for name in ORG_FILES:
        assert ours.json("org inspect", name)["signature"] == "verified"
    user.json(FILES["delegated"], "--out", "leaf")
    assert ours.json("subnet inspect leaf")["issuer_hex"] == ISSUER_ID
    revoke = f"org revoke-grant {AS_ORG} --grant invoke --dispatcher-grant any --verifier self"
    assert_covers(*(side.json(revoke, "--dry-run") for side in both))
    for held in (ours.json("org inspect revoked"), user.json(FILES["revoked"], "--out", "again")):
        assert [each["grant_id"] for each in held["grants"]] == [
            ours.json("org inspect", name)["grant_id_hex"] for name in ("grant", "dispatcher")
        ]
    token = ChannelToken.decode(
        bytes.fromhex(json.loads((ours.home / "channel").read_text())["grant_hex"])
    )
    assert (token.rights, token.depth, token.generation) == (11, 1, 0)
    org = maker.json("org keygen --out new-org.toml")["org_id_hex"]
    assert user.json("org heartbeat --org-key new-org.toml --out beat")["org"] == org
    root = maker.json("subnet keygen --out new-root.toml")["entity_id_hex"]
    line = FILES["direct"].replace("root.toml", "new-root.toml").replace(ROOT_ID, root)
    user.json(line, "--out", "new-direct")
    assert ours.json("subnet inspect new-direct")["authority_hex"] == root


def test_a_node_runs_on_the_others_directory_and_grants(both, pair):
    (maker, user), ours = pair, both[1]
    adopt = "node adopt --identity node.toml --cert cert --authority-dir"
    user.json(adopt, "own", "--floors", "floors", "--audience", "audience")
    user.json(adopt, "own", "--floors", "heartbeat")
    (user.home / "n").mkdir(0o700)
    maker.json(adopt, "n/authority", "--floors", "floors", "--audience", "audience")
    for name in ("own", "n/authority"):
        facts = stored_facts(AuthorityDir(user.home / name))
        assert facts.org_floors[ORG.entity_id, OTHER.entity_id] == 4
    user.json(FILES["cert"].replace(NODE_ID, OTHER_ID), "--out", "floored")
    assert (
        user.run(f"node adopt --entity {OTHER_ID} --cert floored --authority-dir n/authority").code
        == 3
    )
    ours.json("org load revoked --state-dir n")

    user.json("identity generate --out signer.toml")
    issuer = user.json("enrollment init --state-dir n --issuer-identity signer.toml")["issuer"]
    maker.json(FILES["channel"].replace(ISSUER_ID, issuer), "--out", "channel", "--force")
    with Nodes(user.cli) as nodes:
        flags = "--enroll --no-port-mapping --identity node.toml --issuer-identity signer.toml"
        flags += " --subnet-issuer-grant issuer --subnet-issuer-key issuer.toml"
        ready = nodes.up("n", *flags.split(), "--channel-grant", "channel").ready
        assert ready["org"] == ORG_ID
        assert ready["enrollment"]["subnet"]["authority"] == ROOT_ID
        assert ready["enrollment"]["channels"][0]["root"] == NODE_ID
        assert user.json(f"org members {ORG_ID} --state-dir n")["observed"]["enforces_this_org"]


def test_live_verbs_print_the_same(both):
    reports = []
    for name, line in FILES.items():
        both[0].json(line, "--out", name)
    for at, side in enumerate(both):
        (side.home / f"n{at}").mkdir(0o700)
        side.json(f"node adopt --identity node.toml --cert cert --authority-dir n{at}/authority")
        flags = "--enroll --no-port-mapping --identity node.toml"
        flags += " --subnet-issuer-grant issuer --subnet-issuer-key issuer.toml"
        with Nodes(side.cli) as nodes:
            nodes.up(f"n{at}", *flags.split())
            lines = [
                f"org remove {OTHER_ID} {AS_ORG} --minimum-generation 2",
                FILES["revoked"],
                FILES["heartbeat"],
                f"subnet remove {ABOUT} --subject {OTHER_ID} --minimum-generation 2",
                f"org members {ORG_ID} {AS_ORG}",
                f"subnet members 3 --root-key root.toml --authority {ROOT_ID}",
            ]
            reports.append([side.json(f"{e} --verifier self --state-dir n{at}") for e in lines])
    lists = {"verifiers", "remote"}
    for theirs, mine in zip(*reports, strict=True):
        loose = {"scope", "issued_at", "observed_at", "standing", *lists}
        assert_covers(theirs, mine, loose | {*theirs.get("completeness", ())})
        for key in lists & theirs.keys():
            assert_covers(theirs[key][0], mine[key][0], loose)
    kept = [AuthorityDir(both[0].home / f"n{at}/authority").unsigned_revocations() for at in (0, 1)]
    assert kept[0] == kept[1]


def test_ours_refuses_what_the_original_lets_pass(both):
    original, ours = both
    original.json(FILES["issuer"], "--out", "issuer")
    forged = bytearray((ours.home / "issuer").read_bytes())
    forged[-40] ^= 1
    ours.cli.write("issuer", bytes(forged))
    for line in [
        "subnet inspect issuer",
        FILES["delegated"] + " --out a",
        FILES["direct"].replace(ROOT_ID, OTHER_ID) + " --out b",
        FILES["direct"] + " --ttl-secs 30 --out c",
        FILES["channel"] + " --out node.toml --force",
    ]:
        assert (ours.run(line).code, original.run(line).code) == (2, 0)
