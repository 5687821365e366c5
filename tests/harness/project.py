"""Another team's pytest project, run as a process of its own."""

import os
import subprocess
import sys

import pytest

BACKENDS = ["processes", pytest.param("containers", marks=pytest.mark.containers)]


def start_pytest(directory, source, backend, *flags, env=None):
    (directory / "pytest.ini").write_text("[pytest]\n")
    (directory / "test_theirs.py").write_text(source)
    selection = "containers" if backend == "containers" else "not containers"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    plugins = ["-p", "netmesh_harness", "-p", "xdist"]
    return subprocess.Popen(
        [sys.executable, "-m", "pytest", *plugins, "-m", selection, *flags],
        cwd=directory,
        env=inherited | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def run_pytest(*arguments, **options):
    with start_pytest(*arguments, **options) as run:
        return run.communicate()[0], run.returncode
