import sqlite3
from contextlib import closing

import pytest

from netmesh.store.audit_log import AuditLog, Filter, Tampered
from netmesh.store.database import NewerFormat

BIG = 2**64 - 5


def fill(log, count):
    with log.transaction():
        for number in range(1, count + 1):
            who = [BIG, 7] if number % 5 == 0 else [7]
            log.append(1000 * number, {"kind": "cordon"}, who, forced=number % 10 == 0)


@pytest.fixture
def log(tmp_path):
    with closing(AuditLog(tmp_path / "audit", kept=25)) as opened:
        fill(opened, 30)
        yield opened


def numbers(log, limit=100, **wanted):
    return [row["seq"] for row in log.read(Filter(**wanted), limit, newest_first=True)]


def edit(tmp_path, script):
    with closing(sqlite3.connect(tmp_path / "audit")) as db:
        db.executescript(script)


def test_filters_combine_and_old_rows_go(log):
    assert numbers(log) == list(range(30, 5, -1))
    assert numbers(log, 2) == numbers(log, since=28) == [30, 29]
    assert numbers(log, by_operator=BIG, force_only=True, end_ms=20_000) == [20, 10]
    assert numbers(log, by_operator=BIG, start_ms=20_000, since=20) == [30, 25]
    assert numbers(log, by_operator=8) == numbers(log, since=BIG) == numbers(log, 0) == []
    *_, checked = log.verify((30, log.ends().head_hash.hex()))
    assert (checked.base, checked.head) == (5, 30)
    with log.transaction() as db:
        assert db.execute("SELECT min(seq) FROM marks").fetchone() == (6,)


@pytest.mark.parametrize(
    ("script", "finding"),
    [
        ("UPDATE rows SET body = replace(body, 'cordon', 'drain') WHERE seq = 9", "9 was altered"),
        ("UPDATE rows SET hash = x'00' WHERE seq = 30", "30 was altered"),
        ("DELETE FROM rows WHERE seq = 6", "6 is missing"),
        ("DELETE FROM rows WHERE seq = 17", "17 is missing"),
        ("DELETE FROM rows WHERE seq = 30", "30 is missing"),
        ("DELETE FROM marks WHERE seq = 20 AND forced", "20 was hidden"),
        ("INSERT INTO rows SELECT 31, body, hash FROM rows WHERE seq = 30", "31 is no part"),
        ("DELETE FROM rows WHERE seq = 30; UPDATE ends SET head = 29", "29, the last"),
        ("DELETE FROM ends", "first and last"),
    ],
)
def test_verify_names_the_row(log, tmp_path, script, finding):
    edit(tmp_path, script)
    with pytest.raises(Tampered, match=finding):
        list(log.verify(None))


def test_a_noted_head_exposes_a_log_that_was_rolled_back(log, tmp_path):
    noted = 30, log.ends().head_hash.hex()
    edit(
        tmp_path,
        """DELETE FROM rows WHERE seq = 30; DELETE FROM marks WHERE seq = 30;
        UPDATE ends SET head = 29, head_hash = (SELECT hash FROM rows WHERE seq = 29)""",
    )
    with pytest.raises(Tampered, match="once had row 30"):
        list(log.verify(noted))
    log.append(1, {"kind": "other"}, [])
    with pytest.raises(Tampered, match="rewritten"):
        list(log.verify(noted))


@pytest.mark.parametrize(
    "wanted",
    [{}, {"by_operator": 8}, {"force_only": True}, {"end_ms": 50_000}, {"start_ms": 10**9}],
)
def test_a_read_does_no_more_work_in_a_longer_log(tmp_path, wanted):
    def steps(count):
        taken = []
        with closing(AuditLog(tmp_path / str(count))) as log:
            fill(log, count)
            with log.transaction() as db:
                db.set_progress_handler(lambda: taken.append(1), 1)
            numbers(log, 5, **wanted)
        return len(taken)

    assert steps(1000) <= steps(100) + 10


def test_a_newer_log_is_refused(log, tmp_path):
    edit(tmp_path, "PRAGMA user_version = 99")
    with pytest.raises(NewerFormat):
        AuditLog(tmp_path / "audit")
