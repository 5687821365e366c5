"""A content store: chunks by hash, each kept once. Any number of processes may use one at once.

index.sqlite3  the list, and chunks up to 128 KiB    chunks/AB/HASH  the larger chunks
incoming/      files being written, under a lock that every staging shares

A chunk's use is recorded before the chunk is written, so a removal cannot take it from a staging.
"""

import contextlib
import fcntl
import os
import sqlite3
import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from netmesh.base import files, paths
from netmesh.base.errors import SdkError, UsageError
from netmesh.base.limits import KIB
from netmesh.contracts.content_ref import CHUNK_SIZE, Ref, parse_ref_or_hash
from netmesh.store import disk
from netmesh.store.content_index import ContentIndex

Kind = Literal["blob", "dir"]

_LARGEST_INLINE = 128 * KIB
_BATCH = 6 * CHUNK_SIZE
_CONTENTS = "SELECT ref, kind, name, size, staged_at FROM contents"
_SYNCED_SINGLY = 64
"""Past this many files, flushing the whole file system is quicker."""


class Content(NamedTuple):
    ref: Ref
    kind: Kind
    name: str
    size: int
    """Of the file, or of all the files of the directory."""
    staged_at: int


class ChunkMissing(SdkError):
    def __init__(self, hash: bytes) -> None:
        super().__init__(f"it does not have the chunk {hash.hex()[:16]}")


class ContentStore:
    """Use as `with ContentStore(directory) as store`. Nothing is created until it is staged."""

    def __init__(self, directory: str | Path) -> None:
        self.path = paths.expand(directory).absolute()
        self._index = ContentIndex(self.path / "index.sqlite3")
        self._incoming = self.path / "incoming"
        if self._index.path.exists():
            with self._index.transaction():
                return
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"the store {self.path} is not a directory")
        if (self.path / "dataforts").exists():
            raise UsageError(
                f"{self.path} is a store of the Rust net-mesh; stage its sources into another "
                "directory, where they get the same refs"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._index.close()

    def contents(self) -> list[Content]:
        """Oldest first."""
        rows = self._select(f"{_CONTENTS} WHERE id NOTNULL ORDER BY row")
        return [_content(*row) for row in rows]

    def ids(self) -> set[bytes]:
        return {id for (id,) in self._select("SELECT id FROM contents WHERE id NOTNULL")}

    def find(self, id: bytes) -> Content | None:
        """A directory, if the same bytes are staged as a file too."""
        found = self._select(f"{_CONTENTS} WHERE id = ? ORDER BY kind DESC", id)
        return _content(*found[0]) if found else None

    def uses(self, id: bytes, hashes: Sequence[bytes]) -> bool:
        """Whether every one of these chunks is part of that file or directory."""
        query = f"""SELECT count(DISTINCT hash) FROM contents JOIN uses ON content = row
            WHERE id = ? AND hash IN ({",".join("?" * len(hashes))})"""
        return self._select(query, id, *hashes) == [(len(set(hashes)),)]

    def unlisted(
        self, hashes: Sequence[bytes], *, ignoring: str, but: Sequence[bytes] = ()
    ) -> list[bytes]:
        """The chunks that nothing uses, apart from contents named `ignoring` and not in `but`."""
        query = f"""SELECT hash FROM chunks WHERE hash IN ({",".join("?" * len(hashes))})
            AND EXISTS (SELECT 1 FROM uses JOIN contents ON content = row
            WHERE uses.hash = chunks.hash AND (name != ? OR id IN ({",".join("?" * len(but))})))"""
        used = {hash for (hash,) in self._select(query, *hashes, os.fsencode(ignoring), *but)}
        return [hash for hash in hashes if hash not in used]

    def chunks_of(self, id: bytes) -> list[bytes]:
        query = "SELECT DISTINCT hash FROM contents JOIN uses ON content = row WHERE id = ?"
        return [hash for (hash,) in self._select(query, id)]

    def remove(self, content: Ref | str) -> int:
        """Remove a file or directory, by its ref or id. Return the bytes that only it used."""
        named = parse_ref_or_hash(content) if isinstance(content, str) else content
        wanted = named.id if isinstance(named, Ref) else named
        rows = self._select("SELECT row FROM contents WHERE id = ?", wanted)
        if not rows:
            raise SdkError(f"the store {self.path} does not list {wanted.hex()[:16]}")
        with disk.opened_directory(self._incoming) as lock:
            self._sweep(lock)
        with self._index.transaction(write=True) as db:
            return sum(self._release(db, row) for (row,) in rows)

    def size_of(self, hash: bytes) -> int:
        for (size,) in self._select("SELECT size FROM chunks WHERE hash = ?", hash):
            return int(size)
        raise ChunkMissing(hash)

    def read(self, hashes: Sequence[bytes]) -> bytes:
        """The chunks end to end, unchecked. Together they may be as large as one chunk can."""
        marks = ",".join("?" * len(hashes))
        query = f"SELECT hash, size, data FROM chunks WHERE hash IN ({marks})"
        rows, total = {}, 0
        with contextlib.closing(self._rows(query, *hashes)) as found:
            for hash, size, data in found:
                rows[hash] = size, data
                if (total := total + size) > CHUNK_SIZE:
                    break
        if total > CHUNK_SIZE or len(set(hashes)) < len(hashes):
            raise UsageError("the chunks of one read must differ, and add up to at most 4 MiB")
        try:
            return b"".join(
                self._file_of(hash).read_bytes() if (data := rows[hash][1]) is None else data
                for hash in hashes
            )
        except (KeyError, FileNotFoundError):
            raise ChunkMissing(next((h for h in hashes if h not in rows), hashes[0])) from None

    @contextlib.contextmanager
    def staging(self) -> Iterator["Staging"]:
        """What is put is taken out again, unless the block calls `finish`."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self._incoming.mkdir(0o700, exist_ok=True)
        with disk.opened_directory(self._incoming) as lock:
            self._sweep(lock)
            fcntl.flock(lock, fcntl.LOCK_SH)
            staging = Staging(self, lock)
            try:
                yield staging
            finally:
                if not staging.is_finished:
                    # On a full disk even this can fail. The next staging or removal then does it.
                    with contextlib.suppress(SdkError), self._index.transaction(write=True) as db:
                        self._release(db, staging.row)

    def _sweep(self, lock: int) -> None:
        """Clear up after stagings that died, which only shows while none is running."""
        if files.try_lock(lock):
            with self._index.transaction(write=True) as db:
                for (row,) in db.execute("SELECT row FROM contents WHERE id ISNULL").fetchall():
                    self._incoming_of(row).unlink(missing_ok=True)
                    self._release(db, row)

    def _release(self, db: sqlite3.Connection, row: int) -> int:
        unshared = db.execute(
            """SELECT hash, size, data ISNULL FROM uses AS own JOIN chunks USING (hash)
            WHERE content = :row AND NOT EXISTS
                (SELECT 1 FROM uses WHERE hash = own.hash AND content != :row)""",
            {"row": row},
        ).fetchall()
        for hash, _, is_file in unshared:
            if is_file:
                self._file_of(hash).unlink(missing_ok=True)
        db.executemany("DELETE FROM chunks WHERE hash = ?", (each[:1] for each in unshared))
        db.execute("DELETE FROM uses WHERE content = ?", (row,))
        db.execute("DELETE FROM contents WHERE row = ?", (row,))
        return sum(size for _, size, _ in unshared)

    def _file_of(self, hash: bytes) -> Path:
        return self.path / "chunks" / hash[:1].hex() / hash.hex()

    def _incoming_of(self, row: int) -> Path:
        """The store may be in a directory that has an `incoming` of its owner's."""
        return self._incoming / f".{row}.staging"

    def _rows(self, query: str, *values: object) -> Generator[Any, None, None]:
        if self._index.path.exists():
            with self._index.transaction() as db, contextlib.closing(db.cursor()) as cursor:
                yield from cursor.execute(query, values)

    def _select(self, query: str, *values: object) -> list[Any]:
        return list(self._rows(query, *values))


class Staging:
    """One file or directory on its way into a store. Staging it again mends damaged chunks."""

    def __init__(self, store: ContentStore, incoming: int) -> None:
        self.is_finished = False
        self._store = store
        self._incoming = incoming
        self._waiting: dict[bytes, bytes] = {}
        self._held = 0
        self._unsynced: set[Path] = set()
        with store._index.transaction(write=True) as db:
            [(self.row,)] = db.execute("INSERT INTO contents DEFAULT VALUES RETURNING row")

    def put(self, hash: bytes, data: bytes) -> None:
        self._waiting[hash] = data
        self._held += len(data) + KIB
        if self._held > _BATCH:
            self._flush()

    def finish(self, ref: Ref, kind: Kind, name: str, size: int) -> None:
        """List the content, once all of it is on the disk."""
        self._flush()
        if len(self._unsynced) > _SYNCED_SINGLY:
            disk.sync_file_system(self._incoming)
        else:
            for path in self._unsynced:
                files.sync(path)
        with self._store._index.transaction(write=True) as db:
            same = "SELECT row FROM contents WHERE id = ? AND kind = ?"
            for (earlier,) in db.execute(same, (ref.id, kind)).fetchall():
                self._store._release(db, earlier)
            db.execute(
                "UPDATE contents SET (id, kind, ref, name, size, staged_at) = (?, ?, ?, ?, ?, ?) "
                "WHERE row = ?",
                (ref.id, kind, ref.encode(), os.fsencode(name), size, int(time.time()), self.row),
            )
        self.is_finished = True

    def _flush(self) -> None:
        try:
            # SQLite writes twice, and needs room even to take a failed staging out again.
            disk.require_room(self._incoming, 2 * self._held + CHUNK_SIZE, 0)
            self._write_waiting()
        except OSError as error:
            raise disk.told_of(self._store.path, error) from None

    def _write_waiting(self) -> None:
        waiting, self._waiting, self._held = self._waiting, {}, 0
        large = {hash: data for hash, data in waiting.items() if len(data) > _LARGEST_INLINE}
        with self._store._index.transaction(write=True) as db:
            uses = ((self.row, hash) for hash in waiting)
            db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?)", uses)
            db.executemany(
                "INSERT INTO chunks VALUES (?, ?, ?) ON CONFLICT (hash) "
                "DO UPDATE SET data = excluded.data WHERE data IS NOT excluded.data",
                ((h, len(data), None if h in large else data) for h, data in waiting.items()),
            )
        for hash, data in large.items():
            self._write(self._store._file_of(hash), data)

    def _write(self, path: Path, data: bytes) -> None:
        if len(self._unsynced) <= _SYNCED_SINGLY:
            self._unsynced |= {path, *path.parents[:3]}
        if path.exists() and path.read_bytes() == data:
            return
        path.parent.parent.mkdir(0o700, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        incoming = self._store._incoming_of(self.row)
        try:
            incoming.write_bytes(data)
            incoming.replace(path)
        finally:
            incoming.unlink(missing_ok=True)


def _content(ref: bytes, kind: Kind, name: bytes, size: int, staged_at: int) -> Content:
    return Content(Ref.decode(ref), kind, os.fsdecode(name), size, staged_at)
