"""A PostgreSQL server of the tests' own, on a Unix socket."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.mcp import until

NOBODY = 65534
OWN = Path(__file__).parents[3] / ".venv-tools" / "postgresql"


def _programs(home):
    if debian := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return debian[-1].parent
    assert (OWN / "bin").exists(), "these tests need PostgreSQL; `make test` provides it"
    # A copy, because under root the server runs as a user who may not enter the checkout.
    unused = shutil.ignore_patterns("include", "doc", "man", "locale", "terminfo", "*.a")
    return shutil.copytree(OWN, Path(home, "programs"), symlinks=True, ignore=unused) / "bin"


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory() as home:
        tools = _programs(home)
        quietly = {"cwd": home, "stdout": subprocess.DEVNULL, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses root.
            os.chown(home, NOBODY, NOBODY)
            quietly |= {"user": NOBODY, "group": NOBODY}
        options = ["--no-sync", "--auth=trust", "--username=genesis", "--encoding=UTF8"]
        subprocess.run([tools / "initdb", *options, "data"], check=True, **quietly)

        def url(name):
            return f"postgresql://genesis@/{name}?host={home}"

        def create():
            name = f"test_{secrets.token_hex(4)}"
            with psycopg.connect(url("postgres"), autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return {"DATABASE_URL": url(name)}

        command = [tools / "postgres", "-D", "data", "-k", home, "-h", "", "-F"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quietly) as server:
            try:
                is_ready = [tools / "pg_isready", "--quiet", "--host", home]
                until(lambda: subprocess.run(is_ready).returncode == 0, timeout=60)
                yield create
            finally:
                server.send_signal(signal.SIGQUIT)
