"""The core's key files: `#` lines, then 32 bytes in base64. This imports no part of the core."""

import base64
from pathlib import Path

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.base.ids import KEY_SIZE
from netmesh.base.secret_files import MAX_SECRET_FILE, read_secret
from netmesh.crypto.identity import Identity
from netmesh.store.documents import Document

_PRIVATE_HEADER = "# Ed25519 Private Key"
_PUBLIC_HEADER = "# Ed25519 Public Key"


def encode(key: bytes) -> str:
    return base64.b64encode(key).decode()


def decode(text: str, what: str) -> bytes:
    try:
        key = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        key = b""
    if len(key) != KEY_SIZE:
        raise UsageError(f"{what} must be an Ed25519 key: {KEY_SIZE} bytes in base64")
    return key


def read_private(path: Path) -> Identity:
    return Identity(_parse(path, read_secret(path), _PUBLIC_HEADER, "private"))


def read_public(path: Path) -> bytes:
    with files.open_regular(path) as file:
        data = files.read_bounded(file, path, MAX_SECRET_FILE)
    return _parse(path, data, _PRIVATE_HEADER, "public")


def private_file(key: Identity) -> bytes:
    return f"{_PRIVATE_HEADER}\n{encode(key.seed)}\n".encode()


def public_file(key: bytes) -> bytes:
    return f"{_PUBLIC_HEADER}\n{encode(key)}\n".encode()


def _parse(path: Path, data: bytes, wrong_header: str, kind: str) -> bytes:
    lines = [line.strip() for line in Document(path, data, UsageError).text.splitlines()]
    # Both halves are 32 bytes, so only the header tells them apart.
    if wrong_header.lower() in map(str.lower, lines):
        raise UsageError(f"{path} is the wrong half of the pair; name the {kind} key's file")
    return decode("".join(line for line in lines if not line.startswith("#")), str(path))
