"""Where a join token comes from, and the file that one goes to."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from netmesh.base import files, paths, secret_files
from netmesh.base.errors import UsageError
from netmesh.base.limits import KIB
from netmesh.cli.options import argument

if TYPE_CHECKING:
    from netmesh.authority.invitation import Token

TokenArgument = Annotated[
    str,
    argument("TOKEN", "The token, `-` for stdin, or file:PATH. Other users can see an argument."),
]

_MAX_FILE = 64 * KIB


def read_token(source: str) -> "Token":
    from netmesh.authority.invitation import Token

    if source.strip() == "-":
        return Token.from_file(sys.stdin.buffer.read(_MAX_FILE) if sys.stdin else b"")
    if path := token_path(source):
        return load_token(path)
    if os.path.isfile(source):  # noqa: PTH113 (Path.is_file raises on a name as long as a token)
        raise UsageError(f"that is a file; to read the token from it, write file:{source}")
    return Token.parse(source)


def token_path(source: str) -> Path | None:
    """The path in `file:PATH`."""
    from netmesh.authority.invitation import TOKEN_PREFIX

    kind, _, name = source.strip().partition(":")
    if kind.lower() != "file":
        return None
    if TOKEN_PREFIX in name.lower():  # A path is logged.
        raise UsageError("file: takes the path of a file that holds the token, not the token")
    return paths.expand(name)


def load_token(path: Path) -> "Token":
    from netmesh.authority.invitation import Token

    try:
        return Token.from_file(_read(path))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def require_replaceable(path: Path) -> None:
    """A token may take the place of an earlier token, and of nothing else."""
    from netmesh.authority.invitation import TOKEN_PREFIX

    secret_files.refuse_if_key(path)
    if path.exists() and (data := _read(path).strip()):
        words = data.split()
        if len(words) > 1 or not words[0].startswith(TOKEN_PREFIX.encode()):
            raise UsageError(
                f"refusing to overwrite {path}: it holds something other than a token; "
                "choose another --out"
            )


def _read(path: Path) -> bytes:
    with files.open_regular(path) as file:
        return file.read(_MAX_FILE)
