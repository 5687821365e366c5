"""The locust user."""

import json
import subprocess
import sys

from loadtests import launch
from netmesh.crypto.identity import Identity
from netmesh.genesis import key_files


def load(reports, root, *flags):
    gentle = ["--users=1", "--pace=20", "--run-time=3", f"--reports={reports}"]
    command = [sys.executable, "-m", "loadtests", "AuthorityUser", *gentle, *flags]
    return subprocess.run(command, capture_output=True, text=True, cwd=root)


def test_it_loads_a_new_authority(tmp_path, pytestconfig):
    done = load(tmp_path, pytestconfig.rootpath)
    assert done.returncode == 0, done.stderr
    rows = launch.read_report(tmp_path / "authority")[:-1]
    assert {row["Name"]: row["Failure Count"] for row in rows} == {
        "decision": "0",
        "revocation list": "0",
    }


def test_replies_that_the_root_key_does_not_vouch_for_fail(tmp_path, pytestconfig, authority):
    config = tmp_path / "mcp.json"
    stranger = key_files.encode(Identity.generate().entity_id)
    config.write_text(json.dumps(authority.config(root_public_key=stranger)))
    done = load(tmp_path, pytestconfig.rootpath, f"--authority-config={config}")
    assert done.returncode == 1
    [failure] = launch.read_report(tmp_path / "authority", "failures")
    assert failure["Error"] == "wrong reply"
