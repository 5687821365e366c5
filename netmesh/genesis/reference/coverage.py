"""How much of the core the server reaches.

What is catalogued and what is executable are both found afresh, from the installed core and the
tools. What is tested is a statement about this project's tests, which `TESTS` names.
"""

import importlib
from collections.abc import Iterable
from functools import cache

from netmesh.genesis.reference import commands, core, errors, source
from netmesh.genesis.server.check import core_routes
from netmesh.genesis.server.session import Session
from netmesh.genesis.server.tool import Json, Tool

TESTS = {
    "na_": "tests/genesis/server",
    "gm_status": "tests/genesis/server/test_calls.py",
    "gm_offline_": "tests/genesis/offline/test_every_tool.py",
    "gm_local_": "tests/genesis/offline/test_every_tool.py",
    "gm_workflow_": "tests/genesis/workflows/test_every_workflow.py",
}
"""By the start of a tool's name, the tests that fail unless every such tool gave a result."""

_TERMS = {
    "catalogued": "Found in the installed core.",
    "executable": "A tool here does it. A command counts only if one tool stands for all of it; "
    "many others are a single call of an HTTP or offline tool.",
    "enabled": "Executable under this server's profiles.",
    "tested": "Executable, and run to a result by the project's tests against the real core. "
    "They were not run on this machine, and do not reach every branch.",
}

_NOT_DERIVABLE = (
    "The contract file, with its entry count, stability labels, named rules and other SDKs: the "
    "core's package leaves it out.",
    "The core's source revision, for the same reason.",
    "Error codes that an authority composes as it runs.",
    "HTTP request bodies and query fields: the handlers read plain dictionaries, so the tools' "
    "schemas for them are written out.",
    "Each tool's profiles, and which functions are safe to offer: both are lists in this project.",
)

_LEFT_OUT = {
    "keys": "No tool makes a key or a genesis block, signs raw bytes, or needs the root key.",
    "hosts": "No tool starts a daemon, or migrates, restores or cleans a database. That leaves "
    "out fleet generate, proof canary and proof cleanup.",
    "execution": "No tool runs a command through a guard, or sends a message to a peer.",
}


def report(session: Session) -> Json:
    tools = list(session.tools.values())
    return {
        "terms": _TERMS,
        "tools": _counts(session, {tool.name: [tool] for tool in tools}),
        "surfaces": {
            kind: _surface(session, kind, names, tools) for kind, names in _catalogued().items()
        },
        "reference_only": {
            "schemas": len(core.model_names()),
            "error_codes": len(errors.codes()["authority"]["statuses_by_code"]),
        },
        "tests": TESTS,
        "disabled_profiles": sorted({p for tool in tools for p in session.missing_profiles(tool)}),
        "left_out_on_purpose": _LEFT_OUT,
        "not_derivable": _NOT_DERIVABLE,
    }


@cache
def _catalogued() -> dict[str, list[str]]:
    return {
        "http": sorted(core_routes()),
        "python": list(source.public_functions()),
        "cli": [path.replace("/", " ") for path in commands.paths()],
    }


def _surface(session: Session, kind: str, names: Iterable[str], tools: list[Tool]) -> Json:
    reached: dict[str, list[Tool]] = {name: [] for name in names}
    for tool in tools:
        its_kind, _, name = tool.surface.partition(":")
        if its_kind == kind:
            reached[_defined_at(name) if kind == "python" else name].append(tool)
    return _counts(session, reached) | {"no_tool": [name for name in reached if not reached[name]]}


def _defined_at(target: str) -> str:
    module, _, name = target.partition(":")
    return f"{getattr(importlib.import_module(module), name).__module__}:{name}"


def _counts(session: Session, reached: dict[str, list[Tool]]) -> Json:
    groups = reached.values()
    return {
        "catalogued": len(groups),
        "executable": sum(map(bool, groups)),
        "enabled": sum(any(not session.missing_profiles(tool) for tool in g) for g in groups),
        "tested": sum(any(tool.name.startswith(tuple(TESTS)) for tool in g) for g in groups),
    }
