import contextlib
import sqlite3

import pytest

from netmesh.base.errors import SdkError
from netmesh.store.database import Database

FIRST = ("CREATE TABLE notes (text UNIQUE)", "INSERT INTO notes VALUES ('kept')")
SECOND = ("ALTER TABLE notes ADD COLUMN stars DEFAULT 5",)


def opened(directory, *migrations):
    return contextlib.closing(Database(directory / "db", "the notes", migrations, patience=5))


def notes(directory, *migrations):
    with opened(directory, *migrations) as database, database.transaction(write=False) as db:
        return db.execute("SELECT * FROM notes").fetchall()


def test_each_migration_runs_once_and_a_failed_one_not_at_all(tmp_path):
    assert notes(tmp_path, FIRST) == [("kept",)]
    with pytest.raises(SdkError, match=r"the notes .* cannot be used"):
        notes(tmp_path, FIRST, (*SECOND, "NONSENSE"))
    assert notes(tmp_path, FIRST) == [("kept",)]
    assert notes(tmp_path, FIRST, SECOND) == notes(tmp_path, FIRST, SECOND) == [("kept", 5)]
    with pytest.raises(SdkError, match="format version 2"):
        notes(tmp_path, FIRST)


def test_another_programs_database_is_refused_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as theirs:
        theirs.execute("CREATE TABLE albums (title)")
    before = (tmp_path / "db").read_bytes()
    with pytest.raises(SdkError, match="another program's"):
        notes(tmp_path, FIRST)
    assert (tmp_path / "db").read_bytes() == before


def test_a_failure_that_is_caught_inside_a_transaction_still_undoes_it(tmp_path):
    def carry_on(database):
        with database.transaction(), contextlib.suppress(SdkError), database.transaction() as db:
            db.execute("INSERT INTO notes VALUES ('half')")
            db.execute("INSERT INTO notes VALUES ('kept')")

    with opened(tmp_path, FIRST) as database, pytest.raises(SdkError, match="undone"):
        carry_on(database)
    assert notes(tmp_path, FIRST) == [("kept",)]
