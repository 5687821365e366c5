"""The forwarding policy: which named secret may go where, as which header. It holds no value."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from netmesh.base import files, paths
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.store.documents import FORMAT_VERSION, Document, check_version, string
from netmesh.store.json_store import MAX_STORE, Record

STORE_VARIABLE = "NET_MESH_FORWARDING_STORE"
COOKIES = ("cookie", "set-cookie")


class Grant(NamedTuple):
    ref: str
    header: str
    providers: list[str] | str
    """A bare word, such as `any`, names no provider that a secret goes to."""
    capabilities: list[str]
    purpose: str | None = None


class Policy(NamedTuple):
    enabled: bool
    secrets: list[Grant]
    plain: list[Grant]
    """The Rust `net-mesh` has these in its format. They are kept, and nothing is sent for them."""


def parse_ref(text: str) -> str:
    """The error does not quote it, since a value may have been typed in its place."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,63}", text):
        raise UsageError(
            "a ref is a label such as github-token, never the secret: up to 64 lower-case "
            "letters, digits and `._-`, starting with a letter or digit"
        )
    return text


def default_path() -> Path:
    named = os.environ.get(STORE_VARIABLE, "").strip()
    return paths.expand(named) if named else paths.pin_store().with_name("forwarding.json")


class ForwardingStore:
    """Every method reads the file afresh. A change returns whether it changed anything."""

    def __init__(self, path: str | Path) -> None:
        self.path = paths.expand(path)

    def read(self) -> Policy:
        return self._load()[1]

    def switch(self, enabled: bool) -> bool:
        with self._edit() as section:
            was, section["enabled"] = section["enabled"], enabled
        return bool(was != enabled)

    def allow(self, grant: Grant) -> None:
        """Replace whatever the ref was allowed before."""
        scope = {"providers": grant.providers, "capabilities": grant.capabilities}
        entry: Record = {"header": grant.header, "allow": scope}
        entry |= {} if grant.purpose is None else {"purpose": grant.purpose}
        entry |= {"allow_cookie": True} if grant.header in COOKIES else {}
        with self._edit() as section:
            section["secrets"] = dict(sorted((section["secrets"] | {grant.ref: entry}).items()))

    def remove(self, ref: str) -> bool:
        with self._edit() as section:
            return section["secrets"].pop(ref, None) is not None

    @contextmanager
    def _edit(self) -> Iterator[Record]:
        self._load()  # A wrong path is refused before it gets a lock file.
        with files.lock(self.path):
            fields, _ = self._load()
            before = deepcopy(fields)
            yield fields["forwarding"]
            if fields != before:
                data = json.dumps(fields, indent=2, ensure_ascii=False).encode()
                if len(data) > MAX_STORE:
                    raise NetMeshError(f"{self.path} is full: a store holds {MAX_STORE} bytes")
                files.write(self.path, data)

    def _load(self) -> tuple[Record, Policy]:
        try:
            with files.open_regular(self.path) as file:
                data = files.read_bounded(file, self.path, MAX_STORE)
        except FileNotFoundError:
            data = b"{}"
        document = Document(self.path, data, NetMeshError)
        try:
            fields = _object(json.loads(document.text), "the file")
            if fields.keys() - {"schema_version"} and "forwarding" not in fields:
                raise UsageError('expected an object with "forwarding" in it')
            fields = {"schema_version": FORMAT_VERSION, "forwarding": {}} | fields
            check_version({"version": fields["schema_version"]})
            empty = {"enabled": False, "secrets": {}, "plain_headers": {}}
            section: Record = empty | _object(fields["forwarding"], "forwarding")
            return fields | {"forwarding": section}, _policy(section)
        except UsageError as error:
            raise document.fault(1, str(error)) from None
        except json.JSONDecodeError as fault:
            raise document.fault(fault.lineno, f"not valid JSON: {fault.msg}") from None
        except (ValueError, RecursionError):
            raise document.fault(1, "a number is too long or the nesting too deep") from None


def _policy(section: Record) -> Policy:
    if not isinstance(section["enabled"], bool):
        raise UsageError("enabled must be true or false")
    secrets, plain = (sorted(_object(section[k], k).items()) for k in ("secrets", "plain_headers"))
    return Policy(
        section["enabled"],
        [_grant(parse_ref(ref), _object(entry, ref)) for ref, entry in secrets],
        [
            _grant(name, _object(entry, "a header") | {"header": name}, True)
            for name, entry in plain
        ],
    )


def _grant(ref: str, entry: Record, is_plain: bool = False) -> Grant:
    header = string(entry.get("header"), f"the header of {ref}").strip().lower()
    if header in COOKIES and not is_plain and entry.get("allow_cookie") is not True:
        raise UsageError(f"{ref} forwards a cookie without allow_cookie")
    scope, purpose = _object(entry.get("allow", {}), "allow"), entry.get("purpose")
    providers = scope.get("providers", [])
    return Grant(
        ref,
        header,
        providers if isinstance(providers, str) else _strings(providers, "providers"),
        _strings(scope.get("capabilities", []), "capabilities"),
        None if purpose is None else string(purpose, "purpose"),
    )


def _object(value: Any, name: str) -> Record:
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be an object")
    return value


def _strings(value: Any, name: str) -> list[str]:
    if not isinstance(value, list):
        raise UsageError(f"{name} must be a list")
    return [string(each, f"each of {name}") for each in value]
