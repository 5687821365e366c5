"""The gate for reading files that hold secrets, and the guard against writing over them."""

import os
import re
import shlex
import stat
from pathlib import Path

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.base.ids import KEY_SIZE
from netmesh.base.limits import MIB

MAX_SECRET_FILE = MIB

# These match bytes and not parsed documents, because a damaged key file may still be repairable.
_NAMED_KEY = re.compile(
    rb"""(seed|psk|operator_id|public_key)_hex["']?\s*=
    | (seed|psk|secret|private_key)(_hex|_b64)?["']?\s*[=:]\s*["']?[\w+/-]{32}
    | PRIVATE\ KEY-----""",
    re.IGNORECASE | re.VERBOSE,
)
_BARE_KEY = re.compile(rb"\W*((0x)?([0-9a-f]\s*){64}|[\w+/-]{43}=\s*)", re.IGNORECASE)


def read_secret(path: Path, *, insecure_permissions: bool = False) -> bytes:
    """Read a regular file that belongs to this user and that nobody else can reach.

    The checks are made on the open descriptor, so the file cannot be swapped after them.
    """
    with files.open_regular(path) as file:
        if not insecure_permissions:
            _require_private(path, os.fstat(file.fileno()))
        return files.read_bounded(file, path, MAX_SECRET_FILE)


def _require_private(path: Path, status: os.stat_result) -> None:
    if status.st_uid != os.geteuid():
        raise UsageError(
            f"{path} belongs to user {status.st_uid}, not to you ({os.geteuid()}); "
            "a file that holds secrets must be your own"
        )
    if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise UsageError(
            f"{path} has permissions {stat.S_IMODE(status.st_mode):04o}, which let other users "
            f"at its secrets; run: chmod 600 {shlex.quote(str(path))}"
        )


def holds_key(path: Path) -> bool:
    """Whether a file looks like key material: an identity, a PSK, or a config with a PSK."""
    try:
        with files.open_regular(path) as file:
            data = file.read(MAX_SECRET_FILE)
    except FileNotFoundError:
        return False
    # A key that was saved as UTF-16 cannot be loaded, but it is still somebody's only copy.
    narrow = data.replace(b"\0", b"")
    return len(data) == KEY_SIZE or bool(_NAMED_KEY.search(narrow) or _BARE_KEY.fullmatch(narrow))


def refuse_if_key(path: Path) -> None:
    if holds_key(path):
        raise UsageError(
            f"refusing to overwrite {path}: it looks like key material; "
            "choose another path, or move that file away yourself"
        )


def write_output(path: Path, data: bytes, *, mode: int = files.PUBLIC) -> None:
    """Write a command's output file, over anything but a key."""
    refuse_if_key(path)
    files.write(path, data, mode=mode)
