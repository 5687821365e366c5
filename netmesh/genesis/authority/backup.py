"""A backup is one zip file: the state directory's files, and the database as SQLite.

The form is the same for PostgreSQL, so either kind of authority restores into the other.
"""

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from genesis_mesh.na_service.db import NADatabase
from genesis_mesh.workflows.db_migration import (
    RUNTIME_TABLES,
    migrate_sqlite_to_postgres,
    verify_database,
)

from netmesh.base import files
from netmesh.base.errors import SdkError, UsageError
from netmesh.base.limits import MIB
from netmesh.genesis.authority.bootstrap import read_genesis
from netmesh.genesis.authority.core import Core, explained
from netmesh.genesis.authority.state import State, read_text, write_new

Summary = dict[str, object]


@contextmanager
def backed_up(core: Core) -> Iterator[tuple[Iterator[bytes], Summary]]:
    """Yield a backup of one moment, in pieces, and what it holds. The authority may be serving."""
    core.state.read()
    if core.is_database_empty():
        raise UsageError(f"{core.database_name} is missing or empty; check DATABASE_URL")
    with TemporaryDirectory() as directory:
        copy = State(Path(directory))
        for source, target in zip(core.state.files, copy.files, strict=True):
            shutil.copy(source, target)
        with core.database() as database:
            if core.database_url:
                _copy_postgres(database, copy.sqlite)
            else:
                database.backup(str(copy.sqlite))
        summary = _summary(copy)
        packed = copy.path / "backup.zip"
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in (*copy.files, copy.sqlite):
                archive.write(path, path.name)
        with packed.open("rb") as file:
            yield _pieces(file), summary


def restore(core: Core, backup: BinaryIO, name: str) -> Summary:
    """Fill an empty database, and the state directory unless it has this authority's files."""
    state = core.state
    if not core.is_database_empty():
        raise UsageError(
            f"{core.database_name} is in use, and restoring would undo its later revocations; "
            "stop the authority and move that database away first"
        )
    with TemporaryDirectory() as directory:
        copy = State(Path(directory))
        _unpack(backup, name, copy)
        _verify(copy, name)
        summary = _summary(copy)
        if state.manifest.exists():
            state.read()  # A newer format is refused.
            if read_genesis(state.genesis) != read_genesis(copy.genesis):
                raise UsageError(
                    f"{state.path} belongs to another authority than {name} does; "
                    "restore into a new --state-dir"
                )
        else:
            contents = (path.read_bytes() for path in copy.files)
            write_new(dict(zip(state.files, contents, strict=True)))
        if core.database_url:
            with explained(f"cannot restore into {core.database_name}"):
                migrate_sqlite_to_postgres(str(copy.sqlite), core.database_url)
        else:
            # SQLite would apply the lost database's log to the restored one.
            files.remove(*(Path(f"{state.sqlite}-{kind}") for kind in ("wal", "shm")))
            with copy.sqlite.open("rb") as file:
                files.write(state.sqlite, _pieces(file))
    return summary


def _copy_postgres(source: Any, path: Path) -> None:
    with closing(NADatabase(str(path))) as target, source.conn:
        source.conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        target.migrate()
        if source.schema_version() != target.schema_version():
            raise SdkError("another release wrote this database; back it up with that release")
        target.conn.execute("PRAGMA foreign_keys = OFF")  # Tables come in the order of their names.
        with target.conn:
            for table in sorted({*target.table_names()} - {"schema_version", *RUNTIME_TABLES}):
                columns = [
                    row["name"] for row in target.conn.execute(f"PRAGMA table_info({table})")
                ]
                names, marks = ", ".join(f'"{c}"' for c in columns), ", ".join("?" * len(columns))
                rows = map(tuple, source.conn.execute(f"SELECT {names} FROM {table}"))
                target.conn.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", rows)


def _unpack(backup: BinaryIO, name: str, copy: State) -> None:
    packed = copy.path / "backup.zip"
    files.write(packed, _pieces(backup))  # A pipe cannot seek.
    try:
        with zipfile.ZipFile(packed) as archive:
            for path in (*copy.files, copy.sqlite):
                with archive.open(path.name) as member:
                    files.write(path, _pieces(member))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError):
        raise UsageError(f"{name} is not a whole backup of an authority") from None


def _verify(copy: State, name: str) -> None:
    copy.read()
    if Core(copy).is_database_empty():
        raise UsageError(f"the database in {name} is damaged: it is empty")
    with explained(f"cannot read the database in {name}"), Core(copy).database() as database:
        database.migrate()
        report = verify_database(database, genesis=json.loads(read_text(copy.genesis)))
    if not report.ok:
        raise UsageError(f"the database in {name} is damaged: {'; '.join(report.failures)}")


def _summary(copy: State) -> Summary:
    with Core(copy).database() as database:
        crl = database.get_active_crl()
    return {
        "network": read_genesis(copy.genesis).network_name,
        "crl_sequence": crl.sequence if crl else 0,
        "revoked_certificates": len(crl.revoked_certificates) if crl else 0,
    }


def _pieces(file: Any) -> Iterator[bytes]:
    return iter(partial(file.read, MIB), b"")
