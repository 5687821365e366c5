"""What the node image holds."""

import json
from importlib.metadata import version

import pytest

from tests.images.engine import NODE, STATE, inspect

pytestmark = [pytest.mark.containers, pytest.mark.timeout(func_only=True)]


def python(engine, code):
    return engine.run("python", "-c", f"import json\n{code}\nprint(json.dumps(answer))").json()


def test_a_command_needs_no_flags(engine):
    assert engine.run("version").json()["cli_version"] == version("netmesh")
    assert "wrap" in engine.run().out


def test_labels_one_volume_and_no_port(engine):
    config = inspect(NODE)["Config"]
    labels = {
        key.removeprefix("org.opencontainers.image."): v for key, v in config["Labels"].items()
    }
    assert (labels["title"], labels["version"]) == ("netmesh/node", version("netmesh"))
    assert labels.keys() >= {"description", "licenses", "revision"}
    assert list(config["Volumes"]) == [STATE]
    assert not config.get("ExposedPorts"), "`docker run -P` would publish it"


def test_no_test_or_build_tools(engine):
    found = python(
        engine,
        """if True:
        import importlib.util, os, shutil
        programs = ["net-mesh", "nft", "iptables", "tc", "gcc", "pytest", "locust"]
        modules = ["netmesh", "pytest", "locust", "docker", "hatchling", "netmesh_harness"]
        answer = [*filter(shutil.which, programs), *filter(importlib.util.find_spec, modules)]
        answer += filter(os.path.exists, ["/src", "/wheels", "/opt/pip"])
        """,
    )
    assert found == ["net-mesh", "netmesh"]


def test_nothing_is_compiled_at_start(engine):
    compiled = python(
        engine,
        """if True:
        import sys
        answer = []
        sys.addaudithook(lambda event, args: event == "compile" and answer.append(str(args[1])))
        import uvloop, netmesh.cli.main, netmesh.cli.runner, netmesh.mcp.publisher
        import netmesh.node.mesh, netmesh.node.monitor
        """,
    )
    assert [name for name in compiled if name.endswith(".py")] == []


def test_nothing_names_the_builders_package_sources(engine):
    assert "PIP_" not in json.dumps(inspect(NODE)["Config"])
    assert engine.run("/bin/sh", "-c", "cat /etc/pip.conf /etc/apt/sources.list").out == ""
