"""Tools that need no authority. Declaring them imports nothing of the core."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from netmesh.genesis.offline import allowlist
from netmesh.genesis.server.tool import Json, Tool

if TYPE_CHECKING:
    from netmesh.genesis.server.session import Call


def function_tool(name: str, summary: str, profiles: str, target: str, surface: str = "") -> Tool:
    """A tool generated from the signature of `target`, which is `MODULE:FUNCTION`."""
    schema, run = partial(_schema, target), partial(_run, target)
    return Tool(name, summary, frozenset(profiles.split()), schema, run, surface)


def _schema(target: str) -> Json:
    from netmesh.genesis.offline.function import load

    return load(target).schema()


def _run(target: str, call: "Call") -> Any:
    from netmesh.genesis.offline.function import load

    return load(target).run(call)


def _allowed(table: str, profile: str) -> Iterator[Tool]:
    for line in table.strip().splitlines():
        module, marked, summary = line.split(" ", 2)
        function = marked.removeprefix("*")
        name = f"gm_offline_{module.rpartition('.')[2]}_{function}"
        if function == marked:
            target = f"genesis_mesh.{module}:{function}"
            yield function_tool(name, summary, profile, target, f"python:{target}")
        else:
            yield function_tool(name, summary, profile, f"{__name__}.adapters:{function}")


def _local(name: str, command: str, summary: str) -> Tool:
    target = f"{__name__}.local:{name}"
    return function_tool(f"gm_local_{name}", summary, "local verify", target, f"cli:{command}")


TOOLS: tuple[Tool, ...] = (
    *_allowed(allowlist.VERIFYING, "verify"),
    *_allowed(allowlist.SIGNING, "sign"),
    _local("audit_verify", "audit verify", "Verify an audit pack in the workspace."),
    _local(
        "evidence_verify_export",
        "evidence verify-export",
        "Verify an evidence export in the workspace against a root key and held anchors.",
    ),
    _local(
        "trust_bundle_inspect",
        "trust-bundle inspect",
        "Summarise a trust bundle in the workspace and check its structure, not its authenticity.",
    ),
)
