"""Read-only access to the files under one directory.

A path is opened one name at a time from the root, and no link is followed, so neither a path nor a
change to the tree during a call leads outside it.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from netmesh.genesis.server.errors import ToolError, invalid_argument

MAX_ENTRIES = 4096
MAX_DEPTH = 16

# Without O_NONBLOCK, opening a pipe would wait for a writer.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Workspace:
    """For one call, which may read `limit` bytes in all. `field` names the argument in errors."""

    def __init__(self, root: Path, limit: int) -> None:
        self._root = root
        self._limit = limit
        self._bytes = self._entries = 0

    def file(self, path: str, field: str) -> bytes:
        with self._open(path, field) as descriptor:
            return self._read(descriptor, field)

    def files(self, path: str, field: str) -> dict[str, bytes]:
        """What is under a directory, by relative path. A lone file has the path ""."""
        with self._open(path, field) as descriptor:
            return dict(self._walk(descriptor, (), field))

    @contextmanager
    def _open(self, path: str, field: str) -> Iterator[int]:
        names = [name for name in path.split("/") if name not in ("", ".")]
        if path.startswith("/") or ".." in names or "\\" in path or "\0" in path:
            raise invalid_argument(field, "must be a relative path in the workspace, without ..")
        try:
            with ExitStack() as opened:
                descriptor = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
                opened.callback(os.close, descriptor)
                for name in names:
                    descriptor = os.open(name, _READ, dir_fd=descriptor)
                    opened.callback(os.close, descriptor)
                yield descriptor
        except OSError as error:
            is_link = error.errno == errno.ELOOP
            reason = "a symbolic link is never followed" if is_link else error.strerror
            raise invalid_argument(field, f"cannot be read in the workspace: {reason}") from None

    def _walk(
        self, descriptor: int, names: tuple[str, ...], field: str
    ) -> Iterator[tuple[str, bytes]]:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            yield "/".join(names), self._read(descriptor, field)
            return
        with os.scandir(descriptor) as entries:
            for entry in entries:
                self._entries += 1
                if self._entries > MAX_ENTRIES or len(names) >= MAX_DEPTH:
                    reason = f"holds over {MAX_ENTRIES} entries, or is over {MAX_DEPTH} deep"
                    raise ToolError("input_too_large", f"{field}: {reason}", field=field)
                child = os.open(entry.name, _READ, dir_fd=descriptor)
                try:
                    yield from self._walk(child, (*names, entry.name), field)
                finally:
                    os.close(child)

    def _read(self, descriptor: int, field: str) -> bytes:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise invalid_argument(field, "is not a regular file")
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            data = file.read(self._limit - self._bytes + 1)
        self._bytes += len(data)
        if self._bytes > self._limit:
            message = f"{field}: this call's files exceed max_input_bytes ({self._limit})"
            raise ToolError("input_too_large", message, field=field)
        return data
