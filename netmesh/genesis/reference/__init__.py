"""The server's resources and prompts. What they say of the core is read from the installed one."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from netmesh.genesis.reference import commands, core, coverage, errors, setup
from netmesh.genesis.reference.prompts import PROMPTS
from netmesh.genesis.server.errors import ToolError
from netmesh.genesis.server.session import Session
from netmesh.genesis.server.tool import Resource

__all__ = ["PROMPTS", "TEMPLATES", "read", "resources"]

SCHEME = "genesis-mesh://"

_FIXED: dict[str, tuple[str, Callable[[Session], Any]]] = {
    "coverage": ("What of the core is catalogued, executable and tested.", coverage.report),
    "compatibility": ("The installed core's version and digest.", lambda _: setup.compatibility()),
    "configuration": ("Profiles, signers, authorities and limits.", setup.configuration),
    "errors": ("The error codes of an authority and of this server.", lambda _: errors.codes()),
    "rules": ("The signed form of records, gates and refusal reasons.", lambda _: core.rules()),
    "packages": ("The core's packages and dependencies.", lambda _: core.packages()),
    "schema": ("The URI of each record's schema.", lambda _: _index("schema", core.model_names())),
    "cli": ("The URI of each of the core's commands.", lambda _: _index("cli", commands.paths())),
}

TEMPLATES = (
    Resource(
        f"{SCHEME}schema/{{+model}}",
        "schema",
        "The JSON Schema of MODULE:MODEL. A record that fits it is not thereby authentic.",
    ),
    Resource(
        f"{SCHEME}cli/{{+command}}",
        "cli",
        "The syntax and options of one of the core's commands, such as trust/delegate/verify.",
    ),
)
_FAMILIES: dict[str, Callable[[str], Any]] = {"schema": core.schema, "cli": commands.reference}


def resources(_: Session) -> list[Resource]:
    return [Resource(SCHEME + name, name, description) for name, (description, _) in _FIXED.items()]


def read(session: Session, uri: str) -> Any:
    name, _, member = unquote(uri.removeprefix(SCHEME)).strip("/").partition("/")
    if not uri.startswith(SCHEME) or name not in (_FAMILIES if member else _FIXED):
        raise ToolError("not_found", f"the resources under {SCHEME} are {', '.join(_FIXED)}")
    found = _FAMILIES[name](member) if member else _FIXED[name][1](session)
    if found is None:
        raise ToolError("not_found", f"no such resource; {SCHEME}{name} lists them")
    return found


def _index(family: str, members: list[str]) -> list[str]:
    return [f"{SCHEME}{family}/{member}" for member in members]
