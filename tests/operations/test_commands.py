"""The commands, against real `up` processes."""

import json
import os
import pty
import signal
import sys
from types import SimpleNamespace

import psutil
import pytest

from netmesh_harness import until
from tests.cli.nodes import LOOPBACK, Nodes, await_event, refused
from tests.support.cli import PSK, Cli
from tests.support.forked import ForkedCli, fork_server
from tests.support.in_process import Commands
from tests.support.mcp import SERVER, read_lines

DIES_IN_A_COMMIT = """
import os, sys
from netmesh.cli.main import main
from netmesh.services.operations import rules
step = getattr(rules, name := sys.argv.pop(1))
setattr(rules, name, lambda *given: (step(*given), os.kill(os.getpid(), 9)))
main()
"""


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    """Its operators are the owner, alice and bob. `p` is a provider."""
    home = tmp_path_factory.mktemp("mesh")
    with (
        fork_server("netmesh.node.device") as server,
        Nodes(cli := ForkedCli(home, server)) as nodes,
    ):
        keys = [cli.identity(name)["public_key_hex"] for name in ("alice", "bob")]
        policy = "--operator", ",".join(keys), "--ice-threshold", "2", "--ice-cooldown", "0"
        hub, flags = nodes.operator(*policy), nodes.services()
        await_event(provider := nodes.device("p", *flags), "service_started")
        yield SimpleNamespace(nodes=nodes, cli=cli, hub=hub, provider=provider, flags=flags)


@pytest.fixture
def commands(mesh, monkeypatch, capsys):
    return Commands(mesh.cli, monkeypatch, capsys)


@pytest.fixture
def offline(tmp_path, monkeypatch, capsys):
    commands = Commands(Cli(tmp_path), monkeypatch, capsys)
    commands.json("identity generate --out id.toml")
    return commands


def daemon(commands):
    [row] = commands.json("daemon ls --state-dir op")
    return row


def force(commands, line):
    commands.json(f"ice {line} --state-dir op --propose {(name := os.urandom(4).hex())}")
    signature = commands.run(f"ice sign {name} --identity bob.toml --yes").out
    return commands.json(f"ice {line} --state-dir op --proposal {name} --yes --sig", signature)


def test_a_drain_finishes_the_calls_and_lasts_through_a_restart(mesh, commands):
    nodes = mesh.nodes
    words = "call", "tools/sleep", "--joined", "op", *LOOPBACK, "--args", '{"seconds": 0}'
    with mesh.cli.start(*words[:-1], '{"seconds": 2}') as call:
        until(nodes.invocations)
        [server] = psutil.Process(mesh.provider.ready["pid"]).children()
        server.suspend()
        late = commands.run("admin drain p --drain-for 1ms --wait --state-dir op")
        refused(late, 3, "DrainFailed: calls are still running on tools")
        server.resume()
        assert "awake" in call.communicate()[0]
    commands.json("admin enter-maintenance p --wait --state-dir op")
    assert daemon(commands)["lifecycle"] == "Stopped"
    until(lambda: commands.json("cap nodes --state-dir op") == [])

    mesh.provider.kill()
    mesh.provider = nodes.up("p", *mesh.flags)
    assert commands.json("snapshot status --state-dir p")["local_maintenance_active"]
    assert [each["state"] for each in commands.json("node status --state-dir p")["services"]] == [
        "stopped"
    ]
    back = commands.json("admin exit-maintenance p --wait --state-dir p --identity alice.toml")
    assert (back["maintenance"], daemon(commands)["lifecycle"]) == ("Active", "Running")
    assert mesh.cli.run(*words).code == 0


def test_a_drain_withdraws_a_wrap_of_the_node_and_waits_for_its_calls(mesh, commands):
    def wrap():
        words = "wrap", "side", "--joined", "w", *LOOPBACK, "--allow-members", "--", *SERVER
        running = mesh.nodes.start(*words, "--record", record)
        await_event(running, "wrapped")
        return running

    def is_listed():
        return any("side" in e["capabilities"] for e in commands.json("cap nodes --state-dir op"))

    record = mesh.cli.home / "side.record"
    commands.json("invite create --out w.token --state-dir op")
    mesh.nodes.join("w", "file:w.token", "--name", "w").json()
    first = wrap()
    words = "call", "side/sleep", "--joined", "op", *LOOPBACK, "--args"
    with mesh.cli.start(*words, '{"seconds": 600}') as call:
        until(lambda: read_lines(record))
        late = commands.run("admin drain w --drain-for 1ms --wait --state-dir op")
        refused(late, 3, "DrainFailed: calls are still running on side")
        until(lambda: not is_listed())
        assert call.poll() is None
        call.terminate()
    commands.json("admin enter-maintenance w --wait --state-dir op")
    peers = commands.json("peer ls --state-dir op")
    assert {each["maintenance"] for each in peers if each["name"] == "w"} == {"Maintenance"}
    first.close()
    second = wrap()
    assert ("is drained" in second.stderr, is_listed()) == (True, False)
    commands.json("admin exit-maintenance w --wait --state-dir op")
    assert mesh.cli.run(*words, '{"seconds": 0}').code == 0
    second.close()


def test_daemons_restart(mesh, commands):
    def children():
        return set(psutil.Process(mesh.provider.ready["pid"]).children())

    row = daemon(commands)
    wrong = commands.run(f"ice force-restart-daemon {row['id']} --name x --state-dir op --dry-run")
    refused(wrong, 3, "no daemon")
    for restart in (
        lambda: commands.json("admin restart-all-daemons p --state-dir op"),
        lambda: force(commands, f"force-restart-daemon {row['id']} --name tools"),
    ):
        before = children()
        restart()
        until(lambda old=before: children() - old and daemon(commands)["lifecycle"] == "Running")


def test_two_of_three_freeze_with_files_as_people_save_them(mesh, commands):
    line = "ice freeze-cluster --ttl 1m --state-dir p --identity alice.toml"
    commands.json(f"{line} --propose freeze.json --valid-for 1h")
    path = mesh.cli.home / "freeze.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    refused(commands.run("ice sign freeze.json --identity bob.toml"), 8, "--yes")
    signature = commands.run("ice sign freeze.json --identity bob.toml --yes").out
    mesh.cli.write("bob.sig", signature.encode("utf-16"))

    refused(commands.run(f"{line} --proposal freeze.json --yes"), 5, "2 operators")
    refused(commands.run(f"{line} --sig @bob.sig --yes"), 13, "--proposal")
    other = line.replace("1m", "1h")
    refused(commands.run(f"{other} --proposal freeze.json --yes"), 4, "another action")
    done = commands.json(f"{line} --proposal freeze.json --sig @bob.sig --yes")
    assert list(done) == ["preview", "commit"]
    refused(commands.run("admin cordon p --state-dir op"), 3, "frozen")
    force(commands, "thaw-cluster")
    assert commands.json("snapshot status --state-dir op")["freeze_remaining_ms"] is None


def test_content_is_kept_and_can_be_received_from_its_replica(mesh, commands):
    mesh.cli.write("data", "precious")
    ref = commands.json("transfer send-blob data --state-dir op")["blob_ref"]
    refused(commands.run(f"transfer keep {ref} --copies 17 --state-dir op"), 2, "at most 16")
    refused(commands.run(f"transfer keep {ref} --local"), 2, "running node")
    refused(commands.run(keep := f"transfer keep {ref} --copies 2 --state-dir op"), 3, "--on NODE")
    chain = str(commands.json(f"{keep} --on p")["chain"])
    until(
        lambda: (
            commands.json("snapshot get --state-dir p")["replicas"].get(chain, {}).get("holders")
        )
    )
    words = "transfer", "recv-blob", "--blob-ref", ref, "--out", "copy", "--joined", "p", *LOOPBACK
    assert mesh.cli.json(*words)["bytes"] == len("precious")
    assert "desired_count=2" in commands.run("snapshot get --state-dir op --output table").out
    commands.json(f"transfer keep {ref} --copies 0 --state-dir op")
    until(lambda: commands.json("transfer contents --state-dir p") == [])


def test_the_audit_log_is_followed_from_a_row_and_only_by_operators(mesh, commands):
    first = commands.json("admin cordon p --state-dir op")["commit_id"]
    commands.json("admin uncordon p --state-dir op")
    follower = mesh.nodes.start("audit", "stream", "--since", first, "--state-dir", "op")
    assert follower.next()["event"]["kind"] == "uncordon"
    for line in ("audit recent", "audit verify", "admin cordon p", "log tail --node operator"):
        refused(commands.run(f"{line} --state-dir p"), 5, "not an operator")
    assert [follower.next()["seq"] for _ in range(4)] == list(range(first + 2, first + 6))
    follower.process.send_signal(signal.SIGINT)
    assert follower.wait() == 0
    head = commands.json("audit verify --state-dir op")["head"]
    assert commands.json(f"audit verify --state-dir op --head {head}")["intact"]
    assert "not_an_operator" in commands.run("audit recent -n 2 --state-dir op --output table").out


def test_streams_go_on_through_a_killed_operator_that_keeps_its_policy(mesh, commands):
    commands.json("invite create --out r.token --state-dir op")
    mesh.nodes.join("r", "file:r.token", "--name", "r", "--identity", "bob.toml").json()
    since = commands.json("admin uncordon p --state-dir op")["commit_id"] - 1
    remote = "--joined", "r", *LOOPBACK
    audits = [
        mesh.nodes.start("audit", "stream", "--since", since, *way)
        for way in (remote, ("--state-dir", "op"))
    ]
    tail = mesh.nodes.start("log", "tail", "--node", "p", *remote)
    assert [each.next()["seq"] for each in audits] == [since + 1] * 2
    rows = [tail.next()]

    mesh.hub.kill()
    mesh.hub = mesh.nodes.operator()
    refused(commands.run("ice thaw-cluster --yes --state-dir op"), 5, "2 operators")
    commands.json("admin enter-maintenance p --wait --state-dir op")
    last = commands.json("admin exit-maintenance p --wait --state-dir op")["commit_id"]
    for each in audits:
        assert [each.next()["seq"] for _ in range(3)] == [since + 2, since + 3, last]
    newest = json.loads(commands.run("log tail --no-follow --state-dir p").out.splitlines()[-1])
    while rows[-1] != newest:
        rows.append(tail.next())
    assert [row["seq"] for row in rows] == list(range(1, len(rows) + 1))
    for each in (*audits, tail):
        assert "gap" not in each.stderr
        each.close()


@pytest.mark.parametrize(("step", "applied"), [("apply", False), ("forget_avoided", True)])
def test_a_node_killed_in_a_commit_has_applied_and_audited_it_or_neither(offline, step, applied):
    offline.cli.write("psk", PSK)
    flags = "--psk-from", "file:psk", "--identity", "id.toml"
    with Nodes(offline.cli) as nodes:
        node = nodes.up("n", *flags, program=[sys.executable, "-c", DIES_IN_A_COMMIT, step]).ready
        line = f"admin cordon {node['node_id']} --state-dir n --identity id.toml"
        refused(offline.run(line), 6, "may have been applied")
        node = nodes.up("n", *flags).ready
        peer = "--node-addr", node["bind"], "--node-id", node["node_id"], "--node-pubkey"
        seen = offline.cli.json("snapshot", "get", *peer, node["public_key"], *flags)
    assert (seen["local"]["cordoned"], len(seen["admin_audit"])) == (applied, applied)


def test_with_no_node_a_command_names_both_choices(offline):
    for line in ("snapshot get", "daemon ls", "audit stream", "admin cordon 5", "ice thaw-cluster"):
        for flags in ("", "--state-dir absent"):
            refused(result := offline.run(f"{line} {flags}"), 2, "--local")
            assert "--state-dir" in result.err
    refused(offline.run("daemon ls --local --node-addr 127.0.0.1:7"), 2, "only one")
    assert offline.json("admin cordon 5 --dry-run")["envelope"] == {"kind": "cordon", "node": 5}
    refused(offline.run("admin drain 5 --drain-for 999d --dry-run"), 2, "366d")
    assert [path.name for path in offline.files()] == ["id.toml"]


def test_a_temporary_supervisor_verifies_signatures(offline):
    line = "ice thaw-cluster --local --identity id.toml --yes"
    own = offline.json(line)["commit"]["operator_id"]
    for operator, code, cause in ((own, 13, "not for this"), (7, 5, "not an operator")):
        zeros = json.dumps({"operator_id": operator, "signature_hex": "0" * 128})
        refused(offline.run(f"{line} --sig", zeros), code, cause)
    refused(offline.run(f"{line} --sig {{"), 2, "--sig must be")


@pytest.mark.parametrize(("typed", "code"), [(b"YES\n", 0), (b"yes\n", 8)])
def test_a_terminal_must_answer_exactly(offline, typed, code):
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    words = "ice", "thaw-cluster", "--local", "--identity", "id.toml"
    with offline.cli.start(*words, stdin=theirs) as process:
        assert "ICE preview" in process.communicate()[1]
    os.close(ours)
    os.close(theirs)
    assert process.returncode == code


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--operator", "alice"), "entity_id"),
        (("--ice-threshold", "0"), "at least 1"),
        (("--ice-threshold", "3", "--operator", "ab" * 32), "has 2 operator(s)"),
    ],
)
def test_a_policy_that_cannot_be_met_is_refused(offline, flags, cause):
    refused(offline.cli.run("up", "--enroll", *LOOPBACK, *flags), 2, cause)
