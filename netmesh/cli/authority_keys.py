"""The keys that sign credentials. Each loader refuses every other kind of key."""

from pathlib import Path

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from netmesh.store.root_key_file import ORG_KEY, SUBNET_KEY, load_key


def load_org_key(path: str | Path, insecure_permissions: bool = False) -> Identity:
    return load_key(path, ORG_KEY, insecure_permissions)


def load_subnet_key(path: str | Path, insecure_permissions: bool = False) -> Identity:
    return load_key(path, SUBNET_KEY, insecure_permissions)


def require_root(key: Identity, path: str, named: str, what: str) -> None:
    """`named` is the root's id as the user gave it, in `what`."""
    if ids.parse_hex(named, what) != key.entity_id:
        raise UsageError(f"{what} does not match the key in {path}, which is {key.entity_id.hex()}")
