"""compose/loadtest.yaml, run for real. COMPOSE picks the command."""

import json
import os
import secrets
import shlex
import shutil
import subprocess
import tomllib

import pytest

from loadtests import launch

pytestmark = [pytest.mark.containers, pytest.mark.timeout(900)]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compose_command():
    if chosen := os.environ.get("COMPOSE"):
        return shlex.split(chosen)
    if subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0:
        return ["docker", "compose"]
    assert shutil.which("docker-compose"), "Docker Compose is missing; install it"
    return ["docker-compose"]


@pytest.fixture
def compose():
    output_of("make", "loadtest-image")
    project = f"loadtest{secrets.token_hex(4)}"
    command = [*compose_command(), "--file=compose/loadtest.yaml", f"--project-name={project}"]
    yield command
    output_of(*command, "down", "--volumes", "--timeout=1")


def up(compose, flags):
    return subprocess.run(
        [*compose, "up", "--scale=worker=2", "--exit-code-from=master"],
        env=os.environ | {"WORKERS": "2", "LOADTEST": f"--run-time 3 --pace 20 {flags}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_masters_exit_code_is_the_verdict_on_two_workers(compose, tmp_path):
    output_of(*compose, "up", "--detach", "tool")
    config = output_of(*compose, "exec", "-T", "tool", "cat", "/run/mesh/config.toml")
    psk = tomllib.loads(config)["default"]["psk_hex"]

    passed = up(compose, "--users 8")
    assert passed.returncode == 0, passed.stdout
    assert "to 2 ready workers" in passed.stdout
    master = output_of(*compose, "ps", "--all", "--quiet", "master").strip()
    output_of("docker", "cp", f"{master}:/var/lib/netmesh/reports/.", tmp_path)
    assert {row["Type"] for row in launch.read_report(tmp_path)[:-1]} == {
        "rpc",
        "stream",
        "churn",
        "mcp",
    }

    ids = output_of(*compose, "ps", "--all", "--quiet").split()
    inspected = output_of("docker", "inspect", *ids)
    assert psk not in inspected + passed.stdout + (tmp_path / "locust.html").read_text()
    hosts = [container["HostConfig"] for container in json.loads(inspected)]
    assert [(h["ReadonlyRootfs"], h["CapDrop"], bool(h["PortBindings"])) for h in hosts] == [
        (True, ["ALL"], False)
    ] * 5

    failed = up(compose, "--users 2 --min-rps 1000 RpcUser")
    assert failed.returncode == 1
    assert "misses --min-rps 1000" in failed.stdout
