import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netmesh.base.errors import NetMeshError, SdkError, UsageError
from netmesh.store.netdb.records import MAX_TEXT, Memory, Task
from netmesh.store.netdb.store import NetDb
from tests.support.netdb import contents, files_under, snapshot_of

U64 = st.integers(0, 2**64 - 1) | st.sampled_from([0, 2**63, 2**64 - 1])
TEXT = st.text(st.characters(codec="utf-8"), max_size=5)
TASKS = st.builds(Task, U64, TEXT, st.sampled_from(["Pending", "Completed"]), U64, U64)
MEMORIES = st.builds(Memory, U64, TEXT, st.lists(TEXT).map(tuple), TEXT, U64, U64, st.booleans())
QUICK = settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])

TASK = Task(1, "theirs", "Completed", 5, 6)
MEMORY = Memory(2, "fact", ("a",), "cli", 7, 8, True)
SOUND = snapshot_of([TASK], [MEMORY])


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "snapshot.bin").write_bytes(SOUND)
    return path


def test_the_bytes_are_the_originals(db, file):
    tasks = "01 0a 01 08 01 05 05 01 61 01 02 03 01 04"
    memories = "01 11 00 0f 01 09 09 01 62 02 01 7a 01 7a 01 73 02 03 01 00"
    file.write_bytes(bytes.fromhex(tasks + memories))
    assert db.restore(file) == 34
    assert contents(db) == (
        [Task(5, "a", "Completed", 2, 3)],
        [Memory(9, "b", ("z", "z"), "s", 2, 3, True)],
    )
    db.snapshot(file, tasks=False, replace=True)
    assert file.read_bytes() == bytes.fromhex("00" + memories)
    assert db.tasks.delete(5).seq == 5


@QUICK
@given(
    *(st.lists(each, max_size=4, unique_by=lambda record: record.id) for each in (TASKS, MEMORIES))
)
def test_any_records_go_in_and_come_out_in_order(db, file, tasks, memories):
    file.write_bytes(snapshot_of(tasks, memories))
    db.restore(file, clear=True)
    assert contents(db) == (sorted(tasks), sorted(memories))
    for task in tasks:
        assert task in db.tasks.list(status=task.status, text=task.title)
    for each in memories:
        assert each in db.memories.list(tags=each.tags, pinned=each.pinned, text=each.content)
    assert db.snapshot(file, replace=True) == file.stat().st_size
    assert file.read_bytes() == snapshot_of(sorted(tasks), sorted(memories))


@QUICK
@given(st.integers(0, len(SOUND)), st.integers(0, 2), st.binary(max_size=11))
def test_a_mangled_snapshot_loads_or_changes_nothing(db, file, at, cut, junk):
    db.tasks.create(1, "mine", replace=True)
    before = contents(db)
    file.write_bytes(SOUND[:at] + junk + SOUND[at + cut :])
    try:
        db.restore(file, clear=True)
    except SdkError:
        assert contents(db) == before
    else:
        assert contents(db) != before


def test_a_damaged_snapshot_leaves_the_store_as_it_was(db, file, tmp_path):
    db.tasks.create(1, "mine")
    before = files_under(db.path)
    for data, cause in [
        (b"", "empty"),
        *((SOUND[:length], "ends early") for length in range(1, len(SOUND))),
        (SOUND + b"\n", "more data follows"),
        (SOUND.replace(b"fact", b"fa\xfft"), "not UTF-8"),
        (snapshot_of([TASK], [MEMORY, MEMORY]), "memory 2 twice"),
        (b'{"tasks": []}', "neither 0 nor 1"),
        (bytes.fromhex("01 07 00 05 ffffffff0f"), "ends early"),
        (bytes.fromhex("01 03 00 01 00 01 ffffffffffffffffff01 00"), "impossibly large"),
    ]:
        file.write_bytes(data)
        for store in (db, NetDb(tmp_path / "absent")):
            with pytest.raises(SdkError, match=cause):
                store.restore(file, clear=True)
    assert files_under(db.path) == before
    assert not (tmp_path / "absent").exists()


def test_tags_that_together_pass_the_limit_are_refused(db, file):
    file.write_bytes(snapshot_of(memories=[MEMORY._replace(tags=("x" * (MAX_TEXT // 2 + 1),) * 2)]))
    with pytest.raises(NetMeshError, match="the tags together"):
        db.restore(file)


def test_a_store_with_records_needs_merge_or_clear(db, file):
    db.tasks.create(1, "mine")
    db.tasks.create(3, "only mine")
    with pytest.raises(UsageError, match="not empty"):
        db.restore(file)
    db.restore(file, merge=True)
    assert [task.title for task in db.tasks.list()] == ["theirs", "only mine"]
    assert [task.id for task in db.tasks.list(text="mine", status="pending")] == [3]
    assert db.tasks.rename(3, "still mine").seq == 2
    db.restore(file, clear=True)
    assert contents(db) == ([TASK], [MEMORY])
    assert list(db.tasks.list(text="mine")) == list(db.tasks.list(status="pending")) == []


def test_a_restore_binds_the_store_to_its_origin(db, file):
    with NetDb(db.path, origin=2**64 - 1) as other:
        other.restore(file)
        assert other.tasks.get(1) == TASK
    for act in (lambda: contents(db), lambda: db.restore(file, merge=True)):
        with pytest.raises(SdkError, match=f"--origin {2**64 - 1}"):
            act()
    db.restore(file, clear=True)
    assert db.tasks.get(1) == TASK


def test_a_snapshot_overwrites_nothing_unasked_and_never_the_store(db, file):
    db.tasks.create(1, "mine")
    with pytest.raises(UsageError, match="exists"):
        db.snapshot(file)
    with pytest.raises(UsageError, match="own files"):
        db.snapshot(db.path / "netdb.sqlite3-wal", replace=True)
    with pytest.raises(UsageError, match="tasks, memories or both"):
        db.snapshot(file, tasks=False, memories=False, replace=True)
    assert file.read_bytes() == SOUND
    db.snapshot(file, replace=True)
    assert {path.stat().st_mode & 0o077 for path in (file, db.path, *db.path.iterdir())} == {0}
