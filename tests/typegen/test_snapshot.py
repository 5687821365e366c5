import json

import msgspec
import pytest

from netmesh.base.errors import UsageError
from netmesh.contracts.tool import NATIVE, Tool
from netmesh.typegen.snapshot import Query, describe, load, save
from tests.support.typegen import descriptor, snapshot_of

TOOLS = [descriptor("a", tags=("x",), description="é"), descriptor("b", tags=("x", "y"))]


def tool(server, tool_id, version="1"):
    fixed = {"name": tool_id, "compat_tier": NATIVE, "input_schema": {"type": "object"}}
    return Tool(server=server, tool_id=tool_id, version=version, **fixed)


def test_each_tool_gets_the_shortest_id_that_means_it_alone():
    offers = [(1, tool("a", "same")), (2, tool("a", "same")), (1, tool("a", "echo"))]
    offers += [(1, tool("b", "echo")), (1, tool("a", "drift")), (2, tool("a", "drift", "2"))]
    found = describe(offers)
    assert found == describe(reversed(offers))
    assert [(each.tool_id, each.node_count) for each in found] == [
        *(("1/a/drift", 1), ("2/a/drift", 1), ("a/echo", 1), ("b/echo", 1), ("same", 2))
    ]
    chosen = Query(tools=("echo", "a/same")).select(found)
    assert [each.tool_id for each in chosen] == ["a/echo", "b/echo", "same"]


def test_any_tag_matches_and_tags_and_ids_must_both():
    assert Query(tags=("y", "z")).select(TOOLS) == TOOLS[1:]
    assert Query(tags=("y",), tools=("a",)).select(TOOLS) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    text = msgspec.json.format(snapshot_of(*TOOLS)).decode().replace("\n", "\r\n")
    (tmp_path / "s").write_bytes(text.encode(encoding))
    assert load(tmp_path / "s").descriptors == TOOLS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "truncated"),
        (b"\xff", "utf-8"),
        (b'{"x":' + b"[" * 100_000, "not a usable"),
        (b'{"format_version": 2}', "format_version is 2"),
        (snapshot_of(*TOOLS).replace(b'"requires":[],', b""), "requires"),
        (snapshot_of(*TOOLS, TOOLS[0]), "'a' 2 times"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "s").write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        load(tmp_path / "s")


def test_the_time_changes_only_with_the_contracts(tmp_path):
    (path := tmp_path / "s").write_bytes(snapshot_of(*TOOLS))
    save(path, Query(), TOOLS)
    assert path.read_bytes() == snapshot_of(*TOOLS)
    save(path, Query(), TOOLS[:1])
    assert json.loads(path.read_text())["captured_at"] != "2027-01-02T03:04:05Z"
    assert load(path).descriptors == TOOLS[:1]
