"""What the images hold."""

import json
from importlib.metadata import version

import pytest

from tests.images.engine import NODE, RELAY, STATE, inspect

pytestmark = [pytest.mark.containers, pytest.mark.timeout(func_only=True)]


def test_a_command_needs_no_flags(engine, image):
    assert engine.run("version", image=image).json()["cli_version"] == version("netmesh")
    assert "wrap" in engine.run("--help", image=image).out


def test_a_shell_completes_and_the_manual_is_there(engine, image):
    script = """
        COMP_WORDS=(net-mesh mem); COMP_CWORD=1
        $(complete -p net-mesh | grep -o '_net[a-z_]*') net-mesh; echo "${COMPREPLY[@]}"
        cd /usr/local/share
        grep -l NET_MESH_COMPLETE zsh/site-functions/_net-mesh fish/*/net-mesh.fish | wc -l
        cmp <(zcat man/man1/net-mesh.1.gz) <(net-mesh man) && echo current
    """
    shell = engine.run("/bin/bash", "-ic", script, image=image)
    assert shell.out.split() == ["member", "2", "current"], shell.err


def test_labels_volumes_and_no_port(engine, image):
    config = inspect(image)["Config"]
    labels = {
        key.removeprefix("org.opencontainers.image."): v for key, v in config["Labels"].items()
    }
    assert (labels["title"], labels["version"]) == (image.partition(":")[0], version("netmesh"))
    assert labels.keys() >= {"description", "licenses", "revision"}
    assert list(config["Volumes"] or ()) == ([] if image == RELAY else [STATE])
    assert not config.get("ExposedPorts"), "`docker run -P` would publish it"


def test_no_test_or_build_tools(engine, image):
    found = engine.python(
        image,
        """if True:
        import importlib.util, os, shutil
        programs = ["net-mesh", "nft", "iptables", "tc", "gcc", "pytest", "locust"]
        modules = ["netmesh", "pytest", "locust", "docker", "hatchling", "netmesh_harness"]
        answer = [*filter(shutil.which, programs), *filter(importlib.util.find_spec, modules)]
        answer += filter(os.path.exists, ["/src", "/wheels", "/opt/pip"])
        """,
    )
    assert found == ["net-mesh", "netmesh"]


def test_nothing_is_compiled_at_start(engine, image):
    compiled = engine.python(
        image,
        """if True:
        import sys
        answer = []
        sys.addaudithook(lambda event, args: event == "compile" and answer.append(str(args[1])))
        import uvloop, netmesh.cli.main, netmesh.cli.runner, netmesh.mcp.provider.publisher
        import netmesh.node.mesh, netmesh.node.monitor
        """,
    )
    assert [name for name in compiled if name.endswith(".py")] == []


def test_no_key_or_state_is_built_in(engine, image):
    private = (
        r"^(-----BEGIN .*PRIVATE KEY-----|# Ed25519 Private Key|(seed|psk)_hex = .[0-9a-f]{64}.)$"
    )
    assert engine.run("/bin/grep", "-rlIE", private, "/opt", "/etc", image=image).out == ""
    assert engine.run("/usr/bin/find", STATE, "/run/netmesh", "-type", "f", image=image)[:2] == (
        0,
        "",
    )


def test_nothing_names_the_builders_package_sources(engine, image):
    assert "PIP_" not in json.dumps(inspect(image)["Config"])
    assert (
        engine.run("/bin/sh", "-c", "cat /etc/pip.conf /etc/apt/sources.list", image=image).out
        == ""
    )


@pytest.mark.parametrize("image", [NODE, RELAY])
def test_it_adds_at_most_80_mb_to_its_base(engine, image):
    built = inspect(image)
    base = inspect(built["Config"]["Labels"]["org.opencontainers.image.base.name"])
    assert built["Size"] - base["Size"] <= 80_000_000
