"""However a run ends, nothing of it stays, and nothing of another run goes."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from netmesh_harness import Host, Lab, Topology, until
from tests.harness.project import BACKENDS, start_pytest
from tests.support.mcp import is_gone

WAITING = """
import json, os, pathlib
from netmesh_harness import Host, Nat, owner, until

def test_waiting(harness):
    lab = harness.start(Host("a"), Host("b", nat=Nat.RANDOM))
    child = lab["a"].start("sh", "-c", "(setsid sleep 600 & echo $!); exec sleep 600")
    made = {"mark": owner.mark(), "pid": int(child.line()), "logs": str(child.launch.stdout)}
    lab["b"].start("sleep", "600")
    lab.faults.pause(lab["b"])
    pathlib.Path("made").write_text(json.dumps(made))
    os.rename("made", "made.json")
    until(pathlib.Path("finish").exists, 100)
"""


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True).split()


class Run:
    def __init__(self, directory, backend, *flags):
        self.backend = backend
        self.process = start_pytest(directory, WAITING, backend, *flags)
        until(lambda: (directory / "made.json").exists() or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.process.communicate()[0]
        self.made = json.loads((directory / "made.json").read_text())
        self.volumes = set()
        if backend == "containers":
            names = "{{range .Mounts}}{{.Name}} {{end}}"
            self.volumes = set(docker("inspect", "--format", names, *self.containers()))
        assert self.remains() == (
            {"directory", "containers", "volumes"} if self.volumes else {"directory", "process"}
        )

    def containers(self):
        return docker("ps", "-aq", "--filter", f"label=netmesh.harness.owner={self.made['mark']}")

    def remains(self):
        found = {"directory": Path(self.made["logs"]).parents[1].exists()}
        if self.backend == "containers":
            found["containers"] = self.containers()
            found["volumes"] = self.volumes & set(docker("volume", "ls", "-q"))
        else:
            found["process"] = not is_gone(self.made["pid"])
        return {kind for kind, present in found.items() if present}

    def end(self, number=None):
        if number:
            os.killpg(self.process.pid, number)
        self.process.communicate()
        return self.process.returncode


def sweep(backend):
    Lab(Topology(Host("next")), backend).close()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_run_is_left_alone_by_another_and_leaves_nothing(backend, tmp_path):
    run = Run(tmp_path, backend)
    before = run.remains()
    sweep(backend)
    after = run.remains()
    (tmp_path / "finish").touch()
    assert (run.end(), after, run.remains()) == (0, before, set())


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_ctrl_c_leaves_nothing(backend, workers, tmp_path):
    run = Run(tmp_path, backend, "-n", workers)
    assert (run.end(signal.SIGINT), run.remains()) == (pytest.ExitCode.INTERRUPTED, set())


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_next_run_sweeps_up_after_a_killed_one(backend, tmp_path):
    run = Run(tmp_path, backend)
    assert run.end(signal.SIGKILL) == -signal.SIGKILL
    sweep(backend)
    # A third run may have begun the sweep, and be finishing it.
    until(lambda: not run.remains(), what="the leftovers to go")
