"""The services file: the `mcpServers` JSON of MCP hosts, with `allow` added.

A fault in the file as a whole is an error. A fault in one entry breaks that entry alone, and never
widens who may call it. No message quotes an argument or the value of a variable.
"""

import logging
import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from netmesh.authority.rules import ViaAnchor, parse_callers
from netmesh.base import paths
from netmesh.base.durations import parse_duration
from netmesh.base.errors import UsageError
from netmesh.base.secret_files import read_secret
from netmesh.contracts.forwarding import forwardable_name
from netmesh.contracts.names import server_name
from netmesh.contracts.tool import Traits
from netmesh.mcp import host_file
from netmesh.mcp.definitions import suggests_credentials
from netmesh.mcp.host_file import Object, References
from netmesh.mcp.provider.service import NativeService, Right, Rules, Service
from netmesh.mcp.upstream.endpoint import Endpoint
from netmesh.mcp.upstream.process import Command
from netmesh.rpc.access import Access
from netmesh.store.documents import Document

log = logging.getLogger(__name__)

_URL = ("url", "serverUrl", "httpUrl")
_TYPE = ("type", "transport", "transportType")
_INCLUDE = ("includeTools", "allowedTools", "enabledTools", "tools")
_EXCLUDE = ("excludeTools", "disabledTools")
_PROCESS = ("command", "args", "env", "envFile", "cwd")
_KEYS = (
    *(*_PROCESS, *_URL, "headers", "acceptHeaders", "python", *_TYPE),
    *("disabled", "enabled", "substitutable"),
    *("allow", "rights", *_INCLUDE, *_EXCLUDE, "timeout", "toolTimeouts", "isolate", "restart"),
    *("governed", "disclose"),
)
_SPELLINGS = {key.lower(): key for key in _KEYS}
_HOSTS_OWN = ("alwaysAllow", "autoApprove", "description", "dev", "gallery", "version", "trust")
_EXCLUDING = "exclude|disable|deny|denied|block|black|forbid|hid|ignore"
_SELECTING = f"{_EXCLUDING}|include|enable|allow|white|only|filter"
_TOOL_FILTER = re.compile(
    rf".*tools|(?=.*tool).*({_SELECTING}).*|({_SELECTING})list|(in|ex)cluded?|deny|filters?"
)


class BrokenService(NamedTuple):
    name: str
    problem: str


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
            services.append(_service(name, entry, exposure, path))
        except UsageError as error:
            services.append(BrokenService(name, str(error)))
    return services


def _entries(document: Document) -> Object:
    fields = host_file.parse(document)
    if isinstance(fields, Object) and isinstance(fields.get("mcp"), Object):  # VS Code's settings.
        fields = fields if "mcpServers" in fields else fields["mcp"]
    if isinstance(fields, Object):
        keys = [key for key in (*fields, *fields.repeated) if key in ("mcpServers", "servers")]
        if "allow" in fields:
            raise document.fault(1, '"allow" belongs inside the entry of each server')
        if len(keys) == 1 and isinstance(entries := fields[keys[0]], Object):
            return entries
    raise document.fault(1, 'expected one "mcpServers" or "servers" object, with the servers in it')


def _switch(entry: Object, key: str, default: bool) -> bool:
    if not isinstance(value := entry.get(key, default), bool):
        raise UsageError(f'"{key}" must be true or false')
    return value


def _is_disabled(entry: object) -> bool:
    if not isinstance(entry, Object):
        return False
    return _switch(entry, "disabled", False) | (not _switch(entry, "enabled", True))


def _check_unknown_key(name: str, key: str, value: object) -> None:
    """To ignore a key that restricts would publish more than the file says."""
    letters = re.sub(r"[^a-z]", "", key[:60].lower())
    if "govern" in letters:
        raise UsageError(f"unknown key {key[:60]!r}; did you mean 'governed'?")
    if _TOOL_FILTER.fullmatch(letters):
        keeps_every_tool = [] if re.search(_EXCLUDING, letters) else ["*"]
        if value != keeps_every_tool:
            raise UsageError(
                f'{key[:60]!r} looks like a filter; write "includeTools" or "excludeTools"'
            )
    elif close := get_close_matches(key[:60].lower(), _SPELLINGS, n=1, cutoff=0.75):
        raise UsageError(f"unknown key {key!r}; did you mean {_SPELLINGS[close[0]]!r}?")
    else:
        log.warning("%s: ignoring the key %r", name, key[:60])


def _service(name: str, entry: object, exposure: str | None, file: Path) -> Service | NativeService:
    if not isinstance(entry, Object):
        raise UsageError('its entry must be an object with a "command" or a "url"')
    if entry.repeated:
        raise UsageError(f"its entry has the key {entry.repeated[0]!r} twice")
    for key, value in entry.items():
        if key not in _KEYS and key not in _HOSTS_OWN:
            _check_unknown_key(name, key, value)
    access, rules = _access(entry.get("allow", [])), _rules(entry)
    isolate, restart = _switch(entry, "isolate", False), _switch(entry, "restart", True)
    accepted = sorted(map(forwardable_name, _words(entry.get("acceptHeaders", []), "the headers")))
    if accepted and not any(key in entry for key in _URL):
        raise UsageError('"acceptHeaders" needs a "url": a forwarded header goes only into HTTP')
    is_equivalent = _switch(entry, "substitutable", False)
    traits = Traits(substitutability="provider_equivalent" if is_equivalent else "provider_local")
    if "python" in entry:
        if isolate or any(entry.get(key) for key in (*_PROCESS, *_URL)):
            raise UsageError(
                'a "python" entry runs inside the node, so it takes no "command", "args" or "env", '
                'and no "envFile", "cwd", "url" or "isolate"'
            )
        source = _word(entry["python"], '"python"')
        return NativeService(name, source, file.absolute().parent, access, traits, rules)
    references = References(file)
    server: Command | Endpoint
    if _is_remote(entry):
        url = next(_word(entry[key], f'"{key}"') for key in _URL if key in entry)
        headers = _variables(entry, "headers", references, exposure)
        lowered = {key.lower(): value.strip() for key, value in headers.items()}
        url = references.expand(url).strip()
        server = Endpoint(url, lowered, tuple(accepted), filled_in=tuple(references.filled_in))
        names = [*headers, *accepted]
    else:
        server = _command(entry, references, exposure)
        names = [*server.env]
    if suggests_credentials(names):
        traits = Traits("credentialed", traits.substitutability)
    return Service(name, server, access, traits, rules, isolate, restart)


def _is_remote(entry: Object) -> bool:
    is_remote = any(key in entry for key in _URL)
    declared = next((entry[key] for key in _TYPE if key in entry), "")
    kind = re.sub(r"[-_]|streamable", "", str(declared).lower())
    if kind == "sse":
        raise UsageError("the HTTP+SSE transport is not supported; give its Streamable HTTP URL")
    if kind not in (("", "http", "remote") if is_remote else ("", "stdio", "local")):
        raise UsageError('"type" must be "stdio" with a "command", or "http" with a "url"')
    if any(entry.get(key) for key in (_PROCESS if is_remote else ["headers"])):
        raise UsageError('"url" and "headers" go together, and without the keys of a "command"')
    return is_remote


def _command(entry: Object, references: References, exposure: str | None) -> Command:
    command, args, cwd = entry.get("command"), entry.get("args"), entry.get("cwd")
    if not isinstance(command, str) or not command.strip():
        raise UsageError('it needs a "command": the program to run, in quotes')
    if not isinstance(args, list | None):
        raise UsageError('"args" must be a list')
    program = str(paths.expand(command)) if command.startswith("~") else command
    words = [_word(program, '"command"'), *(_word(arg, 'each of "args"') for arg in args or ())]
    env: dict[str, str] = {}
    for each in _words(entry.get("envFile", []), '"envFile"'):
        env |= host_file.read_env_file(references.path(each))
    env |= _variables(entry, "env", references, exposure)
    argv = [_word(references.expand(word), "an argument") for word in words]
    filled_in = tuple(references.filled_in)
    return Command(argv, env, str(references.path(_word(cwd, '"cwd"'))) if cwd else None, filled_in)


def _variables(
    entry: Object, key: str, references: References, exposure: str | None
) -> dict[str, str]:
    if not isinstance(given := entry.get(key), Object | None):
        raise UsageError(f'"{key}" must be an object of names and values')
    variables = {}
    for name, value in (given or {}).items():
        if not name or "=" in name:
            raise UsageError(f'a name in "{key}" is empty or holds "="')
        if value is None:  # VS Code's way to leave one unset.
            continue
        what = f"the variable {name!r}"
        text = _word(str(value).lower() if isinstance(value, bool | float) else value, what)
        if exposure and host_file.has_literal_secret(text):
            raise UsageError(f'its "{key}" makes the file a secret, and {exposure}')
        variables[_word(name, f'a name in "{key}"')] = _word(references.expand(text), what)
    return variables


def _rules(entry: Object) -> Rules:
    includes = [_words(entry[key], f'"{key}"') for key in _INCLUDE if key in entry]
    if len(includes) > 1:
        raise UsageError('it has two lists of tools to include; keep "includeTools"')
    exclude = tuple(word for key in _EXCLUDE for word in _words(entry.get(key, []), f'"{key}"'))
    if not isinstance(rights := entry.get("rights", []), list):
        raise UsageError('"rights" must be a list')
    if not isinstance(timeouts := entry.get("toolTimeouts", {}), dict):
        raise UsageError('"toolTimeouts" must be an object of patterns and durations')
    if isinstance(governed := entry.get("governed", []), bool):
        governed = ["*"] if governed else []
    return Rules(
        includes[0] if includes else ("*",),
        exclude,
        tuple(map(_right, rights)),
        parse_timeout(entry["timeout"], '"timeout"') if "timeout" in entry else None,
        tuple((key, parse_timeout(each, '"toolTimeouts"')) for key, each in timeouts.items()),
        _words(governed, '"governed"'),
        _words(entry.get("disclose", []), '"disclose"'),
    )


def _right(right: object) -> Right:
    if not isinstance(right, Object) or right.keys() != {"allow", "tools"} or right.repeated:
        raise UsageError('each of "rights" must be an object with "allow" and "tools"')
    return Right(_access(right["allow"]), _words(right["tools"], '"tools"'))


def parse_timeout(value: object, what: str) -> float:
    """A bare number is seconds."""
    if not (seconds := parse_duration(str(value), what)):
        raise UsageError(f"{what} must be above zero")
    return seconds


def _words(value: object, what: str) -> tuple[str, ...]:
    listed = value if isinstance(value, list) else [value]
    return tuple(_word(each, f"each of {what}").strip() for each in listed)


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
    named = [parse_callers(str(each), 'each of "allow"') for each in allow if each != "members"]
    if "members" not in allow:
        return Access.allow(*named)
    if not named or not all(isinstance(each, ViaAnchor) for each in named):
        raise UsageError('to admit every member, write "allow": "members", without a list')
    return Access.allow(*named) | Access.PUBLIC
