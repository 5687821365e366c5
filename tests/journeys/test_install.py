"""The ways that users install netmesh, each followed by the main job outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.install, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
UV = [Path(sys.executable).with_name("uv"), "--quiet", "--system-certs"]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(directory, source, *others, extra=""):
    """Make an environment that holds netmesh, and return its Python."""
    python = directory / "env" / "bin" / "python"
    run(*UV, "venv", "--python", sys.executable, "env", cwd=directory)
    location = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*UV, "build", "--python", python, "--out-dir", "dist", ROOT, cwd=directory)
        (wheel,) = directory.glob("dist/*.whl")
        location = wheel.as_uri()
    pinned = ["--constraint", ROOT / "constraints.txt"]
    packages = [f"netmesh{extra} @ {location}", *others]
    run(*UV, "pip", "install", "--python", python, *pinned, *packages, cwd=directory)
    return python


def check_installed(python, name, directory):
    package = run(python, "-c", f"import {name}; print({name}.__path__[0])", cwd=directory).strip()
    assert Path(package).is_relative_to(directory)
    assert Path(package, "py.typed").exists()
    return Path(package)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_netmesh_runs_the_demo(source, tmp_path):
    python = install(tmp_path, source, "mcp", "mcp-server-time")
    check_installed(python, "netmesh", tmp_path)
    demo = shutil.copy(ROOT / "examples" / "demo.py", tmp_path)
    assert "day_of_week" in run(python, demo, cwd=tmp_path)


@pytest.mark.containers
def test_another_project_tests_its_service_with_the_harness_extra_and_its_manual(tmp_path):
    python = install(tmp_path, "wheel", extra="[harness]")
    assert (check_installed(python, "netmesh_harness", tmp_path) / "containers/Dockerfile").exists()
    project = tmp_path / "project"
    project.mkdir()
    manual = (ROOT / "docs" / "harness.md").read_text()
    for name, code in re.findall(r'```python title="(.*?)"\n(.*?)```', manual, re.DOTALL):
        (project / name).write_text(code)
    report = run(python.with_name("pytest"), "--verbose", "-W", "error", cwd=project)
    assert re.findall(r"partition\[(\w+)\] PASSED", report) == ["processes", "containers"]
