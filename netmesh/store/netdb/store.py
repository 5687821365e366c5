"""`NetDb`, the SDK's and the CLI's way into a store."""

import contextlib
import logging
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self

from netmesh.base import files, paths
from netmesh.base.errors import UsageError
from netmesh.store.netdb import snapshots
from netmesh.store.netdb.directory import FILE_NAME, Directory
from netmesh.store.netdb.operations import Memories, Tasks
from netmesh.store.netdb.records import checked_number
from netmesh.store.netdb.schema import MEMORIES, TASKS
from netmesh.store.netdb.snapshot_format import ABSENT, encode_memory, encode_task
from netmesh.store.netdb.table import Table

log = logging.getLogger(__name__)


class NetDb:
    """Tasks and memories in a directory, which any number of threads and processes may share.

    A write is on disk when it returns. The first one creates the store; without `create`, the
    directory must be there already. `timeout` is how many seconds to wait for another writer.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        origin: int = 0,
        create: bool = True,
        timeout: float = 120.0,
    ) -> None:
        self.path = paths.netdb() if path is None else paths.expand(path).absolute()
        if not (create or self.path.exists()):
            raise UsageError(
                f"the store {self.path} does not exist; name another with --store, or create a "
                "task or a memory first"
            )
        self._directory = Directory(self.path, checked_number(origin, "the origin"), timeout)
        self.tasks = Tasks(self._directory, TASKS)
        self.memories = Memories(self._directory, MEMORIES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._directory.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Make this thread's reads and writes one change, which an exception undoes."""
        with self._directory.transaction(write=True):
            yield

    def snapshot(
        self, path: str | Path, *, tasks: bool = True, memories: bool = True, replace: bool = False
    ) -> int:
        """Write the store as it is at one moment, and return the file's size."""
        target = paths.expand(path)
        if not (tasks or memories):
            raise UsageError("a snapshot must hold tasks, memories or both")
        if os.path.realpath(target).startswith(os.path.realpath(self.path / FILE_NAME)):
            raise UsageError(f"{target} is named like the store's own files; choose another name")
        taken = UsageError(f"{target} exists; pass --force to replace it")
        if target.exists() and not replace:
            raise taken
        with self._directory.transaction(write=False) as db:
            pieces = chain(
                snapshots.section(Table(db, TASKS), encode_task) if tasks else [ABSENT],
                snapshots.section(Table(db, MEMORIES), encode_memory) if memories else [ABSENT],
            )
            try:
                files.write(target, pieces, replace=replace)
            except FileExistsError:
                raise taken from None
        return target.stat().st_size

    def restore(self, path: str | Path, *, merge: bool = False, clear: bool = False) -> int:
        """Check a snapshot, load it in one transaction, and return the file's size.

        A store that has records needs `merge`, where the snapshot wins for each id that it
        holds, or `clear`, which first drops every task and memory.
        """
        with (
            contextlib.closing(snapshots.Staged(paths.expand(path))) as staged,
            self._directory.transaction(write=True, any_origin=clear) as db,
        ):
            tables = Table(db, TASKS), Table(db, MEMORIES)
            if clear:
                for table in tables:
                    table.clear()
            elif not all(table.is_empty() for table in tables):
                if not merge:
                    raise UsageError(
                        f"the store {self.path} is not empty; pass --force to merge the snapshot "
                        "into it, or --clear to replace it"
                    )
                log.warning(
                    "merging into %s: the snapshot replaces the records whose ids it holds, and "
                    "the others stay",
                    self.path,
                )
            staged.apply(db, TASKS)
            staged.apply(db, MEMORIES)
            self._directory.bind_origin(db)
        return staged.size
