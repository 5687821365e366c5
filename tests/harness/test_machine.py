"""Commands and files behave alike on both back ends."""

import json
import secrets
import subprocess

import pytest

from netmesh_harness import CheckFailed, HarnessError, Host, Lab, Settings, Topology

UNIX_SOCKET = """
import os, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind(os.path.expanduser("~/state/a-control-socket-with-a-long-name.sock"))
"""


def test_a_command_has_its_streams_status_and_environment(harness):
    [host] = harness.start(Host("a"))
    script = 'cat; echo "$WORD" >&2; exit 3'
    data = "x" * 3_000_000
    done = host.run("sh", "-c", script, stdin=data, env={"WORD": "why"}, check=False)
    assert (done.status, done.stdout == data, done.stderr) == (3, True, "why\n")
    assert host.run("no-such-program", check=False).status == 127
    with pytest.raises(CheckFailed, match=r"(?s)failed on a \(exit status 3\).*why"):
        host.run("sh", "-c", script, env={"WORD": "why"})

    sleeper = host.start("sh", "-c", "echo begun >&2; exec sleep 600")
    sleeper.await_log("begun")
    with pytest.raises(CheckFailed, match=r"did not print a line within 0\.1 s \(running\)"):
        sleeper.line(timeout=0.1)
    assert sleeper.stop() == 143
    with pytest.raises(CheckFailed, match="ended, and did not report 'ready'"):
        sleeper.event("ready", timeout=600)
    with pytest.raises(CheckFailed, match="had ended"):
        sleeper.kill()


def test_each_host_has_a_private_home_with_the_files_that_it_was_given(harness, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "greet").write_text("#!/bin/sh\necho hello\n")
    (tmp_path / "bin" / "greet").chmod(0o755)
    a, b = harness.start(Host("a", files={"tools": tmp_path}), Host("b"))
    assert a.run("tools/bin/greet").stdout == "hello\n"
    assert (a.exists("tools"), b.exists("tools")) == (True, False)
    with pytest.raises(FileNotFoundError):
        b.read("tools/bin/greet")

    b.write("state/key", "é")
    assert b.run("stat", "-c", "%a", ".", "state", "state/key").stdout.split() == [
        *("700", "700", "600")
    ]
    assert b.read("state/key") == "é"
    b.run("python", "-c", UNIX_SOCKET)
    with pytest.raises(HarnessError, match="inside the host's home"):
        b.write("state/key/below", "x")


def test_a_timeout_covers_stdin_and_other_output_does_not_hide_an_event(harness):
    [host] = harness.start(Host("a"))
    with pytest.raises(CheckFailed, match=r"did not read its input within 0\.2 s"):
        host.run("sleep", "600", stdin=b"x" * 4_000_000, timeout=0.2)

    talker = host.run("printf", r"%s\n", "hello", "banner", "[1]", '{"event": "up"}')
    with pytest.raises(CheckFailed, match="printed 'hello', which is not JSON"):
        talker.json()
    assert talker.event("up") == {"event": "up"}


def test_files_stay_in_the_home_and_links_are_followed(harness, tmp_path):
    [host] = harness.start(Host("a"))
    for path in (str(tmp_path / "out"), "../out", "in/../../out"):
        for use in (lambda path: host.write(path, "x"), host.read, host.exists):
            with pytest.raises(HarnessError, match="leads out of the home"):
                use(path)

    host.write(str(host.home / "in/file"), "text")
    host.run("sh", "-c", "ln -s file in/link && ln -s in/link chain && ln -s none dangling")
    assert (host.read("chain"), host.exists("dangling")) == ("text", False)
    with pytest.raises(OSError, match="not a regular file"):
        host.read("in")


def test_a_link_does_not_let_a_write_out_onto_the_real_machine(tmp_path):
    with Lab(Topology(Host("a")), "processes") as lab:
        lab["a"].run("ln", "-s", tmp_path, "link")
        with pytest.raises(HarnessError, match="leads out of the home"):
            lab["a"].write("link/out", "x")
    assert not (tmp_path / "out").exists()


def test_a_secret_is_refused_where_a_process_list_would_show_it(harness):
    [host] = harness.start(Host("a"))
    key = secrets.token_bytes(32)
    host.write("key", key, secret=True)
    with pytest.raises(HarnessError, match="process lists"):
        host.start("echo", f"--key={key.hex()}")
    with pytest.raises(HarnessError, match="process lists"):
        host.start("true", env={"KEY": key.hex()})


@pytest.mark.containers
def test_a_host_is_locked_down_runs_its_own_image_and_shows_no_secret(harness):
    other = Settings().network_image
    node, own = harness.start(Host("node"), Host("own", image=other))
    assert node.run("sh", "-c", "command -v nft", check=False).status != 0
    assert own.run("ip", "-brief", "-4", "address", "show", "eth0").stdout.split()[2:] == [
        f"{own.ip}/24"
    ]
    assert node.run("id", "-u").stdout != "0\n"
    assert "CapEff:\t0000000000000000" in own.run("cat", "/proc/self/status").stdout
    assert "Read-only" in own.run("touch", "/etc/x", check=False).stderr

    node.write("key", key := secrets.token_hex(), secret=True)
    mounts = node.run("cat", "/proc/self/mountinfo").stdout
    container = mounts.split("/containers/")[1].split("/")[0]
    inspected = subprocess.check_output(["docker", "inspect", container], text=True)
    assert json.loads(inspected)[0]["Config"]["Hostname"] == "node"
    assert key not in inspected


@pytest.mark.containers
@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (Settings(image="netmesh/absent:none"), "make images"),
        (Settings(network_image="netmesh/absent:none"), "python -m netmesh_harness build"),
    ],
)
def test_a_missing_image_is_named_with_its_remedy(settings, remedy):
    with pytest.raises(HarnessError, match=f"no image netmesh/absent:none; .*{remedy}"):
        Lab(Topology(Host("a")), "containers", settings)
