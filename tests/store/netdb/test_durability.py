import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from netmesh.base.errors import SdkError
from netmesh.store.netdb.records import Memory, Task
from netmesh.store.netdb.store import NetDb
from tests.support.netdb import contents, files_under, snapshot_of

PRELUDE = "import os, sys\nfrom netmesh.store.netdb.store import NetDb\n"

FIFTY_WRITERS = """
gate, opener = os.pipe()
for writer in range(50):
    if not os.fork():
        os.close(opener)
        os.read(gate, 1)
        for id in range(2 * writer, 2 * writer + 2):
            with NetDb(sys.argv[1]) as db:
                os.write(1, b"%d\\n" % db.tasks.create(id, "parallel").seq)
        os._exit(0)
os.close(opener)
sys.exit(any([os.wait()[1] for _ in range(50)]))
"""

ENDLESS_WRITER = """
db = NetDb(sys.argv[1])
for id in range(int(sys.argv[2]), 100_000):
    os.write(1, b"%d\\n" % db.tasks.create(id, "acknowledged").id)
"""

STALLED_RESTORE = """
db = NetDb(sys.argv[1])
with db.transaction():
    db.restore(sys.argv[2], clear=True)
    print(flush=True)
    sys.stdin.read()
"""


def python(code, *arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, **pipes, **options)


@pytest.fixture
def file(tmp_path):
    tasks = [Task(id, "x" * 2000, "Pending", 0, 0) for id in range(200)]
    (path := tmp_path / "snapshot").write_bytes(snapshot_of(tasks))
    return path


def test_fifty_processes_that_race_to_make_a_store_lose_nothing(db):
    with python(FIFTY_WRITERS, db.path) as writers:
        seqs = sorted(map(int, writers.stdout))
    assert (writers.returncode, seqs) == (0, list(range(100)))
    assert [task.id for task in db.tasks.list(text="parallel")] == list(range(100))


def test_threads_share_a_store_and_a_transaction_excludes_the_others(db):
    db.tasks.create(0, "0")

    def count(_):
        with db.transaction():
            db.tasks.rename(0, str(int(db.tasks.get(0).title) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(40)))
    assert db.tasks.get(0).title == "40"


def test_an_acknowledged_write_survives_kill_9(tmp_path):
    acknowledged = set()
    for first in (0, 30_000, 60_000):
        with python(ENDLESS_WRITER, tmp_path, first) as writer:
            acknowledged |= {int(writer.stdout.readline()) for _ in range(20)}
            writer.kill()
            acknowledged |= set(map(int, writer.stdout))
    with NetDb(tmp_path) as db:
        tasks = list(db.tasks.list())
        assert acknowledged <= {task.id for task in tasks}
        assert list(db.tasks.list(text="acknowledged", status="pending")) == tasks


def test_a_restore_is_unseen_while_it_runs_and_gone_if_it_is_killed(db, file):
    # More than SQLite's cache holds, so that the restore writes before it commits.
    memories = [Memory(id, "", (), "x" * 2**20, 0, 0, False) for id in range(36)]
    file.write_bytes(snapshot_of(memories=memories))
    db.tasks.create(1, "mine")
    before = contents(db)
    with python(STALLED_RESTORE, db.path, file) as restoring:
        assert restoring.stdout.readline() == b"\n"
        assert (db.path / "netdb.sqlite3-wal").stat().st_size > 2**20
        assert contents(db) == before
        with NetDb(db.path, timeout=0) as hasty, pytest.raises(SdkError, match="another process"):
            hasty.tasks.complete(1)
        restoring.kill()
    assert contents(db) == before
    assert db.tasks.complete(1).seq == 1


def test_a_restore_that_runs_out_of_room_changes_nothing(db, file):
    db.tasks.create(1, "mine")
    before = contents(db)
    code = (
        "import resource\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)\n"
        "NetDb(sys.argv[1]).restore(sys.argv[2], clear=True)"
    )
    with python(code, db.path, file, 600_000, stderr=subprocess.PIPE) as restoring:
        assert b"SdkError: the store" in restoring.stderr.read().splitlines()[-1]
    assert contents(db) == before


def test_a_newer_store_is_refused_untouched_even_by_an_open_handle(db, file):
    db.tasks.create(1, "mine")
    with closing(sqlite3.connect(db.path / "netdb.sqlite3")) as newer:
        newer.execute("PRAGMA user_version = 2")
    with pytest.raises(SdkError, match="format version 2"):
        db.tasks.delete(1)
    db.close()
    before = files_under(db.path)
    with NetDb(db.path) as again, pytest.raises(SdkError, match=r"upgrade.*netdb snapshot"):
        again.restore(file, clear=True)
    assert files_under(db.path) == before


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    (tmp_path / "netdb.sqlite3").write_bytes(b"not a database" * 100)
    before = files_under(tmp_path)
    with NetDb(tmp_path) as db, pytest.raises(SdkError, match="cannot be used"):
        db.tasks.create(1, "")
    assert files_under(tmp_path) == before
