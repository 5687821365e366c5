"""The state volume and secrets."""

import json
import os
import subprocess
import tomllib

import pytest

from tests.images.engine import KEYS, ROOT, STATE, docker, mount, run

pytestmark = [pytest.mark.containers, pytest.mark.timeout(func_only=True)]

SHOW = ("identity", "show", "/run/secrets/identity")


def test_state_outlives_its_container(engine):
    volume = mount(engine.volume(), STATE, "rw")
    made = engine.run("identity", "generate", options=volume).json()
    engine.run("mcp", "pin", "approve", "5/echo", options=volume).json()
    shown = engine.run("identity", "show", made["path"], options=volume).json()
    assert shown["public_key_hex"] == made["public_key_hex"]
    assert "5/echo" in engine.run("mcp", "pin", "list", options=volume).out


@pytest.mark.parametrize(
    ("mode", "cause", "remedy"),
    [
        ("rw", f"it belongs to user {os.geteuid()}", "chown -R 10001:10001"),
        ("ro", "it is read-only", "without :ro"),
    ],
)
def test_an_unwritable_volume_is_one_message(engine, tmp_path, mode, cause, remedy):
    code, out, err = engine.run("identity", "generate", options=mount(tmp_path, STATE, mode))
    [message] = err.splitlines()
    assert (code, out) == (1, "")
    assert message.startswith("net-mesh: user 10001 cannot write to the state volume")
    assert cause in message
    assert remedy in message


def test_a_directory_of_the_host_works_for_its_own_user(engine, tmp_path):
    options = [f"--user={os.geteuid()}", *mount(tmp_path, STATE, "rw")]
    engine.run("identity", "generate", options=options).json()
    assert len(list(tmp_path.glob("config/net-mesh/identities/*.toml"))) == 1


def test_a_read_only_secret_may_have_another_owner(engine, keys, mounted_keys):
    assert (keys / "identity").stat().st_uid != 10001
    expected = tomllib.loads((keys / "identity").read_text())["public_key_hex"]
    assert engine.run(*SHOW, options=mounted_keys).json()["public_key_hex"] == expected


@pytest.mark.parametrize(
    ("permissions", "target", "mode", "code", "advice"),
    [
        (0o600, "/run/secrets/identity", "ro", 1, "chown it to 10001, or chmod 644"),
        (0o666, "/run/secrets/identity", "ro", 2, "chmod o-w"),
        (0o644, "/run/secrets/identity", "rw", 2, "mount it read-only"),
        (0o644, "/run/secrets-old/identity", "ro", 2, "must be your own"),
        (0o644, "/run/secrets/../identity", "ro", 2, "must be your own"),
    ],
)
def test_any_other_mount_is_refused(engine, keys, permissions, target, mode, code, advice):
    (keys / "identity").chmod(permissions)
    options = [*mount(keys / "identity", target, mode), *mount(keys / "psk", "/run/secrets/psk")]
    result = engine.run("identity", "show", target, options=options)
    [message] = result.err.splitlines()
    assert result.code == code
    assert advice in message


def test_a_running_node_shows_no_secret(wrap, keys):
    node = wrap('exec "$@"', "--env=NET_MESH_LOG=trace")
    node.exec("net-mesh", "cap", "search", *KEYS, *node.target()).json()
    processes = node.exec("sh", "-c", "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ").out
    assert "file:/run/secrets/psk" in processes
    visible = json.dumps([processes, docker("inspect", node.name), node.logs()]).lower()
    assert (keys / "psk").read_text() not in visible
    assert tomllib.loads((keys / "identity").read_text())["seed_hex"] not in visible


def test_a_key_left_in_the_checkout_reaches_no_layer(engine, keys, tmp_path):
    checkout = tmp_path / "checkout"
    psk = (keys / "psk").read_text()
    for name in ("psk", ".env", "compose/psk", "netmesh/mesh.psk", "loadtests/identity.toml"):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(psk)
    (checkout / "netmesh/kept.py").write_text("wanted-in-a-layer")
    (checkout / ".dockerignore").write_text((ROOT / ".dockerignore").read_text())
    # The whole context, which is more than any stage of the real Dockerfile copies.
    (checkout / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    image = docker("build", "--quiet", "--no-cache", checkout)
    engine.callback(run, "docker", "rmi", image)
    layers = subprocess.check_output(["docker", "save", image])
    assert b"wanted-in-a-layer" in layers
    assert psk.encode() not in layers


def test_the_image_ships_no_state_and_no_key(engine, image):
    search = f"find {STATE} /root /run /opt -name '*.toml' -o -name '*.psk' -o -path '{STATE}/*'"
    result = engine.run(
        "/bin/sh", "-c", search, image=image, options=["--user=0", "--cap-add=DAC_READ_SEARCH"]
    )
    assert result == (0, "", "")
