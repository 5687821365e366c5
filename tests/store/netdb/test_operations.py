import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netmesh.base.errors import SdkError, UsageError
from netmesh.store.netdb.records import MAX_TEXT, Memory, RecordExists, Task, UnknownRecord
from netmesh.store.netdb.store import NetDb
from tests.support.netdb import contents, snapshot_of

EDGES = [0, 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]


def ids(records):
    return [record.id for record in records]


def test_a_task_lives_its_life(db):
    assert db.tasks.create(7, "draft") == ("task_created", 7, 0)
    born = db.tasks.get(7)
    assert born == Task(7, "draft", "Pending", born.created_ns, born.created_ns)
    assert db.tasks.rename(7, "final") == ("task_renamed", 7, 1)
    assert db.tasks.complete(7) == ("task_completed", 7, 2)
    *kept, updated = db.tasks.get(7)
    assert (kept, updated > born.updated_ns) == ([7, "final", "Completed", born.created_ns], True)
    assert db.tasks.delete(7) == ("task_deleted", 7, 3)
    assert db.memories.store(7, "counted apart").seq == 0
    assert list(db.tasks.list()) == []


def test_storing_again_keeps_the_pin_and_the_time_of_creation(db):
    db.memories.store(1, "first", tags=["a"])
    db.memories.pin(1)
    created = db.memories.get(1).created_ns
    db.memories.store(1, "second", tags=["z", "b", "z"], source="me")
    got = db.memories.get(1)
    assert got == Memory(1, "second", ("z", "b", "z"), "me", created, got.updated_ns, True)


def test_an_existing_task_is_replaced_only_on_request(db):
    db.tasks.create(1, "mine")
    db.tasks.complete(1)
    with pytest.raises(RecordExists):
        db.tasks.create(1, "yours")
    assert db.tasks.get(1)[1:3] == ("mine", "Completed")
    assert db.tasks.create(1, "yours", replace=True).seq == 2
    assert db.tasks.get(1)[1:3] == ("yours", "Pending")


def test_an_unknown_id_is_an_error_that_changes_nothing(db):
    def each_fails():
        tasks, memories = db.tasks, db.memories
        for act in (
            *(tasks.get, tasks.complete, tasks.delete, lambda id: tasks.rename(id, "")),
            *(memories.get, memories.pin, memories.unpin, memories.delete),
            lambda id: memories.retag(id, []),
        ):
            with pytest.raises(UnknownRecord, match=r"no (task|memory) 9"):
                act(9)

    each_fails()
    assert contents(db) == ([], [])
    assert not db.path.exists()
    db.tasks.create(1, "")
    each_fails()
    assert db.tasks.create(2, "").seq == 1


def test_ids_span_64_bits_in_order(db):
    for id in reversed(EDGES):
        db.tasks.create(id, "same title")
    for only in ({}, {"status": "pending"}, {"text": "title"}):
        assert ids(db.tasks.list(**only)) == EDGES
        for index, id in enumerate(EDGES, 1):
            assert ids(db.tasks.list(after=id, limit=2, **only)) == EDGES[index : index + 2]


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda db: db.tasks.create(-1, ""), "an id"),
        (lambda db: db.tasks.create(2**64, ""), "an id"),
        (lambda db: db.tasks.get("1"), "an id"),
        (lambda db: db.tasks.create(1, b"bytes"), "title must be a string"),
        (lambda db: db.tasks.create(1, "\udc80"), "UTF-8"),
        (lambda db: db.tasks.create(1, "é" * (MAX_TEXT // 2 + 1)), "16 MiB"),
        (lambda db: db.memories.store(1, "", tags="abc"), "not one string"),
        (lambda db: db.memories.store(1, "", tags=iter(str, None)), "at most 65536"),
        (lambda db: db.tasks.list(status="done"), "pending or completed"),
        (lambda db: db.tasks.list(limit=-1), "limit"),
    ],
)
def test_bad_input_is_refused_before_a_store_is_made(db, act, cause):
    with pytest.raises(UsageError, match=cause):
        act(db)
    assert not db.path.exists()


WORDS = st.text(st.sampled_from("abAß日\"'%*: \0\uffff"), max_size=7)
TAGS = st.lists(st.sampled_from(["a", "A", "pinned", "", "'\0"]), max_size=3)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from(EDGES), WORDS, TAGS, st.integers(0, 4)), max_size=12),
    st.data(),
)
def test_filters_agree_with_a_scan_after_any_writes(db, writes, data):
    memories = db.memories
    with db.transaction():
        for earlier in memories.list():
            memories.delete(earlier.id)
        for id, content, tags, then in writes:
            memories.store(id, content, tags=tags)
            if then == 3:
                memories.retag(id, tags[1:])
            elif then < 3:
                (memories.pin, memories.unpin, memories.delete)[then](id)
    everything = list(memories.list())
    tags, pinned = data.draw(TAGS)[:2], data.draw(st.none() | st.booleans())
    for text in {data.draw(WORDS), *(each.content[1:5].upper() for each in everything)}:
        found = [each for each in everything if text.casefold() in each.content.casefold()]
        assert list(memories.list(text=text)) == found
        assert list(memories.list(text=text, tags=tags, pinned=pinned)) == [
            each for each in found if {*tags} <= {*each.tags} and pinned in (None, each.pinned)
        ]


def test_one_or_two_characters_are_found_wherever_and_however_often_they_occur(db):
    with db.transaction():
        for id in range(300):
            db.tasks.create(id, f"a{chr(0x4E00 + id)}b")
            if id == 5:
                assert ids(db.tasks.list(text="A")) == list(range(6))
    assert ids(db.tasks.list(text="a")) == ids(db.tasks.list(text="b")) == list(range(300))
    assert ids(db.tasks.list(text="\u4e07b")) == [7]
    assert ids(db.tasks.list(text="y")) == ids(db.tasks.list(text="x")) == []


def test_text_matches_however_its_accents_are_composed(db):
    db.tasks.create(1, "Cafe\u0301 order")
    assert ids(db.tasks.list(text="CAFÉ")) == [1]


def test_a_list_crosses_pages_while_its_reader_writes(db):
    with db.transaction():
        for id in range(1100):
            db.tasks.create(id, "long " * 250_000 if id == 3 else "short")
    assert ids(db.tasks.list(limit=1001)) == list(range(1001))
    with db.transaction():
        done = [db.tasks.complete(task.id).id for task in db.tasks.list(status="pending")]
    assert done == ids(db.tasks.list(status="Completed")) == list(range(1100))


def test_a_transaction_is_undone_by_an_exception(db):
    db.tasks.create(1, "kept")
    before = contents(db)

    def fail():
        with db.transaction():
            db.tasks.delete(1)
            db.memories.store(1, "lost")
            db.tasks.complete(1)

    with pytest.raises(UnknownRecord):
        fail()
    assert contents(db) == before


def test_a_closed_store_says_so(db):
    db.close()
    with pytest.raises(SdkError, match="closed"):
        db.tasks.create(1, "")


def test_work_does_not_grow_with_the_store(tmp_path):
    """Counted in steps of SQLite's machine, which load does not change."""

    def steps(size):
        rare = range(size - 5, size)
        memories = [
            Memory(id, f"note {'needle' * (id in rare)}", tags, "", 0, 0, id in rare)
            for id in range(size)
            for tags in [("all", "rare") if id in rare else ("all",)]
        ]
        (tmp_path / "snapshot").write_bytes(snapshot_of(memories=memories))
        counts = []
        with NetDb(tmp_path / str(size)) as db:
            db.restore(tmp_path / "snapshot")
            with db._directory.transaction(write=False) as connection:
                connection.set_progress_handler(lambda: counts.append(counts.pop() + 1), 1)
                counts.append(0)
            for only in (
                {"tags": ["all", "rare"]},
                {"pinned": True, "text": "note"},
                {"tags": ["all"], "text": "needle"},
                {"text": "dl"},
                {"after": size - 6},
            ):
                counts.append(0)
                assert ids(db.memories.list(**only)) == list(rare)
            counts.append(0)
            db.memories.store(size // 2, "changed", tags=["new"])
        return counts[1:]

    for small, large in zip(steps(100), steps(5000), strict=True):
        assert 0 < large < 1.5 * small
