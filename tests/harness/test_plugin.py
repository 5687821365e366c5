"""What a project sees of the plugin when things go wrong."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.project import BACKENDS, run_pytest

PSK = "0123456789abcdef" * 4
FAILING = """
import os
from netmesh_harness import Host

SERVICE = '''
import os, sys
from netmesh import BlockingMesh
with BlockingMesh(psk=bytes(32), metrics_addr=os.environ["NET_MESH_METRICS_ADDR"]):
    print("careless:", open("mesh.psk").read(), file=sys.stderr)
    print("ready")
    sys.stdin.read()
'''

def test_idle_fault(harness):
    lab = harness.start(Host("a", status=["echo", "all is well"]), Host("b"))
    lab["a"].write("mesh.psk", os.environ["THE_PSK"], secret=True)
    assert lab["a"].start("python", "-c", SERVICE).line() == "ready"
    lab.faults.partition()
"""
CARELESS = """
import os, pytest
from netmesh_harness import Host

@pytest.fixture
def host(harness):
    lab = harness.start(Host("a"))
    lab.secrets.add(os.environ["THE_PSK"])
    return lab["a"]

@pytest.fixture
def broken_teardown():
    yield
    raise ValueError(os.environ["THE_PSK"])

def send(host, key):
    host.run("sh", "-c", "cat >/dev/null; exit 3", stdin=key)

def test_argument(broken_teardown, host):
    print(os.environ["THE_PSK"].upper())
    send(host, os.environ["THE_PSK"])

def test_comparison(host):
    key = os.environ["THE_PSK"]
    assert key == ""
"""
TRIVIAL = """
from netmesh_harness import Host

def test_trivial(harness):
    harness.start(Host("a"))
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_idle_fault_fails_the_test_which_saves_its_evidence_but_no_secret(backend, tmp_path):
    output, status = run_pytest(tmp_path, FAILING, backend, env={"THE_PSK": PSK})
    assert (status, "1 failed" in output) == (1, True), output
    assert "the fault 'partition: all hosts' had no effect" in output

    directory = Path(re.search(r"logs, status and metrics are in (.*)", output)[1])
    files = [path for path in directory.rglob("*") if path.is_file()]
    saved = {str(path.relative_to(directory)): path.read_text() for path in files}
    assert saved["a/01-python.stderr"] == "careless: [secret]\n"
    assert "# TYPE netmesh_" in saved["a/01-python.metrics"]
    assert "01-python: running" in saved["a/status.txt"]
    assert saved["a/status-command.txt"] == "all is well\n"
    assert saved["faults.txt"] == "partition: all hosts: 0 hits\n"
    assert {"b/status.txt", "network.txt"} < saved.keys()
    assert not [text for text in [output, *saved.values()] if PSK in text or "gathered" in text]


def test_no_report_shows_a_secret(tmp_path):
    flags = ["--showlocals", "--junitxml=junit.xml", "-o", "junit_logging=all"]
    output, _ = run_pytest(tmp_path, CARELESS, "processes", *flags, env={"THE_PSK": PSK})
    assert "2 failed, 2 deselected, 1 error" in output, output
    for report in (output, (tmp_path / "junit.xml").read_text()):
        assert "key = '[secret]'" in report
        assert "exit status 3" in report
        assert "machine.py" not in report
        assert PSK[:10] not in report.lower()
        assert PSK[-10:] not in report.lower()


def test_without_an_engine_a_container_test_fails_with_one_message(tmp_path):
    absent = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    output, status = run_pytest(tmp_path, TRIVIAL, "containers", env=absent)
    assert (status, "1 failed" in output) == (1, True), output
    assert re.search("^netmesh harness: cannot reach a Docker engine .* start one", output, re.M)
    assert ".py:" not in output.replace(".py::", "")


def test_the_plugin_loads_no_library_until_it_is_used():
    code = """
import sys, pytest
before = set(sys.modules)
import netmesh_harness.plugin
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "netmesh_harness\n"
