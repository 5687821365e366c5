"""The real commands."""

import os
import pty
import re
import subprocess
import sys

import pytest

from tests.cli.nodes import LOOPBACK, Nodes, await_ready, refused
from tests.support.cli import PSK, Cli
from tests.support.trees import describe, varied_tree

KEY = ("--psk-hex", PSK)
OUT_OF_TIME_ONCE_CONNECTED = """
from netmesh.cli.invocation import Invocation
from netmesh.cli.main import main
Invocation.time_left = iter([None, 0]).__next__
main()
"""


@pytest.fixture
def nodes(tmp_path):
    with Nodes(Cli(tmp_path)) as started:
        yield started


def on_a_terminal(cli, *words):
    """What a command that must succeed writes to stderr."""
    ours, theirs = pty.openpty()
    with cli.start(*words, stderr=theirs, stdin=subprocess.DEVNULL, env={"TERM": "xterm"}) as child:
        os.close(theirs)
        shown = b""
        try:
            while part := os.read(ours, 4096):
                shown += part
        except OSError:  # Linux reports the end of a terminal as an error.
            pass
        os.close(ours)
    assert child.returncode == 0, shown
    return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())


def test_a_store_is_staged_served_received_and_emptied(nodes):
    cli = nodes.cli
    cli.identity("holder")
    friend = cli.identity("friend")["operator_id_hex"]
    serve = ("transfer", "serve", "--store", "s", "--identity", "holder.toml", "--allow", friend)
    connection = await_ready(nodes.start(*serve, *KEY)).ready["connection"]
    assert list(connection) == ["bind", "node_id", "node_pubkey", "origin_hash"]
    peer = (*KEY, "--node-addr", connection["bind"], "--node-id", connection["node_id"])
    peer += ("--node-pubkey", connection["node_pubkey"])
    admitted = (*peer, "--identity", "friend.toml")
    tree = varied_tree(cli.home / "tree")
    ref = cli.json("transfer", "send-dir", "tree", "--store", "s")["remote_ref"]
    receive = ("transfer", "recv-dir", "--out", "new/copy", "--remote-ref")

    refused(cli.run(*receive, ref, *peer), 5, "denied")
    refused(cli.run(*receive, ref, *admitted, "--out", "-"), 2, "stdout")
    late = Cli(cli.home, sys.executable).run(
        "-c", OUT_OF_TIME_ONCE_CONNECTED, *receive, ref, *admitted, "--timeout", "1s"
    )
    refused(late, 7, "new/copy is as it was")
    done = cli.run(*receive, "-", *admitted, stdin=ref)
    assert list(done.json())[:9] == [
        *("peer", "out", "files", "dirs", "symlinks", "bytes"),
        *("duration_secs", "throughput_mib_s", "atomic"),
    ]
    assert (done.json()["peer"], done.err) == (int(connection["node_id"], 16), "")
    assert describe(cli.home / "new" / "copy") == describe(tree)
    refused(cli.run(*receive, ref, *admitted), 2, "--force")
    cli.write("ref", f"\ufeff{ref}\r\n")
    bar = on_a_terminal(cli, *receive, "@ref", "--force", *admitted)
    assert re.search(r"4\.0/4\.0 MiB [\d.]+ \w+/s \d:\d\d:\d\d", bar), bar

    assert cli.json("transfer", "status", "0x7", *admitted) == {"transfer_id": 7, "found": False}
    [listed] = cli.json("transfer", "contents", "--store", "s")
    assert (listed["ref"], listed["kind"], listed["name"]) == (ref, "dir", str(tree))
    assert cli.json("transfer", "rm", listed["id"], "--store", "s")["freed_bytes"] > 4 * 2**20
    refused(cli.run(*receive, ref, "--force", *admitted), 3, "does not have")
    assert describe(cli.home / "new" / "copy") == describe(tree)


@pytest.mark.parametrize("opened", [False, True])
def test_up_serves_its_own_store_to_those_it_admits(nodes, opened):
    cli = nodes.cli
    nodes.operator(*["--store-allow-members"] * opened)
    nodes.join("device", nodes.invite()["token"]).json()
    ref = nodes.json("op", "transfer send-blob -", stdin="hello")["blob_ref"]
    receive = ("transfer", "recv-blob", "--blob-ref", ref, "--out", "copy", *LOOPBACK, "--joined")
    if opened:
        assert cli.json(*receive, "device")["bytes"] == 5
        cancelled = cli.json("transfer", "cancel", "7", "--joined", "op", *LOOPBACK)
        assert cancelled == {"transfer_id": 7, "cancelled": False}
    else:
        refused(cli.run(*receive, "device"), 3, "--store-allow")
        assert cli.json(*receive, "op")["bytes"] == 5
    assert (cli.home / "copy").read_text() == "hello"
