import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.store.pins import MAX_PENDING, MAX_REQUESTED_ID, Meaning, Pin, PinStore


@pytest.fixture
def store(tmp_path):
    return PinStore(tmp_path / "pins.json")


def test_a_pins_life(store):
    assert store.read() == {}
    assert store.request("0x10/echo") == "pending"
    assert store.read() == {"16/echo": "pending"}
    assert [store.approve("16/echo"), store.approve("0x10/echo")] == [True, False]
    assert store.request("16/echo") == "approved"
    assert store.read() == {"16/echo": "approved"}
    assert [store.reject("016/echo"), store.reject("16/echo")] == [True, False]
    assert store.read() == {}


def test_a_pin_keeps_its_first_key_until_it_is_rejected(store):
    first, second = (ToolKey(bytes([n] * 32), "time", "now") for n in (1, 2))
    store.request("time/now", Meaning(first))
    store.approve("time/now")
    store.request("time/now", Meaning(second))
    store.bind({"time/now": Meaning(second), "never/pinned": Meaning(second)})
    assert store.entries() == {"time/now": Pin("approved", first)}
    store.reject("time/now")
    store.approve("time/now")
    assert store.entries() == {"time/now": Pin("approved", None)}


def test_a_pin_of_one_mesh_is_bound_and_approved_in_no_other(store):
    work, home, key = bytes([1] * 32), bytes([2] * 32), ToolKey(bytes(32), "time", "now")
    store.approve("time/now", Meaning(issuer=work))
    for issuer in (home, None):
        store.bind({"time/now": Meaning(key, "m", issuer)})
        store.request("time/now", Meaning(key, "m", issuer))
    with pytest.raises(UsageError, match="another mesh"):
        store.approve("time/now", Meaning(key, "m", home))
    assert store.entries() == {"time/now": Pin("approved", None, issuer=work)}
    store.bind({"time/now": Meaning(key, "m", work)})
    assert store.entries() == {"time/now": Pin("approved", key, "m")}


def test_a_pin_by_node_id_also_binds_with_a_direct_target(store):
    key = ToolKey(bytes(32), "time", "now")
    store.approve(key.short_id, Meaning(issuer=bytes(32)))
    store.bind({key.short_id: Meaning(key)})
    assert store.entries()[key.short_id].key == key


def test_requests_are_bounded_and_approvals_are_not(store):
    for cap_id in ("1/" + "x" * MAX_REQUESTED_ID, "1/a\x1b[2Jb", "1/\ud800"):
        with pytest.raises(UsageError, match="printable"):
            store.request(cap_id)
    pins = [{"cap_id": f"1/{n}", "state": "pending"} for n in range(MAX_PENDING)]
    store.path.write_text(json.dumps({"pins": pins}))
    with pytest.raises(NetMeshError, match="pending already"):
        store.request("2/more")
    assert store.request("1/0") == "pending"
    assert store.approve("2/more")
    assert store.reject("1/0")
    assert store.request("3/more") == "pending"


def test_unknown_keys_survive_a_change(store):
    store.path.write_text('{"by": "ops", "pins": [{"cap_id": "1/a", "state": "pending", "x": 1}]}')
    store.approve("1/a")
    assert json.loads(store.path.read_text()) == {
        "version": 1,
        "by": "ops",
        "pins": [{"cap_id": "1/a", "state": "approved", "x": 1}],
    }


def test_a_file_saved_on_windows_and_edited_by_hand(store):
    text = '\ufeff{"pins":\r\n [{"cap_id": " 0XA/echo ", "state": "Approved "}]}\r\n'
    store.path.write_bytes(text.encode())
    assert store.read() == {"10/echo": "approved"}


def test_an_id_listed_twice_is_approved_only_if_both_say_so(store):
    pins = [{"cap_id": "1/a", "state": "pending"}, {"cap_id": "0x1/a", "state": "approved"}]
    store.path.write_text(json.dumps({"pins": pins}))
    assert store.read() == {"1/a": "pending"}
    assert store.approve("1/a")
    assert store.read() == {"1/a": "approved"}
    assert store.reject("1/a")
    assert store.read() == {}


GOOD = b'{"pins": [\n{"cap_id": "1/{a", "state": "pending"},\n'


@pytest.mark.parametrize(
    ("content", "line", "reason"),
    [
        (b"", 1, "not valid JSON"),
        (GOOD + b'{"cap_id": "1/b", "sta', 3, "not valid JSON"),
        (GOOD + b'{"cap_id": "1/b", "state": "maybe"}]}', 3, "state must be"),
        (GOOD + b'{"cap_id": "b", "state": "pending"}]}', 3, "PROVIDER/TOOL"),
        (GOOD + b'{"state": "pending"}]}', 3, "cap_id is missing"),
        (GOOD + b'{"cap_id": "1/b", "state": "pending", "entity_id": 7}]}', 3, "entity_id"),
        (GOOD + b'"\xff"]}', 3, "not UTF-8"),
        (b'{\n"pins": {}}', 2, "list of objects"),
        (b'{"floors": []}', 1, "list of objects"),
        (b"1" * 64, 1, "list of objects"),
        (b"[" * 100_000, 1, "too deep"),
        (b'{"pins": 7,\n"version": 2}', 2, "upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_reported_with_its_line_and_left_alone(store, content, line, reason):
    store.path.write_bytes(content)
    for change in (store.approve, store.reject, store.request):
        with pytest.raises(NetMeshError, match=f"{store.path}, line {line}: .*{reason}"):
            change("1/c")
    assert store.path.read_bytes() == content
    assert list(store.path.parent.iterdir()) == [store.path]


def test_readers_see_whole_files_while_threads_write(store):
    def work(number):
        store.approve(f"{number}/tool")
        return f"{number}/tool" in store.read()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(40)))
    assert len(store.read()) == 40


WORDS = st.sampled_from(["pins", "version", "cap_id", "state", "1/a", "approved"])
VALUES = st.recursive(
    WORDS | st.none() | st.integers(0, 2) | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(VALUES | st.fixed_dictionaries({"pins": st.lists(st.dictionaries(WORDS, VALUES))}))
def test_any_json_is_pins_or_an_error_with_a_line(tmp_path_factory, value):
    store = PinStore(tmp_path_factory.getbasetemp() / "any.json")
    store.path.write_text(json.dumps(value))
    try:
        outcome = set(store.read().values()) <= {"approved"}
    except NetMeshError as error:
        outcome = ", line 1: " in str(error)
    assert outcome
