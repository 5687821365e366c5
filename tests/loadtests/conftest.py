import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from loadtests import launch
from loadtests.bench.processes import started
from netmesh.base import files


@pytest.fixture(autouse=True)
def _away_from_the_users_settings(monkeypatch, tmp_path, request):
    monkeypatch.chdir(request.config.rootpath)
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("NET_MESH_CONFIG", "NET_MESH_PROFILE"):
        monkeypatch.delenv(name, raising=False)


@dataclass
class Faulty:
    flags: list[str]
    psk: bytes
    record: Path

    @property
    def calls(self):
        return self.record.stat().st_size


@pytest.fixture
def start_faulty(tmp_path):
    def start():
        home = Path(tempfile.mkdtemp(dir=tmp_path))
        psk, psk_file, record = secrets.token_bytes(32), home / "mesh.psk", home / "record"
        files.write(psk_file, psk)
        script = Path(__file__).with_name("faulty_provider.py")
        provider = providers.enter_context(started([sys.executable, script, psk_file, record]))
        return Faulty([f"--contact={provider.receive()}", f"--psk-file={psk_file}"], psk, record)

    with ExitStack() as providers:
        yield start


@pytest.fixture
def faulty(start_faulty):
    return start_faulty()


@dataclass
class Outcome:
    status: int
    log: str
    reports: Path

    def rows(self, table="stats"):
        return launch.read_report(self.reports, table)

    @property
    def errors(self):
        return {row["Error"] for row in self.rows("failures")}


@pytest.fixture
def locust(tmp_path):
    """A gentle run of one second."""

    def run(*flags):
        reports = Path(tempfile.mkdtemp(dir=tmp_path))
        gentle = ["--users=1", "--spawn-rate=100", "--pace=50", "--run-time=1"]
        command = [*launch.locust(), *gentle, f"--reports={reports}", *flags]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return Outcome(done.returncode, done.stdout + done.stderr, reports)

    return run
