"""Inviting, joining, leaving and evicting, as an operator and its devices type them."""

import os
import pty
import stat
import textwrap

import pytest

from netmesh_harness import until
from tests.cli.nodes import LOOPBACK, Nodes, refused
from tests.support.cli import PSK, Cli


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One operator, for the tests that leave it as they found it."""
    with Nodes(Cli(tmp_path_factory.mktemp("mesh"))) as nodes:
        nodes.node = nodes.operator("-vvv")
        yield nodes
        assert "netmesh-join_" not in nodes.node.stderr


def test_init_chooses_what_up_later_finds(nodes):
    issuer = nodes.cli.identity("issuer")["public_key_hex"]
    flags = "--issuer-identity", "issuer.toml", "--ledger", "books", "--out", "issuers"
    first = nodes.json("op", "enrollment init", *flags)
    assert (first["issuer"], first["ledger"]) == (issuer, str(nodes.cli.home / "books"))
    refused(nodes.run("op", "enrollment init"), 2, "a ledger already")
    assert nodes.json("op", "enrollment init --if-missing --out issuers") == first
    other = "--issuer-identity", nodes.cli.identity("other")["path"]
    refused(nodes.run("op", "enrollment init --if-missing", *other), 2, "another issuer")
    relay = nodes.start("relay", "serve", *LOOPBACK, "--allow-issuer", "file:issuers").next()
    ready = nodes.operator("--relay", relay["relay"]).ready["enrollment"]
    assert (ready["issuer"], ready["relay"], ready["created"]) == (issuer, relay["relay"], ["port"])
    nodes.until("op", lambda status: status["node"]["enrollment"]["relay_state"] == "registered")
    assert not (nodes.cli.home / "op" / "ledger").exists()


def test_a_token_is_used_once_and_a_join_can_be_repeated(shared):
    offer = shared.invite()
    token = offer["token"]
    refused(shared.run("a", "join", token), 8, "--yes")
    assert not (shared.cli.home / "a").exists()
    first = shared.join("a", token, "--name", "Ann")
    assert offer["issuer_fingerprint"] in first.err
    assert (first.json()["name"], first.json()["enroll_path"]) == ("ann", "direct")
    assert shared.join("a", "-", stdin=token).json() == first.json() | {"enroll_path": None}
    refused(shared.join("b", token), 1, "claimed by another device")
    fresh = shared.invite()["token"]
    refused(shared.join("a", fresh), 2, "joined a mesh already")
    refused(shared.join("b", fresh, "--name", "ann"), 1, "is taken")
    refused(shared.run("a", "up --enroll", *LOOPBACK), 2, "a device's")
    refused(shared.run("op", "invite revoke", offer["offer_id"]), 1, "member remove")
    (row,) = shared.json("op", "invite status", offer["offer_id"])["offers"]
    assert (row["state"], row["subject"]) == ("issued", first.json()["device"])


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 8)])
def test_a_person_is_asked(shared, answer, code):
    keyboard, terminal = pty.openpty()
    line = "join", shared.invite()["token"], *LOOPBACK, "--state-dir", f"asked-{code}"
    with shared.cli.start(*line, stdin=terminal) as process:
        os.write(keyboard, f"{answer}\n".encode())
        _, err = process.communicate(timeout=30)
    os.close(keyboard)
    os.close(terminal)
    assert (process.returncode, "[y/N]" in err) == (code, True)


def test_for_admits_one_key(shared):
    key = shared.cli.identity("chosen")
    token = shared.invite("--for", key["public_key_hex"])["token"]
    assert shared.cli.json("invite", "inspect", token)["intended_subject"] == key["public_key_hex"]
    refused(shared.join("c", token), 1, "for another device")
    shared.join("c", token, "--identity", "chosen.toml").json()
    assert shared.up("c").ready["entity_id"] == key["public_key_hex"]
    refused(shared.join("c", token), 1, "already running")


def test_approval_denial_and_revocation(shared):
    offer = shared.invite("--require-approval", "--uses", "3")
    token, name = offer["token"], offer["offer_id"]
    good, bad = (shared.join(each, token).json() for each in ("good", "bad"))
    assert good["state"] == bad["state"] == "pending_approval"
    table = shared.run("op", "invite status", name, "--output", "table").out
    assert good["device"] in table
    assert bad["device"] in table
    refused(shared.run("good", "up", *LOOPBACK), 2, "waiting for approval")
    refused(shared.run("op", "invite approve", name, "--subject", "ab" * 32), 1, "not the device")
    approved = shared.json("op", "invite approve", name, "--subject", good["device"])
    assert approved == {"offer_id": name, "state": "approved"}
    assert shared.json("op", "invite deny", name, "--subject", bad["device"])["state"] == "denied"
    assert shared.join("good", token).json()["state"] == "joined"
    refused(shared.join("bad", token), 1, "denied")
    assert shared.json("op", "invite revoke", name)["state"] == "revoked"
    refused(shared.join("late", token), 1, "revoked")
    refused(shared.run("op", "invite revoke", "00" * 16), 1, "no invitation")
    refused(shared.run("op", "invite revoke", "x"), 1, "OFFER_ID")


def test_out_is_private_and_replaces_only_a_token(shared):
    for _ in range(2):
        assert shared.invite("--out", "token")["token"] is None
    assert stat.S_IMODE((shared.cli.home / "token").stat().st_mode) == 0o600
    before = shared.json("op", "invite status")
    for name in ("op/node/psk", "op/node/issuer.toml", "op/join/membership.json"):
        content = (shared.cli.home / name).read_bytes()
        refused(shared.run("op", "invite create --out", name), 2, "refusing to overwrite")
        assert (shared.cli.home / name).read_bytes() == content
    refused(shared.run("op", "invite create --ttl 0"), 1, "--ttl")
    refused(shared.run("op", "invite create --uses 0"), 2, "--uses")
    refused(shared.run("absent", "invite create"), 6, "net-mesh up")
    assert shared.json("op", "invite status") == before


def test_a_saved_token_works_and_an_altered_or_expired_one_exits_2(shared):
    token = shared.invite("--ttl", "1s")["token"]
    shared.cli.write("saved", ('"' + "\r\n".join(textwrap.wrap(token)) + '"\r\n').encode("utf-16"))
    until(lambda: shared.cli.json("invite", "inspect", "file:saved")["expired"])
    refused(shared.join("d", "file:saved"), 2, "expired")
    refused(shared.run("d", "up --join-from file:saved", *LOOPBACK), 2, "expired")
    refused(shared.join("d", token[:-9]), 2, "cut short or altered")
    refused(shared.join("d", "file:absent"), 1, "No such file")


@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "join x --wait {}",
        "join file:{}",
        "up --join-from {}",
        "up --join-from file:absent/{}",
        "up --services {}",
        "node status --state-dir {}",
        "member remove {} --state-dir op",
        "version --output {}",
    ],
)
def test_a_token_in_the_wrong_place_is_not_repeated(shared, line):
    token = "netmesh-join_" + "".join(f"Secret{number:02}x" for number in range(40))
    wrapped = "\r\n".join(textwrap.wrap(token, 64))
    code, out, err = shared.cli.run("-vvv", *(word.format(wrapped) for word in line.split()))
    assert code in (1, 2)
    assert "secret" not in (out + err).lower()


def test_leaving_stops_the_node_and_only_rejoin_returns(shared):
    refused(shared.run("e", "leave"), 2, "never joined")
    refused(shared.run("op", "leave"), 2, "operator's")
    node = shared.device("e")
    left = shared.json("e", "leave")
    assert (left["newly_left"], left["runtime"], node.wait()) == (True, "stopped", 0)
    assert shared.json("e", "leave")["newly_left"] is False
    refused(shared.run("e", "up --join-from file:e.token", *LOOPBACK), 2, "has left")
    refused(shared.join("e", "file:e.token"), 2, "--rejoin")
    assert shared.join("e", "file:e.token", "--rejoin").json()["device"] == node.ready["entity_id"]


def test_removal_reports_who_knows_and_ends_the_device(nodes):
    operator = nodes.operator()
    offer = nodes.invite("--uses", "5", "--out", "token")
    stolen, _ = (nodes.up(n, "--join-from", "file:token", "--name", n) for n in ("stolen", "twin"))
    nodes.join("away", nodes.invite()["token"], "--name", "away").json()
    report = nodes.json("op", "member remove stolen")
    assert (report["applied_by"], report["pending_on"]) == (["twin"], ["away"])
    assert (report["complete"], report["same_invitation"]) == (False, ["twin"])
    assert report["revoked_offers"] == [offer["offer_id"]]
    assert stolen.wait() == 5
    refused(nodes.run("stolen", "up --join-from file:token", *LOOPBACK), 5, "removed")
    refused(nodes.join("anew", "file:token"), 1, "revoked")
    refused(nodes.run("op", "member remove nobody"), 1, "member ls")
    refused(nodes.run("op", "member remove operator"), 2, "cannot be removed")
    refused(nodes.run("away", "member ls"), 2, "not an operator's")

    operator.close()
    entity = nodes.members()["away"]["entity_id"]
    offline = nodes.run("op", "member remove", entity)
    assert (offline.json()["pending_on"], offline.json()["complete"]) == (["twin"], False)
    assert "operator is stopped" in offline.err
    nodes.operator()
    refused(nodes.run("away", "up", *LOOPBACK), 5, "removed")
    until(lambda: nodes.json("op", "member remove away")["applied_by"] == ["twin"])


def test_a_new_psk_keeps_the_members_and_is_never_printed(nodes):
    operator = nodes.operator()
    nodes.device("a")
    result = nodes.run("op", "enrollment rotate-psk -vvv")
    domain = result.json()["trust_domain"]
    assert domain != operator.ready["trust_domain"] == result.json()["previous_trust_domain"]
    nodes.until("a", lambda s: s["node"]["trust_domain"] == domain and s["link"]["attached"])
    psk = (nodes.cli.home / "op/node/psk").read_text().strip()
    assert psk not in result.out + result.err + operator.stderr
    operator.close()
    given = nodes.operator("--psk-from", f"file:{nodes.cli.write('psk', PSK)}")
    assert "not that of the last run" in given.stderr
    refused(nodes.run("op", "enrollment rotate-psk"), 2, "--psk-from")


def test_init_replaces_only_an_issuer_file(nodes):
    notes = nodes.cli.write("notes.txt", "my notes\n")
    refused(nodes.cli.run("enrollment", "init", "--out", notes), 2, "refusing to overwrite")
    assert notes.read_text() == "my notes\n"
    for _ in range(2):
        nodes.cli.json("enrollment", "init", "--if-missing", "--out", "issuer")


def test_a_bare_path_for_a_token_is_explained(nodes):
    nodes.cli.write("token", "anything")
    refused(nodes.cli.run("join", "token", "--yes"), 2, "write file:token")
