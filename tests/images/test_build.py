"""`make images` when it cannot work."""

import os

import pytest

from tests.images.engine import run

pytestmark = [pytest.mark.containers, pytest.mark.timeout(600)]


def failure(**env):
    result = run("bash", "images/build.sh", "node", env=os.environ | env)
    [message] = result.err.splitlines()
    assert (result.code, result.out) == (1, "")
    return message


def test_no_engine(tmp_path):
    message = failure(DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    assert "no Docker engine answers; start it" in message


def test_a_base_that_cannot_be_had():
    # The name is invalid, so no registry is asked.
    message = failure(BASE_IMAGE="no/Such:image")
    assert "cannot pull no/Such:image" in message
    assert "BASE_IMAGE=netmesh/base:offline" in message
