"""Runs the real `net-mesh` process in a home directory of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

NET_MESH = Path(sys.executable).with_name("net-mesh")
PSK = "5e" * 16 + "c7" * 16


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


class Cli:
    """`home` is the working directory too, so relative paths stay inside it."""

    def __init__(self, home, program=NET_MESH):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.program = str(program)
        self.config_dir = self.home / "config" / "net-mesh"
        self.data_dir = self.home / "data" / "net-mesh"
        self.env = {
            "PATH": f"{NET_MESH.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "XDG_CONFIG_HOME": str(self.config_dir.parent),
            "XDG_DATA_HOME": str(self.data_dir.parent),
        }

    def argv(self, *args):
        return [self.program, *map(str, args)]

    def run(self, *args, stdin="", env=None, timeout=60):
        done = subprocess.run(
            self.argv(*args),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=self.home,
            env=self.env | (env or {}),
            timeout=timeout,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def json(self, *args, **options):
        """Run a command that must succeed, and parse what it prints."""
        return self.run(*args, **options).json()

    def start(self, *args, env=None, **options):
        """Start a command with all three streams piped, unless `options` say otherwise."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        settings = pipes | {"encoding": "utf-8", "cwd": self.home} | options
        return subprocess.Popen(self.argv(*args), env=self.env | (env or {}), **settings)

    def identity(self, name="identity"):
        """Generate `<name>.toml` and return its summary, whose `path` is absolute."""
        return self.json("identity", "generate", "--out", self.home / f"{name}.toml")

    def write(self, name, content, mode=0o600):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return path
