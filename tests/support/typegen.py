"""Descriptors, generated packages, and the type checkers that judge them."""

import importlib.util
import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import msgspec

from netmesh.contracts.names import tool_id
from netmesh.typegen.generate import generate
from netmesh.typegen.snapshot import Descriptor, Query, Snapshot

ROOT = Path(__file__).parents[2]
TYPESCRIPT = ROOT / ".venv-tools" / "typescript"
TSC_FLAGS = ("--strict", "--target", "es2022", "--lib", "es2022", "--module", "nodenext")

_numbers = count()


def record(*required, **properties):
    """An object's schema. A property given as a word is of that type."""
    typed = {key: {"type": v} if isinstance(v, str) else v for key, v in properties.items()}
    return {"type": "object", "properties": typed, "required": list(required)}


def descriptor(tool_id, input=None, output=None, **more):
    schemas = {"input_schema": record() if input is None else input, "output_schema": output}
    fields = {"name": tool_id, "version": "1", "requires": (), "tags": (), "node_count": 1}
    fields |= {"estimated_time_ms": 0, "stateless": False, "streaming": False}
    fields |= {k: s if isinstance(s, str | None) else json.dumps(s) for k, s in schemas.items()}
    return Descriptor(tool_id=tool_id, **fields | more)


def from_mcp(server, tools):
    return [
        descriptor(
            f"{server}/{tool_id(tool['name'])}",
            tool["inputSchema"],
            tool.get("outputSchema"),
            description=tool.get("description"),
        )
        for tool in tools
    ]


def snapshot_of(*descriptors):
    return msgspec.json.encode(Snapshot(1, "2027-01-02T03:04:05Z", Query(), list(descriptors)))


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): p.read_bytes() for p in files if p.suffix != ".pyc"}


def load(folder):
    """Import a generated package under a name of its own."""
    name = f"generated_{next(_numbers)}"
    spec = importlib.util.spec_from_file_location(name, Path(folder, "__init__.py"))
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def generate_all(descriptors, language, folder):
    outcome = generate(descriptors, language, folder)
    assert outcome.skipped == {}
    return outcome.modules


def node_path():
    assert (TYPESCRIPT / ".ready").exists(), "run `bash tests/typegen/tools.sh` first"
    return f"{TYPESCRIPT / 'bin'}{os.pathsep}{os.environ['PATH']}"


def run(*argv, cwd, env=None):
    env = (env or os.environ) | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{node_path()}"}
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tsc(folder, *flags):
    sources = [str(path.relative_to(folder)) for path in folder.rglob("*.ts")]
    run("tsc", *TSC_FLAGS, "--skipLibCheck", *flags, *sources, cwd=folder)


def mypy(folder):
    """The cache is kept, since most of the time goes into reading pydantic."""
    cache = ROOT / ".mypy_cache" / f"generated-{folder.name.rstrip('0123456789')}"
    run("mypy", "--strict", "--config-file=", "--cache-dir", cache, ".", cwd=folder)
