"""Where received content goes. It is built in a hidden sibling, and renamed into place whole.

.NAME.XXXXXXXX.partial/   ref  what is being received    manifest, content  as far as they have come
                          old  what `force` is replacing, between two renames
"""

import contextlib
import logging
import os
import stat
from pathlib import Path
from typing import Self

from netmesh.base import files, paths
from netmesh.base.errors import SdkError, UsageError
from netmesh.contracts.content_ref import Ref, digest
from netmesh.store import disk

log = logging.getLogger(__name__)

MANIFEST, CONTENT = b"manifest", b"content"
_FORMAT = 1


class Destination(contextlib.ExitStack):
    """Inside the block no other receive has it. What has arrived is kept for the next one."""

    def __init__(self, out: str | Path, *, is_tree: bool, force: bool) -> None:
        super().__init__()
        if not is_tree and str(out).endswith("/"):
            raise UsageError(f"{out} names a directory; name a file inside it")
        path = paths.expand(out).absolute()
        self.path = path = path.resolve() if path.name == ".." else path
        self.is_tree = is_tree
        self._force = force
        self.check()
        name = os.fsencode(path.name)
        self.partial = path.with_name(f".{path.name[:48]}.{digest(name)[:4].hex()}.partial")
        self.has_content = False
        """Whether anything in `partial` is worth keeping."""

    def check(self) -> os.stat_result | None:
        """Refuse to lose what is there, and return its status."""
        try:
            status = self.path.lstat()
        except FileNotFoundError:
            return None
        mode = status.st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            raise UsageError(f"{self.path} is a device, pipe or socket; name a file to create")
        if stat.S_ISDIR(mode) and not self.is_tree:
            raise UsageError(f"{self.path} is a directory; name a file inside it")
        if os.path.ismount(self.path):
            raise UsageError(f"{self.path} is a mount point; name a new path inside it")
        if stat.S_ISDIR(mode) and self.path.resolve() == _working_directory():
            # Whoever works in it would be left in the deleted one, and see nothing arrive.
            raise UsageError(f"{self.path} is the working directory; name a new path inside it")
        if not self._force and (not stat.S_ISDIR(mode) or any(self.path.iterdir())):
            raise UsageError(f"{self.path} exists already; pass --force to replace it")
        return status

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            is_ours = False
            with contextlib.suppress(FileExistsError):
                self.partial.mkdir(0o700)
                is_ours = True  # Whichever owner this file system shows.
            self.descriptor = stack.enter_context(
                disk.opened_directory(self.partial, os.O_NOFOLLOW)
            )
            status = os.fstat(self.descriptor)
            if not files.try_lock(self.descriptor) or not status.st_nlink:
                raise SdkError(
                    f"another process is receiving into {self.path}; wait for it, or change --out"
                )
            if not is_ours and status.st_uid != os.geteuid():
                raise SdkError(f"{self.partial} belongs to another user; choose another path")
            self.has_content = any(self.partial.iterdir())
            stack.callback(self._leave)
            old, content = self.partial / "old", self.partial / os.fsdecode(CONTENT)
            if content.exists() and os.path.lexists(old) and not os.path.lexists(self.path):
                disk.move(old, self.path)  # A run died between the two renames.
                self.check()
            self.push(stack.pop_all())
        return self

    def is_for(self, ref: Ref) -> bool:
        """Whether an earlier run began on this content."""
        marker = self.partial / "ref"
        return marker.exists() and marker.read_bytes() == self._label(ref)

    def begin(self, ref: Ref) -> None:
        """Drop what an earlier receive of something else has left."""
        disk.remove(self.partial / "old")
        if not self.is_for(ref):
            self.has_content = False
            for each in self.partial.iterdir():
                disk.remove(each)
            (self.partial / "ref").write_bytes(self._label(ref))

    @property
    def folds_names(self) -> bool:
        """Whether names that differ only in case are one name here."""
        return (self.partial / "REF").exists()

    def sync(self) -> None:
        if self.is_tree:
            disk.sync_file_system(self.descriptor)
        else:
            files.sync(self.partial / os.fsdecode(CONTENT))

    def commit(self) -> None:
        """A file or directory that is replaced passes on its permissions."""
        content, old = self.partial / os.fsdecode(CONTENT), self.partial / "old"
        existing = self.check()
        if existing and stat.S_IFMT(existing.st_mode) == stat.S_IFMT(content.stat().st_mode):
            content.chmod(existing.st_mode & 0o1777)
        moves_aside = existing and self.is_tree and self._force
        self.has_content = True
        if moves_aside:
            disk.move(self.path, old)
        try:
            disk.move(content, self.path)
        except OSError:
            if moves_aside:
                disk.move(old, self.path)
            raise
        self.has_content = False
        with contextlib.suppress(PermissionError):  # A drop box can be written and not read.
            files.sync(self.path.parent)

    def discard(self) -> None:
        """Remove the hidden sibling, which takes as long as it or what was replaced is large."""
        self.has_content = False
        try:
            disk.remove(self.partial)
        except OSError as error:
            log.warning("%s could not be removed: %s", self.partial, error.strerror)

    def _label(self, ref: Ref) -> bytes:
        return f"{_FORMAT} {'dir' if self.is_tree else 'blob'} {ref.id.hex()}".encode()

    def _leave(self) -> None:
        if self.has_content:
            log.warning("what has arrived is in %s; receive again to resume", self.partial)
        elif os.fstat(self.descriptor).st_nlink:
            self.discard()


def _working_directory() -> Path | None:
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None
