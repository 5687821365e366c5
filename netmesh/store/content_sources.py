"""Reads a file or a directory once, to get its ref and to stage it."""

import contextlib
import errno
import io
import logging
import os
import select
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

from netmesh.base import paths
from netmesh.base.errors import SdkError, UsageError
from netmesh.contracts import manifest
from netmesh.contracts.content_ref import BLOB_URI, CHUNK_SIZE, MAX_FILE_SIZE, Chunk, Ref
from netmesh.store import disk
from netmesh.store.content import ContentStore, Staging

log = logging.getLogger(__name__)

_REPLACED = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.EINVAL)


class SourceChanged(SdkError):
    def __init__(self, name: object) -> None:
        super().__init__(f"{name} changed while it was read, so nothing was staged; try again")


def send_blob(
    source: str | Path | bytes | bytearray | memoryview | BinaryIO,
    store: ContentStore | None = None,
) -> Ref:
    """The ref of a file, given by its path, as bytes or open. With a store, it is staged too."""
    with contextlib.ExitStack() as stack:
        name, before = "-", None
        if isinstance(source, str | Path):
            path = paths.expand(source)
            if path.is_dir():
                raise SdkError(f"{path} is a directory; send it with send-dir")
            name, source = str(path.absolute()), stack.enter_context(path.open("rb"))
        elif isinstance(source, bytes | bytearray | memoryview):
            source = io.BytesIO(source)
        elif isinstance(source, io.TextIOBase):
            raise UsageError("the file is open as text; open it with the mode 'rb'")
        # A member of a tar file has a `fileno` that raises AttributeError.
        with contextlib.suppress(io.UnsupportedOperation, AttributeError):
            before = os.fstat(source.fileno())
        staging = stack.enter_context(store.staging()) if store else None
        ref = _read(source, name, before, staging, BLOB_URI)
        if staging:
            staging.finish(ref, "blob", name, ref.size)
        return ref


def send_dir(source: str | Path, store: ContentStore | None = None) -> Ref:
    """The ref of a directory's manifest. With a store, the directory is staged too."""
    root = paths.expand(source)
    if not root.is_dir():
        raise UsageError(f"{root} is not a directory; a file is sent with send-blob")
    if store and Path(os.path.realpath(store.path)).is_relative_to(root.resolve()):
        raise UsageError(f"the store {store.path} lies inside {root}; choose one outside it")
    with contextlib.ExitStack() as stack:
        staging = stack.enter_context(store.staging()) if store else None
        entries: list[manifest.Entry] = []
        for entry in _walk(root, stack.enter_context(disk.opened_directory(root)), staging):
            entries.append(entry)
            manifest.check_count(len(entries))
        encoded = manifest.encode(entries)
        manifest.check_size(len(encoded))
        ref = _read(io.BytesIO(encoded), "the manifest", None, staging)
        if staging:
            size = sum(entry.ref.size for entry in entries if isinstance(entry, manifest.File))
            staging.finish(ref, "dir", str(root.absolute()), size)
        return ref


def _walk(
    root: Path, directory: int, staging: Staging | None, prefix: bytes = b""
) -> Iterator[manifest.Entry]:
    """By descriptors, so that a name that turns into a symlink leads nowhere else."""
    before = os.fstat(directory)
    for name in os.listdir(directory):
        manifest.check_path(path := prefix + os.fsencode(name))
        shown = f"{root}/{os.fsdecode(path)}"
        try:
            mode = os.stat(name, dir_fd=directory, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                yield manifest.Symlink(path, os.fsencode(os.readlink(name, dir_fd=directory)))
                continue
            if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
                log.warning("leaving out %s: it is not a file, a directory or a symlink", shown)
                continue
            opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        except OSError as error:
            if error.errno in _REPLACED:
                raise SourceChanged(shown) from None
            raise OSError(error.errno, error.strerror, shown) from None
        try:
            if (status := os.fstat(opened)).st_mode != mode:
                raise SourceChanged(shown)
            if stat.S_ISDIR(mode):
                yield manifest.Directory(path, mode)
                yield from _walk(root, opened, staging, path + b"/")
            else:
                with open(opened, "rb", closefd=False) as file:
                    yield manifest.File(path, mode, _read(file, shown, status, staging))
        finally:
            os.close(opened)
    if _has_changed(directory, before):
        raise SourceChanged(root / os.fsdecode(prefix))


def _read(
    file: BinaryIO,
    name: str,
    before: os.stat_result | None,
    staging: Staging | None,
    uri: bytes | None = None,
) -> Ref:
    """Without a `uri`, the ref has one made from the hash of the whole content."""
    before = before if before and stat.S_ISREG(before.st_mode) else None
    chunks: list[Chunk] = []
    whole = None
    while (data := _next_chunk(file)) or not chunks:
        if max(before.st_size if before else 0, len(chunks) * CHUNK_SIZE + 1) > MAX_FILE_SIZE:
            raise UsageError(f"{name} is larger than the 1 TiB that a file may be")
        if before and _has_changed(file.fileno(), before):
            raise SourceChanged(name)
        hasher = blake3(data)
        chunks.append(Chunk(hasher.digest(), len(data)))
        if uri is None:
            whole = whole.update(data) if whole else hasher
        if staging:
            staging.put(chunks[-1].hash, data)
        if len(data) < CHUNK_SIZE:
            break
    if before and _has_changed(file.fileno(), before):
        raise SourceChanged(name)
    return Ref(tuple(chunks), f"mesh://{whole.hexdigest()}".encode() if whole else uri or b"")


def _next_chunk(file: BinaryIO) -> bytes:
    """An unbuffered pipe or socket gives less than is asked for, and a non-blocking one None."""
    parts, wanted = [], CHUNK_SIZE
    while wanted:
        part: bytes | None = file.read(wanted)
        if part is None:
            select.select([file], [], [])
        elif part:
            parts.append(part)
            wanted -= len(part)
        else:
            break
    return b"".join(parts)


def _has_changed(descriptor: int, before: os.stat_result) -> bool:
    now = os.fstat(descriptor)
    return (now.st_size, now.st_ctime_ns) != (before.st_size, before.st_ctime_ns)
