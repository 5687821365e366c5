"""The gate for reading files that hold secrets, and the guard against writing over them."""

import errno
import os
import re
import shlex
import stat
from pathlib import Path
from typing import BinaryIO

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.base.ids import KEY_SIZE
from netmesh.base.limits import MIB

MAX_SECRET_FILE = MIB
MOUNTED_SECRETS = Path("/run/secrets")
"""Where container engines mount secrets, with whatever owner and mode they have on the host."""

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

    A read-only mount under /run/secrets may have any owner and be readable by anyone: whoever
    mounted it chose who sees it. The checks are made on the open descriptor, so the file cannot be
    swapped after them.
    """
    with _open(path) as file:
        if not insecure_permissions:
            _require_safe(path, file.fileno())
        return files.read_bounded(file, path, MAX_SECRET_FILE)


def _open(path: Path) -> BinaryIO:
    try:
        return files.open_regular(path)
    except PermissionError:
        if not _is_mounted_secret(path):
            raise
        user = os.geteuid()
        reason = (
            f"user {user} cannot read it, because a mount keeps the host's owner and mode; on the "
            f"host, chown it to {user}, or chmod 644 it inside a directory of mode 700"
        )
        raise PermissionError(errno.EACCES, reason, str(path)) from None


def _require_safe(path: Path, descriptor: int) -> None:
    status = os.fstat(descriptor)
    flaw = _privacy_flaw(path, status)
    if flaw is None:
        return
    if not _is_mounted_secret(Path(f"/proc/self/fd/{descriptor}")):
        raise UsageError(flaw)
    if not os.fstatvfs(descriptor).f_flag & os.ST_RDONLY:
        raise UsageError(f"{flaw}, or else mount it read-only")
    if status.st_mode & stat.S_IWOTH:
        raise UsageError(
            f"any user of the host can replace the secret in {path}; chmod o-w it there"
        )


def _is_mounted_secret(path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(MOUNTED_SECRETS)


def _privacy_flaw(path: Path, status: os.stat_result) -> str | None:
    if status.st_uid != os.geteuid():
        return (
            f"{path} belongs to user {status.st_uid}, not to you ({os.geteuid()}); "
            "a file that holds secrets must be your own"
        )
    if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        return (
            f"{path} has permissions {stat.S_IMODE(status.st_mode):04o}, which let other users "
            f"at its secrets; run: chmod 600 {shlex.quote(str(path))}"
        )
    return None


def holds_key(path: Path) -> bool:
    """Whether a file looks like key material: an identity, a PSK, or a config with a PSK."""
    try:
        with files.open_regular(path) as file:
            data = file.read(MAX_SECRET_FILE)
    except FileNotFoundError:
        return False
    # A key that was saved as UTF-16 cannot be loaded, but it is still somebody's only copy.
    narrow = data.replace(b"\0", b"")
    is_audience = len(data) == 1 + 3 * KEY_SIZE and data[0] in (1, 2)
    return (
        is_audience
        or len(data) == KEY_SIZE
        or bool(_NAMED_KEY.search(narrow) or _BARE_KEY.fullmatch(narrow))
    )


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
