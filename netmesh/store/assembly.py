"""Builds files from chunks that come in any order, inside a destination's hidden sibling.

There is no journal. A chunk that an earlier run wrote counts if it still has its hash.
"""

import os
import stat
import unicodedata
from collections.abc import Iterable, Sequence

from netmesh.contracts import manifest
from netmesh.contracts.content_ref import CHUNK_SIZE, Chunk, Ref, digest
from netmesh.contracts.manifest import Directory, Entry, File, Symlink
from netmesh.store import disk

_KEPT_BITS = 0o1777
"""Neither setuid nor setgid."""
_WHILE_BUILDING = 0o600
_UNDER_UMASK = -1


class Assembly:
    """Takes entries as `manifest.decode` returns them, with paths below the directory `root`."""

    def __init__(self, root: int, entries: Sequence[Entry]) -> None:
        self.root = root
        self.entries = entries
        self.places: dict[Chunk, list[tuple[File, int]]] = {}
        """For each chunk that is still to be written somewhere: the files, and the offsets."""
        self.size = 0
        self._is_fresh = True
        self._uncached = disk.UncachedWriter(CHUNK_SIZE)
        self._unmasked: set[int] = set()
        """Modes that a new file is seen to get without a further system call."""
        for entry in entries:
            if isinstance(entry, File):
                for index, chunk in enumerate(entry.ref.chunks):
                    place = entry, index * CHUNK_SIZE
                    if chunk in self.places:
                        self.places[chunk].append(place)
                    else:
                        self.places[chunk] = [place]  # Appending would reserve room for four.
                    self.size += chunk.size

    @classmethod
    def of_file(cls, root: int, name: bytes, ref: Ref) -> "Assembly":
        return cls(root, [File(name, _UNDER_UMASK, ref)])

    def weight(self, chunks: Iterable[Chunk]) -> int:
        """How many bytes of the content these chunks are yet to fill."""
        return sum(chunk.size * len(self.places[chunk]) for chunk in chunks)

    def reopen(self) -> None:
        """Undo the modes of an earlier `finish`, which may forbid reading and writing."""
        self._is_fresh = False
        for entry in self.entries:
            if _is_strict(entry) and self._exists(entry.path):
                assert not isinstance(entry, Symlink)
                os.chmod(entry.path, _building_mode(entry), dir_fd=self.root)

    def recover(self, chunks: Iterable[Chunk]) -> None:
        """Strike out the chunks that an earlier run wrote, and copy them to their other places."""
        for chunk in chunks:
            data, missing = None, []
            for file, offset in self.places[chunk]:
                if (found := self._read(file, offset, chunk)) is None:
                    missing.append((file, offset))
                else:
                    data = found
            if data is not None:
                self.places[chunk] = missing
                self.write([(chunk, data)])

    def make_directories(self) -> None:
        for entry in self.entries:
            if isinstance(entry, Directory) and not self._exists(entry.path):
                os.mkdir(entry.path, 0o700, dir_fd=self.root)

    def write(self, pieces: Iterable[tuple[Chunk, bytes | memoryview]]) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
        for chunk, data in pieces:
            for file, offset in self.places[chunk]:
                mode = 0o666 if file.mode == _UNDER_UMASK else _building_mode(file)
                descriptor = os.open(file.path, flags, mode, dir_fd=self.root)
                try:
                    if file.mode != _UNDER_UMASK and mode not in self._unmasked:
                        self._set_mode(descriptor, mode)
                    written = 0
                    if len(file.ref.chunks) > 1 and chunk.size == CHUNK_SIZE:
                        written = self._uncached.write(descriptor, data, offset)
                    while written < chunk.size:
                        written += os.pwrite(descriptor, data[written:], offset + written)
                finally:
                    os.close(descriptor)
            del self.places[chunk]

    def finish(self) -> None:
        """Symlinks come last, so nothing is ever written through one. Children precede parents."""
        for entry in reversed(self.entries):
            if isinstance(entry, Symlink):
                if not self._exists(entry.path):
                    os.symlink(entry.target, entry.path, dir_fd=self.root)
            elif isinstance(entry, Directory) or _is_strict(entry):
                os.chmod(entry.path, entry.mode & _KEPT_BITS, dir_fd=self.root)

    def _set_mode(self, descriptor: int, mode: int) -> None:
        status = os.fstat(descriptor)
        if stat.S_IMODE(status.st_mode) != mode:
            os.fchmod(descriptor, mode)
        elif self._is_fresh and not status.st_size:
            self._unmasked.add(mode)

    def _exists(self, path: bytes) -> bool:
        try:
            os.stat(path, dir_fd=self.root, follow_symlinks=False)
        except FileNotFoundError:
            return False
        return True

    def _read(self, file: File, offset: int, chunk: Chunk) -> bytes | None:
        try:
            descriptor = os.open(file.path, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=self.root)
        except FileNotFoundError:
            return None
        try:
            data = os.pread(descriptor, chunk.size, offset)
        finally:
            os.close(descriptor)
        # An empty file may have been created and not yet given its mode.
        return data if data and len(data) == chunk.size and digest(data) == chunk.hash else None


def refuse_folded_twins(entries: Iterable[Entry]) -> None:
    """For a file system on which names that differ in case or composition are one name."""
    seen: dict[str, bytes] = {}
    for entry in entries:
        folded = unicodedata.normalize("NFD", os.fsdecode(entry.path)).casefold()
        if (twin := seen.setdefault(folded, entry.path)) != entry.path:
            raise manifest.BadManifest(
                f"{os.fsdecode(twin)!r} and {os.fsdecode(entry.path)!r} would be one name on the "
                "destination's file system"
            )


def _building_mode(entry: File | Directory) -> int:
    return (
        stat.S_IRWXU if isinstance(entry, Directory) else entry.mode & _KEPT_BITS | _WHILE_BUILDING
    )


def _is_strict(entry: Entry) -> bool:
    """Whether its own mode would keep its owner from building it."""
    needed = stat.S_IRWXU if isinstance(entry, Directory) else _WHILE_BUILDING
    return not isinstance(entry, Symlink) and entry.mode & needed != needed
