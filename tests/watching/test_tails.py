"""`log tail`, `failures tail`, `peer ls` and the `cap` reads, against real nodes."""

import json
import os
import signal
from importlib.metadata import version

import pytest

from netmesh.services.journal import LOG_ROWS
from netmesh_harness import until
from tests.cli.nodes import refused
from tests.support.mcp import SERVER

SECRET = "sk-0123456789abcdef"
# Whatever is written to the file `say` comes out on the daemon's stderr.
TALKER = 'mkfifo say; while :; do cat say; done >&2 & exec "$@"'


class Talker:
    """The device `p`, with a daemon that says what it is told to and one that cannot start."""

    def __init__(self, nodes):
        self.nodes, self.pipe = nodes, nodes.cli.home / "say"
        talker = {"command": "sh", "args": ["-c", TALKER, "sh", *SERVER], "env": {"KEY": SECRET}}
        self.flags = nodes.services(talker=talker, broken={"command": "/absent", "restart": False})
        self.node = nodes.device("p", *self.flags)
        self.id = int(self.node.ready["node_id"], 16)

    def restart(self):
        self.pipe.unlink()
        self.node = self.nodes.up("p", *self.flags)

    def say(self, text):
        until(self.pipe.exists)
        self.pipe.write_bytes(text.encode())

    def rows(self, *flags):
        result = self.nodes.run("p", "log tail --no-follow", *flags)
        assert result.code == 0, result.err
        return [json.loads(line) for line in result.out.splitlines()]

    def mark(self, text):
        """Say something, and return the seq of its row."""
        self.say(f"{text}\n")
        return until(lambda: [row["seq"] for row in self.rows() if row["message"] == text])[0]


@pytest.fixture(scope="module")
def talker(nodes):
    nodes.operator()
    made = Talker(nodes)
    nodes.until("p", lambda s: "starting" not in [each["state"] for each in s["services"]])
    return made


def read_until(tail, message):
    rows = [tail.next()]
    while rows[-1]["message"] != message:
        rows.append(tail.next())
    return rows


def test_a_daemons_text_is_data_and_holds_no_secret(nodes, talker):
    since = talker.mark("before")
    talker.say(f'\x1b[2J\rforged\u2028{{"seq":1}}\nkey {SECRET}\n')
    talker.mark("after")
    rows = talker.rows("--since", since, "--daemon", "talker")
    said = [r'\x1b[2J\rforged\u2028{"seq":1}', "key <hidden>", "after"]
    assert [row["message"] for row in rows] == said
    assert {(row["level"], row["daemon"], row["node_id"]) for row in rows} == {
        ("Info", "talker", talker.id)
    }
    flags = "--since", since, "--daemon", rows[0]["daemon_id"], "--output", "table"
    lines = nodes.run("p", "log tail --no-follow", *flags).out.splitlines()
    assert [line.split(None, 4)[2:] for line in lines] == [["Info", "talker", m] for m in said]
    assert SECRET.encode() not in (nodes.cli.home / "p/node/journal.db").read_bytes()
    assert "[talker] key <hidden>\n" in talker.node.stderr


def test_the_node_keeps_info_rows_that_its_stderr_does_not_show(talker):
    assert any(row["message"].endswith("tools has started") for row in talker.rows())
    assert "has started" not in talker.node.stderr
    assert {row["level"] for row in talker.rows("--min-level", "WARN")} == {"Warn"}


def test_a_daemon_that_cannot_start_is_a_failure(nodes, talker):
    lines = nodes.run("p", "failures tail --no-follow").out.splitlines()
    [row] = map(json.loads, lines)
    assert list(row) == ["seq", "source", "reason", "recorded_at_ms"]
    assert (row["source"], "/absent" in row["reason"]) == ("daemon:broken", True)
    assert nodes.run("p", "failures tail --no-follow --since-seq", row["seq"]) == (0, "", "")


def test_only_an_operator_reads_another_node(nodes, talker):
    seq = talker.mark("for operators")
    for flag in ("--node", "--node-filter"):
        row = nodes.json(
            "op", "log tail --no-follow --daemon talker --since", seq - 1, flag, talker.id
        )
        assert row["message"] == "for operators"
    for command in ("log tail --no-follow", "failures tail --no-follow", "peer ls"):
        refused(nodes.run("p", command, "--node", "operator"), 5, "not an operator")


def test_bad_filters_are_errors(nodes, talker):
    refused(nodes.run("p", "log tail --min-level fatal"), 2, "trace, debug")
    refused(nodes.run("p", "log tail --since x"), 2, "--since")
    refused(nodes.run("p", "log tail --daemon 9"), 3, "it has broken, talker, tools")
    refused(nodes.run("op", "log tail --node-filter 9"), 3, "9")
    refused(nodes.run("op", "cap show --peer 9"), 3, "peer ls")
    refused(nodes.run("absent", "failures tail"), 2, "--local")


def test_peer_ls_has_a_value_in_every_column(nodes, talker):
    [peer] = nodes.json("op", "peer ls")
    assert None not in peer.values()
    assert (peer["health"], peer["failing_daemons"]) == ("Degraded", 1)
    assert (peer["maintenance"], peer["software_version"]) == ("Active", version("netmesh"))
    assert peer["mem_total_bytes"] > peer["mem_used_bytes"] > 2**20
    assert peer["cpu_load_1m"] == pytest.approx(os.getloadavg()[0], rel=0.5, abs=3)
    assert "GiB" in nodes.run("op", "peer ls --output table").out


def test_peer_ls_shows_a_cordon(nodes, talker):
    nodes.json("op", "admin cordon", talker.id)
    until(lambda: nodes.json("op", "peer ls")[0]["cordoned"])
    nodes.json("op", "admin uncordon", talker.id)


def test_capabilities_are_the_services_and_tools_that_the_reader_may_call(nodes, talker):
    assert nodes.json("op", "cap query --tag tools/echo Tools")["matched_nodes"] == [talker.id]
    assert nodes.json("op", "cap query --tag talker/echo")["matched_nodes"] == []
    assert {"tools", "tools/echo", "talker/echo"} <= {
        *nodes.json("p", "cap show --tools")["capabilities"]
    }
    [row] = nodes.json("op", "cap nodes --tools")
    assert "tools/shout" in row["capabilities"]


def test_a_crash_reaches_a_followed_tail_and_the_snapshot(nodes, talker):
    tail = nodes.start("failures", "tail", "--state-dir", "op", "--node", "p")
    assert tail.next()["source"] == "daemon:broken"
    nodes.cli.run("call", "tools/leave", "--args", '{"status": 7}', "--joined", "op")
    row = tail.next()
    assert (row["source"], "status 7" in row["reason"]) == ("daemon:tools", True)
    snapshot = nodes.json("p", "snapshot get")
    assert row in snapshot["recent_failures"]
    assert row["reason"] in [each["message"] for each in snapshot["log_ring"]]
    tail.close()


def test_a_stalled_tail_holds_nothing_up_and_is_told_of_its_gap(nodes, talker):
    flags = "--state-dir", "p", "--since", talker.mark("stall") - 1
    with nodes.cli.start("log", "tail", *flags) as tail:
        try:
            first = json.loads(tail.stdout.readline())
            tail.send_signal(signal.SIGSTOP)
            talker.say("".join(f"line {n}\n" for n in range(2 * LOG_ROWS)))
            last = talker.mark("flooded")
            tail.send_signal(signal.SIGCONT)
            seqs = [first["seq"]]
            while seqs[-1] < last:
                seqs.append(json.loads(tail.stdout.readline())["seq"])
            tail.send_signal(signal.SIGINT)
            _, err = tail.communicate(timeout=60)
        finally:
            tail.kill()
    assert (tail.returncode, seqs) == (0, sorted(set(seqs)))
    assert f"no longer has {last - first['seq'] + 1 - len(seqs)} row(s)" in err


def test_a_tail_goes_on_through_a_killed_node_with_no_gap(nodes, talker):
    since = talker.mark("alive") - 1
    tail = nodes.start("log", "tail", "--state-dir", "p", "--since", since)
    rows = read_until(tail, "alive")
    talker.node.kill()
    until(lambda: "waiting to go on" in tail.stderr)
    talker.restart()
    talker.say("back\n")
    rows += read_until(tail, "back")
    assert [row["seq"] for row in rows] == list(range(since + 1, since + 1 + len(rows)))
    assert any("did not stop in order" in row["message"] for row in rows)
    assert "gap" not in tail.stderr
    tail.process.terminate()
    assert tail.wait() == 0
