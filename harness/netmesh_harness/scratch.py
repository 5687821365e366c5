"""A lab's private directory, and the removal of those that killed runs have left."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from netmesh_harness import owner
from netmesh_harness.errors import HarnessError
from netmesh_harness.processes.family import Family

_PREFIX = "netmesh-lab-"


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """Not under pytest's own, whose paths are too long for a Unix socket."""
    try:
        made = tempfile.TemporaryDirectory(prefix=f"{_PREFIX}{owner.mark()}-")
    except OSError as error:
        raise HarnessError(
            f"cannot make the lab's directory: {error}; set TMPDIR to a writable one"
        ) from None
    with made as path:
        yield Path(path)


def sweep() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        if owner.is_abandoned(path.name.removeprefix(_PREFIX).partition("-")[0]) and _is_ours(path):
            for register in path.glob("*.pids"):
                Family(register).kill()
            shutil.rmtree(path, ignore_errors=True)


def _is_ours(path: Path) -> bool:
    try:
        return path.lstat().st_uid == os.getuid()
    except FileNotFoundError:  # Another run is sweeping too.
        return False
