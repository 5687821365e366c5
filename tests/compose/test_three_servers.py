"""compose/three-servers.yaml: a host outlasts a child, the provider and the relay."""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.compose.stack import check_hardened
from tests.images.engine import docker

pytestmark = [pytest.mark.containers, pytest.mark.timeout(900)]

PATIENCE = 60


def next_round(stack):
    """The first of the host's rounds that begins after now and succeeds."""
    now, host = time.time(), stack.get_container("host").ID
    argv = ["docker", "logs", "--follow", "--tail=1", host]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as log, ExitStack() as cleanup:
        cleanup.callback(log.kill)
        for outcome in map(json.loads, log.stdout):
            if outcome["began"] > now and "error" not in outcome:
                return outcome
            if outcome["began"] > now + PATIENCE:
                break
    raise AssertionError(stack.ask("logs", "--tail=15").out)


def check_every_server_answers(stack):
    answers = next_round(stack)
    assert answers["time"].endswith("+09:00")
    assert answers["query"] == "[{'answer': 42}]"
    assert answers["power"] == "1024"
    assert "insights" in answers["resource"]
    assert "tea" in answers["prompt"]
    assert answers["prompts"] == ["sqlite_mcp-demo"]


def sqlite_pid(stack):
    [path] = stack.shell("provider", "grep -ls 'example[.]db' /proc/[0-9]*/cmdline || :").split()
    return path.split("/")[2]


def test_a_host_carries_on_while_a_child_the_provider_and_the_relay_are_killed(stack_of):
    stack = stack_of("compose.yaml", "three-servers.yaml")
    for name in ("node", "relay"):  # The other tests have Compose build these.
        docker("tag", f"netmesh/{name}", f"netmesh/{name}:{stack.variables['NETMESH_TAG']}")
    built = stack.ask("build", "provider")
    assert built.code == 0, built.out + built.err
    stack.start()
    check_every_server_answers(stack)
    before = stack.inspect()

    stack.shell("provider", f"kill -KILL {(child := sqlite_pid(stack))}")
    check_every_server_answers(stack)
    assert sqlite_pid(stack) != child

    for service in ("provider", "relay"):
        docker("kill", container := before[service]["Id"])
        docker("start", container)
        check_every_server_answers(stack)

    after = stack.inspect()
    started = {
        name for name in after if after[name]["State"]["Pid"] != before[name]["State"]["Pid"]
    }
    assert started == {"provider", "relay"}
    networks = {name: set(each["NetworkSettings"]["Networks"]) for name, each in after.items()}
    assert not networks["provider"] & (networks["gateway"] | networks["host"])
    for container in after.values():
        check_hardened(container)
