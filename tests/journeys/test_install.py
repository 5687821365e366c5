"""The ways that users install netmesh, each followed by the main job outside the checkout."""

import os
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_netmesh_runs_the_demo(source, tmp_path):
    python = tmp_path / "env" / "bin" / "python"
    run(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*UV, "build", "--python", python, "--out-dir", "dist", ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("dist/*.whl")
    pinned = ["--constraint", ROOT / "constraints.txt"]
    packages = [requirement, "mcp", "mcp-server-time"]
    run(*UV, "pip", "install", "--python", python, *pinned, *packages, cwd=tmp_path)

    package = run(python, "-c", "import netmesh; print(netmesh.__path__[0])", cwd=tmp_path).strip()
    assert Path(package).is_relative_to(tmp_path)
    assert Path(package, "py.typed").exists()
    demo = shutil.copy(ROOT / "examples" / "demo.py", tmp_path)
    assert "day_of_week" in run(python, demo, cwd=tmp_path)
