"""NetDB: the same output, and snapshots that go both ways."""

import pytest

from netmesh.store.netdb.store import NetDb
from tests.conformance.sides import ordered
from tests.support.netdb import files_under

pytestmark = pytest.mark.conformance

TIMES = ("created_ns", "updated_ns")
SESSION = [
    "tasks create 0xffffffffffffffff --title last",
    "tasks create 0 --title first",
    "tasks create 5 --title gone",
    'tasks rename 0 --title 日本"\\é',
    "tasks complete 0",
    "tasks delete 5",
    "memories store 9223372036854775808 --content one --tag z a --tag z --source me",
    "memories pin 9223372036854775808",
    "memories store 2 --content two --tag a,b",
    "memories unpin 2",
    "memories retag 2",
    "memories store 3 --content gone",
    "memories delete 3",
]


def listed(side, store):
    return [
        sorted(side.json("netdb", kind, "ls", "--store", store), key=lambda record: record["id"])
        for kind in ("tasks", "memories")
    ]


def test_a_session_agrees_and_each_restores_the_others_snapshot(sides):
    for line in [*SESSION, "snapshot --out s.bin"]:
        theirs, ours = sides.run(f"netdb {line} --store s")
        assert theirs == ours
        assert ours.code == 0
    lists = [listed(side, "s") for side in sides]
    assert ordered(lists[0], wording=TIMES) == ordered(lists[1], wording=TIMES)

    for side, other in zip(sides, reversed(sides), strict=True):
        side.write("other.bin", (other.home / "s.bin").read_bytes())
    theirs, ours = sides.run("netdb restore --from other.bin --store r --allow-origin-zero")
    assert theirs.json() == ours.json()
    assert [listed(side, "r") for side in reversed(sides)] == lists
    for side in sides:
        side.json("netdb", "tasks", "create", 7, "--title", "later", "--store", "r")
        tasks = side.json("netdb", "tasks", "ls", "--store", "r")
        assert {task["id"] for task in tasks} == {0, 7, 2**64 - 1}


@pytest.mark.parametrize("left_out", ["tasks", "memories"])
def test_a_partial_snapshot_comes_back_byte_for_byte(sides, left_out):
    original, ours = sides
    original.json("netdb", "tasks", "create", 1, "--title", "t")
    original.json("netdb", "snapshot", "--out", "s.bin", f"--with-{left_out}", "false")
    with NetDb(ours.home) as db:
        db.restore(original.home / "s.bin")
        db.snapshot(ours.home / "s.bin", **{left_out: False})
    assert (ours.home / "s.bin").read_bytes() == (original.home / "s.bin").read_bytes()


@pytest.mark.parametrize("line", ["snapshot --out x --store s", "restore --from x", "tasks ls"])
def test_inspection_agrees(sides, line):
    if line == "tasks ls":
        sides.write("config/net-mesh/config.toml", '[default]\nnetdb = "notes"')
    theirs, ours = sides.json(f"netdb {line} --inspect-target")
    assert ordered(theirs, wording=["reason"]) == ordered(ours, wording=["reason"])


def test_refusals_have_the_same_codes(sides):
    sides.write("empty.bin", b"\x01\x03\x00\x01\x00\x00\x00")
    sides.write("damaged.bin", b"\x01\x03\x00")
    for line, code in [
        ("memories ls", 2),
        ("restore --from empty.bin", 2),
        ("restore --from absent.bin --origin 7", 1),
        ("restore --from damaged.bin --origin 7", 3),
        ("restore --from empty.bin --origin 7", 0),
        ("tasks ls", 3),
        ("snapshot --out empty.bin --origin 7", 2),
    ]:
        assert sides.codes(f"netdb {line}") == [code, code], line


def test_only_ours_refuses_a_taken_or_unknown_id(sides):
    assert sides.codes("netdb tasks create 1 --title first") == [0, 0]
    assert sides.codes("netdb tasks create 1 --title second") == [0, 2]
    assert sides.codes("netdb tasks complete 2") == [0, 1]


def test_the_originals_own_store_is_refused_untouched(sides):
    sides.original.json("netdb", "tasks", "create", 1, "--title", "theirs")
    store = sides.original.data_dir / "netdb"
    before = files_under(store)
    code, _, err = sides.ours.run("netdb", "tasks", "create", 2, "--title", "t", "--store", store)
    assert (code, "netdb snapshot" in err) == (3, True)
    assert files_under(store) == before
