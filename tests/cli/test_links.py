"""Subnets, channels and orgs through links, as an operator and a device type them."""

import json
from dataclasses import replace

import pytest

from netmesh import UsageError
from netmesh.cli.delegations import AuthorityOptions
from netmesh.store.identity_file import IdentityFile
from netmesh.store.root_key_file import ORG_KEY, save_key
from tests.cli.nodes import LOOPBACK, Nodes, refused
from tests.support.cli import Cli

CHANNEL = "fleet.telemetry"
SUBNET = ("--subnet-issuer-grant", "issuer.grant", "--subnet-issuer-key", "iss.toml")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The roots' ids, and an operator that has grants from them and serves the channel."""
    with Nodes(cli := Cli(tmp_path_factory.mktemp("links"))) as nodes:

        def offline(line):
            return cli.run(*line.split()).json()

        root, issuer = (offline(f"subnet keygen --out {n}.toml") for n in ("root", "iss"))
        nodes.authority, nodes.chan = root["entity_id_hex"], cli.identity("chan")["public_key_hex"]
        nodes.org = offline("org keygen --out org.toml")["org_id_hex"]
        offline("org audience-keygen --org-key org.toml --out org.aud")
        offline(
            f"subnet issue-issuer --root-key root.toml --authority {nodes.authority} --scope 3 "
            f"--issuer {issuer['entity_id_hex']} --max-rights attach --out issuer.grant"
        )
        offline(
            f"channel issue-grant --root-identity chan.toml --channel {CHANNEL} "
            f"--out channel.grant --issuer {nodes.json('op', 'enrollment init')['issuer']}"
        )
        path = cli.home / "channel.grant"
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        terms = "--subnet-leaf-ttl", "1h", "--subnet-generation", "3"
        nodes.node = nodes.operator("-vvv", *SUBNET, *terms, "--channel-grant", "channel.grant")
        nodes.json("op", "channel serve", CHANNEL, "--token-root", nodes.chan)
        yield nodes
        assert "netmesh-join_" not in nodes.node.stderr
        assert (cli.home / "org.aud").read_bytes()[-32:].hex() not in nodes.node.stderr


def test_a_device_gains_and_leaves_each_relation(shared):
    enrollment = shared.node.ready["enrollment"]
    assert (enrollment["subnet"]["issuer_scope"], enrollment["channels"][0]["root"]) == (
        "3",
        shared.chan,
    )
    offer = shared.invite("--subnet", "3.7", "--channel", CHANNEL, "--channel-rights", "subscribe")
    assert offer["channel"]["canonical_hash"] == "0x2490216253906426"
    said = shared.cli.run("invite", "inspect", offer["token"]).json()
    assert said["relations"] == ["mesh", "subnet", "channel"]
    assert said["subnet"]["authority"] == shared.authority
    shared.cli.write("token", offer["token"])
    node = shared.up("a", "--join-from", "file:token")
    device, joined = node.ready["entity_id"], node.ready["joined"]
    assert (joined["subnet"]["scope"], joined["channel"]["state"]) == ("3.7", "active")
    assert 3500 < joined["subnet"]["expires_at"] - node.ready["started_at"] < 3700

    link = shared.json("op", "org invite", shared.org)
    refused(shared.run("a", "org join", link["token"]), 8, shared.org)
    refused(shared.run("a", "subnet join --yes", link["token"]), 2, "org join")
    assert shared.json("a", "org join --yes", link["token"])["state"] == "pending_approval"
    approve = "op", "org approve", link["offer_id"], "--subject", device, "--org-key"
    save_key(shared.cli.home / "other.toml", ORG_KEY, IdentityFile.generate())
    refused(shared.run(*approve, "other.toml"), 2, "not the key of the invitation's org")
    assert shared.json(*approve, "org.toml", "--audience", "org.aud")["audience"]
    assert shared.json("a", "org join --yes", link["token"])["audience"] == "org"
    seed = (shared.cli.home / "org.toml").read_text().split('seed_hex = "')[1][:64]
    assert bytes.fromhex(seed) not in (shared.cli.home / "op/ledger/ledger.sqlite3").read_bytes()

    second = shared.json("op", "subnet invite 3.8")["token"]
    switched = shared.json("a", "subnet join --yes --switch", second)
    assert (switched["state"], switched["previous"]) == ("installed", "3.7")
    back = shared.json("a", "subnet activate 3.7")
    assert (back["changed"], back["admitted"], back["previous"]) == (True, True, "3.8")
    assert "node.subnets.2.scope" in shared.run("a", "node status --output table").out
    left = shared.json("a", "subnet leave 3.7")
    assert (left["relation"], left["withdrawal"], left["dropped"]) == ("join", "confirmed", True)
    refused(shared.run("a", "subnet leave 3.9"), 1, "no subnet 3.9")
    assert shared.json("a", "channel leave")["channel"] == CHANNEL
    again = shared.json("op", "channel invite", CHANNEL, "--rights", "publish")["token"]
    assert shared.json("a", "channel join --yes", again)["publish_ready"]
    node.close()
    assert shared.json("a", "channel leave", CHANNEL)["publish_stop"] == "unconfirmed"


def test_a_restart_without_the_flag_keeps_the_demand_for_freshness(nodes):
    first, second = "ab" * 32, "cd" * 32
    flag = "--require-fresh-revocations"
    for flags, expected in (
        ((flag, f"{first.upper()}=7d", flag, f"{second}=1h"), {first: 604800, second: 3600}),
        ((), {first: 604800, second: 3600}),
        ((flag, f"{first}=off"), {second: 3600}),
    ):
        node = nodes.up("plain", *flags)
        assert node.ready["fresh_revocations"] == expected
        policy = json.loads((nodes.cli.home / "plain/authority/policy.json").read_text())
        assert policy["fresh_revocations"] == expected
        node.close()


def test_up_refuses_a_grant_that_is_not_its_own(shared):
    refused(shared.run("refused", "up", *LOOPBACK, *SUBNET), 2, "is for an operator")
    foreign = "--enroll", "--channel-grant", "channel.grant"
    refused(shared.run("refused", "up", *LOOPBACK, *foreign), 2, "but this operator's issuer is")
    assert not (shared.cli.home / "refused" / "ledger").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"subnet_issuer_key": None}, "--subnet-issuer-key"),
        ({"subnet_issuer_key": "root.toml"}, "but the key in root.toml"),
        ({"subnet_issuer_key": "org.toml"}, "org.toml"),
        ({"subnet_issuer_grant": "channel.grant"}, "channel.grant is no"),
        ({"subnet_leaf_ttl": "1s"}, "at least 3s"),
        ({"subnet_generation": "-1"}, "--subnet-generation"),
        ({"channel_grant": ["issuer.grant"]}, "issuer.grant"),
        ({"channel_grant": ["renamed.grant"]}, "its grant is for another"),
        ({"fresh_revocations": ["7d"]}, "ORG_HEX=DURATION"),
        ({"fresh_revocations": ["ab=7d"]}, "64 hex digits"),
        ({"fresh_revocations": [f"{'ab' * 32}=0s"]}, "more than zero"),
        ({"fresh_revocations": [f"{'ab' * 32}={age}" for age in ("1d", "2d")]}, "two durations"),
    ],
)
def test_a_bad_grant_or_flag_is_named(shared, monkeypatch, flags, cause):
    monkeypatch.chdir(home := shared.cli.home)
    shared.cli.write("renamed.grant", (home / "channel.grant").read_text().replace("fleet", "x"))
    sound = AuthorityOptions("issuer.grant", "iss.toml", subnet_generation="3")
    assert sound.delegations(is_operator=True).subnet.generation == 3
    options = replace(sound, **flags)
    with pytest.raises(UsageError, match=cause):
        options.freshness() or options.delegations(is_operator=True)
