"""Identity files: flat TOML that only its owner can read.

The seed is the identity. The public values beside it are checked against it, so that a damaged
seed is an error and not silently somebody else.
"""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from netmesh.base import files, ids, paths, secret_files
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from netmesh.store.documents import TomlDocument, string

_KEYS = ("operator_id_hex", "seed_hex", "public_key_hex", "created_at", "note")


@dataclass(frozen=True)
class IdentityFile:
    identity: Identity
    created_at: str | None = None
    note: str | None = None

    @classmethod
    def generate(cls, note: str | None = None) -> Self:
        return cls(Identity.generate(), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), note)

    @classmethod
    def load(cls, path: str | Path, *, insecure_permissions: bool = False) -> Self:
        return cls._parse(_open(paths.expand(path), insecure_permissions))

    @classmethod
    def _parse(cls, document: TomlDocument) -> Self:
        def at(key: str) -> partial[int]:
            return partial(document.line_of, key)

        fields: dict[str, str] = {}
        for key in document.fields.keys() & _KEYS | {"seed_hex"}:
            with document.blame(at(key)):
                fields[key] = string(document.fields.get(key), key)
        with document.blame(at("seed_hex")):
            identity = Identity(ids.parse_hex(fields["seed_hex"], "seed_hex"))
        for key, parse, expected in (
            ("public_key_hex", ids.parse_hex, identity.entity_id),
            ("operator_id_hex", ids.parse_id, identity.origin_hash),
        ):
            with document.blame(at(key)):
                if key in fields and parse(fields[key], key) != expected:
                    raise UsageError(f"{key} does not match seed_hex; one of them is damaged")
        return cls(identity, fields.get("created_at"), fields.get("note"))

    def save(self, path: str | Path, *, replace: bool = False) -> None:
        """`replace` allows overwriting a sound identity file, or a file that holds no key."""
        import tomli_w

        path = paths.expand(path)
        if replace and not _is_identity_file(path):
            secret_files.refuse_if_key(path)
        values = (
            ids.format_id(self.identity.origin_hash),
            self.identity.seed.hex(),
            self.identity.entity_id.hex(),
            self.created_at,
            self.note,
        )
        fields = {key: value for key, value in zip(_KEYS, values, strict=True) if value is not None}
        files.write(path, tomli_w.dumps(fields).encode(), replace=replace)


def load_identity(path: str | Path, *, insecure_permissions: bool = False) -> Identity:
    """Read an identity file, as written by `net-mesh identity generate`.

    Raises `UsageError` if it is damaged or other users can reach it, and `OSError` if it cannot
    be read.
    """
    return IdentityFile.load(path, insecure_permissions=insecure_permissions).identity


def _open(path: Path, insecure_permissions: bool) -> TomlDocument:
    data = secret_files.read_secret(path, insecure_permissions=insecure_permissions)
    return TomlDocument(path, data, UsageError)


def _is_identity_file(path: Path) -> bool:
    """Other kinds of key file have a `seed_hex` too, beside keys of their own."""
    if not secret_files.holds_key(path):
        return False
    try:
        document = _open(path, insecure_permissions=True)
        IdentityFile._parse(document)
    except UsageError:
        return False
    return document.fields.keys() <= {*_KEYS, "version"}
