"""What writers of many or large files need of a file system."""

import ctypes
import errno
import fcntl
import functools
import mmap
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def opened_directory(path: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def sync_file_system(descriptor: int) -> None:
    """One flush, where an fsync of each of 10,000 files would take a minute."""
    if sys.platform == "linux":
        if _libc().syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    else:
        os.sync()


class UncachedWriter:
    """Writes aligned blocks of one size, one at a time, straight to the disk.

    The page cache costs a third of a receiver's processor time, and must be flushed anyway.
    """

    def __init__(self, size: int) -> None:
        self._size = size

    def write(self, descriptor: int, block: bytes | memoryview, offset: int) -> int:
        """Return how much was written, which is nothing where the file system cannot do this."""
        if sys.platform != "linux":
            return 0
        # Not os.posix_fallocate, which writes to every block of a file system without the call.
        _libc().fallocate(descriptor, 0, ctypes.c_int64(offset), ctypes.c_int64(self._size))
        self._aligned[:] = block
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_DIRECT)
            return os.pwrite(descriptor, self._aligned, offset)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return 0
        finally:
            fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)

    @functools.cached_property
    def _aligned(self) -> mmap.mmap:
        pages = mmap.mmap(-1, self._size, mmap.MAP_PRIVATE)
        if sys.platform == "linux":
            with suppress(OSError):  # Huge pages are quicker to pin, where the kernel has them.
                pages.madvise(mmap.MADV_HUGEPAGE)
        return pages


def require_room(descriptor: int, size: int, entries: int) -> None:
    """An entry is taken to waste half a block."""
    room = os.fstatvfs(descriptor)
    needed, free = size + entries * room.f_frsize // 2, room.f_bavail * room.f_frsize
    if room.f_blocks and needed > free:
        raise OSError(errno.ENOSPC, f"it needs {needed:,} more bytes, and {free:,} are free")
    if room.f_files and entries > room.f_favail:
        raise OSError(errno.ENOSPC, f"it needs {entries:,} inodes, and {room.f_favail:,} are free")


def told_of(path: Path, error: OSError) -> OSError:
    """The error of some inner file, as one of the path that the user knows."""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    reason = f"the disk is full: {error.strerror}" if is_full else error.strerror
    return OSError(error.errno, reason, str(path))


def make_writable(directory: Path) -> None:
    if (mode := directory.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        directory.chmod(mode | stat.S_IRWXU)


def move(source: Path, target: Path) -> None:
    """Rename, even a read-only directory, which the system refuses to give another parent."""
    mode = source.lstat().st_mode
    if not stat.S_ISDIR(mode) or mode & stat.S_IWUSR:
        source.rename(target)
        return
    make_writable(source)
    try:
        source = source.rename(target)
    finally:
        source.chmod(mode)


def remove(path: Path) -> None:
    """Remove whatever is here, even through read-only directories. Follows no symlink."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for _, names, _, parent in os.fwalk(path):
            for entry in os.scandir(parent) if names else ():
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry.name, 0o700, dir_fd=parent)
        shutil.rmtree(path)
