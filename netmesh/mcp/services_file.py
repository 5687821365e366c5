"""The services file: the `mcpServers` JSON of MCP hosts, with `allow` added.

A fault in the file as a whole is an error. A fault in one entry breaks that entry alone, and never
widens who may call it. No message quotes an argument or the value of a variable.
"""

import json
import logging
import os
import re
from collections import Counter
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from netmesh.base import ids, paths
from netmesh.base.errors import UsageError
from netmesh.base.secret_files import read_secret
from netmesh.contracts.names import server_name
from netmesh.contracts.tool import Traits
from netmesh.mcp.definitions import suggests_credentials
from netmesh.mcp.native_publisher import NativeService
from netmesh.mcp.process import Command
from netmesh.mcp.publisher import Service
from netmesh.rpc.access import Access
from netmesh.store.documents import Document

log = logging.getLogger(__name__)

_SECTION = "mcpServers"
_KEYS = ("command", "python", "args", "env", "allow", "type", "disabled", "enabled")
_EXCLUDING = "exclude|disable|deny|denied|block|black|forbid|hid|ignore"
_SELECTING = f"{_EXCLUDING}|include|enable|allow|white|only|filter"
_TOOL_FILTER = re.compile(
    rf".*tools|(?=.*tool).*({_SELECTING}).*|({_SELECTING})list|(in|ex)cluded?|deny|filters?"
)


class BrokenService(NamedTuple):
    name: str
    problem: str


class _Object(dict[str, Any]):
    """Remembers its repeated keys, of which JSON would silently keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, count in Counter(k for k, _ in pairs).items() if count > 1]


def load_services(path: str | Path) -> list[Service | NativeService | BrokenService]:
    """The entries that are not disabled, in the file's order."""
    path = paths.expand(path)
    try:
        data, exposure = read_secret(path), None
    except UsageError as error:
        data, exposure = read_secret(path, insecure_permissions=True), str(error)
    entries = _entries(Document(path, data, UsageError))
    services: list[Service | NativeService | BrokenService] = []
    keys: dict[str, str] = {}
    for key, entry in entries.items():
        name = server_name(key)
        try:
            if key in entries.repeated:
                raise UsageError("the file has two entries of this name")
            if _is_disabled(entry):
                continue
            if keys.setdefault(name, key) != key:
                raise UsageError(f"{key!r} would be published under the name of {keys[name]!r}")
            services.append(_service(name, entry, exposure, path.absolute().parent))
        except UsageError as error:
            services.append(BrokenService(name, str(error)))
    return services


def _entries(document: Document) -> _Object:
    try:
        fields = json.loads(document.text, object_pairs_hook=_Object)
    except json.JSONDecodeError as fault:
        raise document.fault(fault.lineno, f"not valid JSON: {fault.msg}") from None
    except (ValueError, RecursionError):
        raise document.fault(1, "a number is too long or the nesting too deep") from None
    entries = fields.get(_SECTION) if isinstance(fields, _Object) else None
    if not isinstance(entries, _Object) or _SECTION in fields.repeated:
        raise document.fault(1, f'expected one "{_SECTION}" object, with an entry for each server')
    if "allow" in fields:
        raise document.fault(1, '"allow" belongs inside the entry of each server')
    return entries


def _is_disabled(entry: object) -> bool:
    if not isinstance(entry, _Object):
        return False
    for key in ("disabled", "enabled"):
        if not isinstance(entry.get(key, False), bool):
            raise UsageError(f'"{key}" must be true or false')
    return entry.get("disabled") is True or entry.get("enabled") is False


def _check_unknown_key(name: str, key: str, value: object) -> None:
    """To ignore a key that restricts would publish more than the file says."""
    letters = re.sub(r"[^a-z]", "", key[:60].lower())
    if _TOOL_FILTER.fullmatch(letters):
        keeps_every_tool = [] if re.search(_EXCLUDING, letters) else ["*"]
        if value != keeps_every_tool:
            raise UsageError(
                f"tool filters are not supported, and to ignore {key[:60]!r} would publish "
                "every tool of the server"
            )
    elif close := get_close_matches(key.lower(), _KEYS, n=1, cutoff=0.75):
        raise UsageError(f"unknown key {key!r}; did you mean {close[0]!r}?")
    else:
        log.warning("%s: ignoring the key %r", name, key[:60])


def _service(name: str, entry: object, exposure: str | None, home: Path) -> Service | NativeService:
    if not isinstance(entry, _Object):
        raise UsageError('its entry must be an object with a "command"')
    if entry.repeated:
        raise UsageError(f"its entry has the key {entry.repeated[0]!r} twice")
    if "url" in entry or entry.get("type", "stdio") != "stdio":
        raise UsageError('only stdio servers, which have a "command", can be published')
    for key, value in entry.items():
        if key not in _KEYS:
            _check_unknown_key(name, key, value)
    if "python" in entry:
        if any(entry.get(key) for key in ("command", "args", "env")):
            raise UsageError(
                'a "python" entry runs inside the node, so it takes no "command", "args" or "env"'
            )
        source = _word(entry["python"], '"python"')
        return NativeService(name, source, home, _access(entry.get("allow", [])), Traits())
    command = Command(_argv(entry), _env(entry.get("env")))
    if exposure and any(command.env.values()):
        raise UsageError(f'its "env" makes the file a secret, and {exposure}')
    traits = Traits("credentialed" if suggests_credentials(command.env) else "unknown")
    return Service(name, command, _access(entry.get("allow", [])), traits)


def _argv(entry: _Object) -> list[str]:
    command, args = entry.get("command"), entry.get("args")
    if not isinstance(command, str) or not command.strip():
        raise UsageError('it needs a "command": the program to run, in quotes')
    if not isinstance(args, list | None):
        raise UsageError('"args" must be a list')
    program = str(paths.expand(command)) if command.startswith("~") else command
    return [_word(program, '"command"'), *(_word(arg, 'each of "args"') for arg in args or ())]


def _env(env: object) -> dict[str, str]:
    if not isinstance(env, _Object | None):
        raise UsageError('"env" must be an object of names and values')
    variables = {}
    for name, value in (env or {}).items():
        if not name or "=" in name:
            raise UsageError('a name in "env" is empty or holds "="')
        variables[_word(name, 'a name in "env"')] = _word(value, f"the variable {name!r}")
    return variables


def _word(value: object, what: str) -> str:
    """Text that the operating system can pass to a program."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        raise UsageError(f"{what} must be text in quotes")
    try:
        if b"\0" not in os.fsencode(value):
            return value
    except UnicodeError:
        pass
    raise UsageError(f"{what} holds a character that no program can be given")


def _access(allow: object) -> Access:
    if isinstance(allow, str) and allow.strip().lower() == "members":
        return Access.PUBLIC
    if not isinstance(allow, list) or not all(type(each) in (str, int) for each in allow):
        raise UsageError('"allow" must be "members" or a list of ids')
    if "members" in allow:
        raise UsageError('to admit every member, write "allow": "members", without a list')
    return Access.allow(*(ids.parse_principal(str(each), 'each of "allow"') for each in allow))
