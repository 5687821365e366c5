"""The key files of org roots and of subnet authorities and issuers.

They differ from identity files only in the names of their fields. No kind stands in for another,
so that a key meant to stay offline is not put to work on a node by mistake.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from netmesh.base import files, ids, paths, secret_files
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from netmesh.store.documents import TomlDocument, string
from netmesh.store.identity_file import IdentityFile


class KeyKind(NamedTuple):
    label: str
    public_field: str
    maker: str
    tag: str | None = None


ORG_KEY = KeyKind("an org key", "org_id_hex", "org keygen")
SUBNET_KEY = KeyKind("a subnet key", "entity_id_hex", "subnet keygen", "subnet-authority-key")
IDENTITY = KeyKind("an identity", "public_key_hex", "identity generate")


def load_key(path: str | Path, kind: KeyKind, insecure_permissions: bool = False) -> Identity:
    path = paths.expand(path)
    data = secret_files.read_secret(path, insecure_permissions=insecure_permissions)
    wanted = f"{kind.label}, which `net-mesh {kind.maker}` makes"
    if b"seed_hex" not in data.replace(b"\0", b""):
        raise UsageError(f"{path} has no seed_hex, so it is not {wanted}")
    document = TomlDocument(path, data, UsageError)
    if (found := _kind_of(document.fields)) != kind:
        raise UsageError(f"{path} holds {found.label}, not {wanted}")

    def field(name: str) -> bytes:
        with document.blame(lambda: document.line_of(name)):
            return ids.parse_hex(string(document.fields.get(name), name), name)

    key, public = Identity(field("seed_hex")), kind.public_field
    if public in document.fields and field(public) != key.entity_id:
        reason = f"{public} does not match seed_hex; one of them is damaged"
        raise document.fault(document.line_of(public), reason)
    return key


def save_key(path: Path, kind: KeyKind, file: IdentityFile, *, replace: bool = False) -> None:
    """`replace` allows overwriting a sound key of this kind, or a file that holds no key."""
    import tomli_w

    if replace and secret_files.holds_key(path):
        try:
            load_key(path, kind, insecure_permissions=True)
        except UsageError:
            secret_files.refuse_if_key(path)
    fields = {
        "kind": kind.tag,
        kind.public_field: file.identity.entity_id.hex(),
        "seed_hex": file.identity.seed.hex(),
        "created_at": file.created_at,
        "note": file.note,
    }
    text = tomli_w.dumps({name: value for name, value in fields.items() if value is not None})
    files.write(path, text.encode(), replace=replace)


def _kind_of(fields: Mapping[str, object]) -> KeyKind:
    if fields.get("kind") == SUBNET_KEY.tag:
        return SUBNET_KEY
    return next((each for each in (ORG_KEY, SUBNET_KEY) if each.public_field in fields), IDENTITY)
