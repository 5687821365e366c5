"""The ways that users install netmesh, each followed by the main job outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = [pytest.mark.install, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
VERSIONS = ("3.11", "3.12", "3.13")
WORKFLOW = ROOT / "examples/ci/harness.yml"
UV = [Path(sys.executable).with_name("uv"), "--quiet", "--system-certs"]


def run(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Where each kind of install comes from. The wheel is built from the sdist."""
    dist = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--python", sys.executable, "--out-dir", dist, ROOT, cwd=dist)
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    return {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+{ROOT.as_uri()}"}


def interpreter(version):
    if sys.version.startswith(f"{version}."):
        return sys.executable
    return run("bash", "tests/journeys/python.sh", version, cwd=ROOT).strip()


def environment(directory, python=sys.executable, *options):
    run(*UV, "venv", "--python", python, *options, "env", cwd=directory)
    return directory / "env" / "bin" / "python"


def check_installed(python, name, directory):
    package = run(python, "-c", f"import {name}; print({name}.__path__[0])", cwd=directory).strip()
    assert Path(package).is_relative_to(directory)
    assert Path(package, "py.typed").exists()
    return Path(package)


def install(directory, source, version, *others):
    """Make an environment that holds netmesh with all its files, and return its Python."""
    python = environment(directory, interpreter(version))
    packages = ["--constraint", ROOT / "constraints.txt", f"netmesh @ {source}", *others]
    run(*UV, "pip", "install", "--python", python, *packages, cwd=directory)
    package = check_installed(python, "netmesh", directory)
    assert f"python{version}" in package.parts
    for pattern in ("anchor/static/*", "typegen/runtime/*.ts"):
        ours = {path.name for path in ROOT.glob(f"netmesh/{pattern}")}
        assert {path.name for path in package.glob(pattern)} == ours != set()
    return python


@pytest.mark.parametrize(
    ("source", "version"), [*(("wheel", v) for v in VERSIONS), ("git", "3.13")]
)
def test_an_installed_netmesh_runs_the_demo(sources, source, version, tmp_path):
    python = install(tmp_path, sources[source], version, "mcp", "mcp-server-time")
    demo = shutil.copy(ROOT / "examples" / "demo.py", tmp_path)
    assert "day_of_week" in run(python, demo, cwd=tmp_path)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_sdist_installs_and_loads_every_command(sources, version, tmp_path):
    python = install(tmp_path, sources["sdist"], version)
    assert "anchor serve" in run(python.with_name("net-mesh"), "man", cwd=tmp_path)


def test_actionlint_accepts_the_workflow():
    assert run("actionlint", WORKFLOW, cwd=ROOT) == ""


@pytest.mark.containers
def test_another_project_tests_its_service_with_the_workflow_and_the_manual(tmp_path):
    """Less the step that builds the images, which `make journeys` has done."""
    python = environment(tmp_path, sys.executable, "--seed")
    project = tmp_path / "project"
    project.mkdir()
    manual = (ROOT / "docs" / "harness.md").read_text()
    for name, code in re.findall(r'```python title="(.*?)"\n(.*?)```', manual, re.DOTALL):
        (project / name).write_text(code)
    runner = {
        "PATH": f"{python.parent}:{os.environ['PATH']}",
        "RUNNER_TEMP": str(tmp_path),
        "NETMESH_URL": ROOT.as_uri(),
        "NETMESH_REF": run("git", "rev-parse", "HEAD", cwd=ROOT).strip(),
        "PYTEST_ADDOPTS": "--verbose -W error",
    }
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["test"]["steps"]
    scripts = [step["run"] for step in steps if "run" in step and "docker" not in step["run"]]
    report = "".join(run("bash", "-ec", each, cwd=project, **runner) for each in scripts)
    assert (check_installed(python, "netmesh_harness", tmp_path) / "containers/Dockerfile").exists()
    assert re.findall(r"PASSED .*partition\[(\w+)\]", report) == ["processes", "containers"]
