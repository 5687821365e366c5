"""Bounded reads, durable writes and locks.

A write is whole or absent, even across a crash. It follows symbolic links, so that a linked file
stays linked, and touches nothing but regular files. Failures are `OSError`s that name the file.
"""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PRIVATE = 0o600
PUBLIC = 0o644
LOCK_TIMEOUT = 10.0
_TICK_NS = 20_000_000


def open_regular(path: Path) -> BinaryIO:
    """Open a file for reading, and refuse a directory, pipe or device."""
    # Without O_NONBLOCK, opening a pipe would wait for a writer.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise _not_regular(path)
    return os.fdopen(descriptor, "rb")


def read_bounded(file: BinaryIO, path: Path, limit: int) -> bytes:
    data = file.read(limit + 1)
    if len(data) > limit:
        raise OSError(errno.EFBIG, f"larger than {limit} bytes", str(path))
    return data


def write(
    path: Path, data: bytes | Iterable[bytes], *, mode: int = PRIVATE, replace: bool = True
) -> None:
    """Write `data`. Without `replace`, raise `FileExistsError` if the name is taken."""
    if replace and path.exists() and not path.is_file():
        raise _not_regular(path)
    target = _real(path) if replace else path
    _make_parents(target, mode)
    staged = target.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        with os.fdopen(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            staged.replace(target)
        else:
            # Unlike a rename, a link fails if another process took the name meanwhile.
            os.link(staged, target)
        sync(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if staged.exists():
            staged.unlink()


def stamp(*paths: Path) -> object:
    """Differs after any of them is written, or a file is written into one that is a directory."""
    times = [path.stat().st_mtime_ns for path in paths if path.exists()]
    # A second change within one tick of the file system's clock would leave no trace.
    is_settled = all(abs(time.time_ns() - each) > _TICK_NS for each in times)
    return times if is_settled else object()


def remove(*paths: Path) -> None:
    """Remove those that exist, in order and durably."""
    for path in filter(os.path.lexists, paths):
        path.unlink(missing_ok=True)
        sync(path.parent)


@contextmanager
def lock(path: Path, timeout: float = LOCK_TIMEOUT) -> Iterator[None]:
    """Hold `<path>.lock` against other threads and processes. A holder's death releases it."""
    lock_path = Path(f"{_real(path)}.lock")
    _make_parents(lock_path, PRIVATE)
    descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, PRIVATE)
    try:
        deadline = time.monotonic() + timeout
        while not try_lock(descriptor):
            if time.monotonic() >= deadline:
                reason = f"another process has held this lock for {timeout:g} s"
                raise OSError(errno.EBUSY, reason, str(lock_path))
            time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    # flock has no timeout of its own, and a stopped process must not hang every other one.
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _real(path: Path) -> Path:
    # Path.resolve raises RuntimeError on a loop of links before Python 3.13.
    return Path(os.path.realpath(path))


def _make_parents(path: Path, file_mode: int) -> None:
    try:
        path.parent.mkdir(0o700 if file_mode == PRIVATE else 0o777, parents=True, exist_ok=True)
    except FileExistsError:
        raise OSError(errno.ENOTDIR, "not a directory", str(path.parent)) from None


def sync(path: Path) -> None:
    """Flush a file, or the names in a directory."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _not_regular(path: Path) -> OSError:
    return OSError(errno.EINVAL, "not a regular file", str(path))
