import secrets
from contextlib import ExitStack

import pytest

from tests.compose.stack import DIRECTORY, Stack
from tests.images.engine import NODE, inspect, run

OFFLINE = "netmesh/base:offline"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def chosen_base():
    found = run("docker", "compose", "version")
    assert found.code == 0, "`docker compose` is missing; `make journeys` provides it"
    built = run("make", "images")
    assert built.code == 0, built.err
    return inspect(NODE)["Config"]["Labels"]["org.opencontainers.image.base.name"]


@pytest.fixture
def stack_of(cleanup, chosen_base):
    """Builds on the base that `make images` chose, under a tag that no other test uses."""
    tag = f"test-{secrets.token_hex(4)}"
    shared = {"NETMESH_TAG": tag, "BASE_IMAGE": chosen_base}
    if chosen_base == OFFLINE:
        shared |= {"BUILDER_IMAGE": "netmesh/builder:offline", "BUILD_NETWORK": "none"}
    names = ("anchor", "genesis-authority", "three-servers", "provider", "relay", "node")
    images = [f"netmesh/{name}:{tag}" for name in names]
    cleanup.callback(run, "docker", "rmi", "--no-prune", *images)

    def make(*files, **variables):
        project = {"COMPOSE_PROJECT_NAME": f"netmesh-test-{secrets.token_hex(4)}"}
        stack = Stack(DIRECTORY, list(map(str, files)), variables=shared | project | variables)
        cleanup.callback(stack.stop)
        return stack

    return make
