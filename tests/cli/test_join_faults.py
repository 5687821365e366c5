"""Joins that are killed, raced, short of disk or cloned."""

import contextlib
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.cli.nodes import LOOPBACK, refused


def crashing(pattern, number=1):
    return [sys.executable, str(Path(__file__).with_name("crashing.py")), pattern, str(number)]


def joining(nodes, name, token, **options):
    line = "join", token, "--yes", "--name", name, "--state-dir", name, "--wait", "60s"
    return nodes.start(*line, *LOOPBACK, "-v", "--output", "ndjson", **options)


def test_a_device_killed_at_any_step_joins_once(nodes):
    steps = r"os\.(link|rename|remove)|socket\.bind|fcntl\.flock|(dis)?connected"
    nodes.operator()
    offer = nodes.invite("--uses", "100")
    for number in count(1):
        name = f"d{number}"
        code = joining(nodes, name, offer["token"], program=crashing(steps, number)).wait()
        if code != -signal.SIGKILL:
            break
        assert nodes.join(name, offer["token"], "--name", name).json()["attached"]
    assert code == 0
    assert number > 6
    (row,) = nodes.json("op", "invite status")["offers"]
    names = [f"d{each}" for each in range(1, number + 1)]
    assert [claim["name"] for claim in row["claims"]] == list(nodes.members()) == names


@pytest.mark.parametrize(
    "step",
    [
        ("connected", 3),  # The first two are its connection to itself.
        ("INSERT INTO members", 1),
        ("SELECT .* FROM members WHERE entity = ", 2),
        ("admitted", 1),
    ],
    ids=["on the knock", "between two writes", "before the commit", "before the answer"],
)
def test_an_operator_killed_during_a_join_admits_the_device_once(nodes, step):
    operator = nodes.operator("-v", program=crashing(*step))
    device = joining(nodes, "a", nodes.invite()["token"])
    assert operator.wait() == -signal.SIGKILL
    assert list(nodes.members()) == (["a"] if step[0] == "admitted" else [])
    nodes.operator()
    assert device.wait() == 0, device.stderr
    (row,) = nodes.json("op", "invite status")["offers"]
    assert row["claims"] == [{"subject": device.next()["device"], "name": "a", "state": "issued"}]
    assert list(nodes.members()) == ["a"]


def test_a_race_for_one_token_has_one_winner(nodes):
    nodes.operator()
    token = nodes.invite()["token"]
    racers = {name: joining(nodes, name, token) for name in "abcd"}
    codes = {name: racer.wait() for name, racer in racers.items()}
    assert sorted(codes.values()) == [0, 1, 1, 1]
    winner, *_, loser = sorted(codes, key=codes.get)
    assert "claimed by another device" in racers[loser].stderr
    nodes.join(loser, nodes.invite()["token"], "--name", loser).json()
    assert list(nodes.members()) == [winner, loser]


def test_a_clone_is_named_and_the_original_carries_on(nodes):
    nodes.operator()
    nodes.device("a")
    home = nodes.cli.home
    shutil.copytree(home / "a", home / "copy", ignore=shutil.ignore_patterns("*.sock"))
    refused(nodes.run("copy", "up", *LOOPBACK), 1, "cloned")
    link = nodes.status("a")["link"]
    assert (link["attached"], link["reattaches"]) == (True, 0)


@pytest.fixture
def full_disk(nodes):
    """Runs every command beside a small file system at `disk`, which is full inside the block."""
    cli = nodes.cli
    (cli.home / "disk").mkdir()
    script = "mount -t tmpfs -o size=512k none disk && echo mounted && exec cat"
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs unshare and nsenter")
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    holder = nodes.enter_context(
        subprocess.Popen(["unshare", "-rm", "sh", "-c", script], cwd=cli.home, **pipes)
    )
    if not holder.stdout.readline():
        pytest.skip("needs a mount namespace")
    enter = ["nsenter", f"--target={holder.pid}", "-U", "-m", "-w", "--preserve-credentials"]
    cli.argv = lambda *args: [*enter, cli.program, *map(str, args)]

    @contextlib.contextmanager
    def filled():
        filler = Path(f"/proc/{holder.pid}/cwd/disk/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(2**20))
        yield
        filler.unlink()

    return filled


def test_a_devices_full_disk_is_named_and_does_not_waste_the_token(nodes, full_disk):
    nodes.operator()
    token, key = nodes.invite()["token"], ("--identity", nodes.cli.identity()["path"])
    with full_disk():
        refused(nodes.join("disk/a", token), 1, "No space left")
        assert nodes.members() == {}
        # With its key elsewhere, it is admitted and then cannot store the answer.
        refused(nodes.join("disk/a", token, *key), 1, "No space left")
    assert nodes.join("disk/a", token, *key).json()["attached"]
    assert len(nodes.members()) == 1


def test_an_operators_full_disk_is_named_and_loses_nothing(nodes, full_disk):
    (nodes.cli.home / "op").symlink_to("disk")
    nodes.operator()
    token = nodes.invite()["token"]
    with full_disk():
        refused(nodes.run("op", "invite create"), 3, "disk is full")
        refused(nodes.join("a", token), 1, "disk is full")
        refused(nodes.run("op", "enrollment rotate-psk"), 1, "No space left")
    assert nodes.join("a", token).json()["attached"]
    assert [row["state"] for row in nodes.json("op", "invite status")["offers"]] == ["issued"]
