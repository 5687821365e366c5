"""A file that holds a pre-shared key: 64 hex digits, or 32 raw bytes."""

from pathlib import Path

from netmesh.base import files, paths
from netmesh.base.errors import UsageError
from netmesh.base.ids import KEY_SIZE, parse_hex
from netmesh.base.secret_files import read_secret
from netmesh.store.documents import Document


def load_psk(path: str | Path) -> bytes:
    """Raises `UsageError` if the file is damaged or other users can reach it, else `OSError`."""
    path = paths.expand(path)
    data = read_secret(path)
    # 32 bytes of printable text are half a key in hex, or a password; neither is a random key.
    if len(data) == KEY_SIZE and not all(byte in b"\t\n\r" or 32 <= byte < 127 for byte in data):
        return data
    document = Document(path, data, UsageError)
    with document.blame(lambda: 1):
        return parse_hex(document.text, "the PSK")


def save_psk(path: Path, psk: bytes, *, replace: bool = False) -> None:
    files.write(path, psk.hex().encode() + b"\n", replace=replace)
