"""Which tools are refused, what they are called, and what happens to the folder."""

import json
import resource
import select
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.errors import UsageError
from netmesh.contracts.tool import ContractError
from netmesh.typegen import keywords
from netmesh.typegen.generate import generate
from netmesh.typegen.names import name_tools
from netmesh.typegen.reader import read_schema
from netmesh.typegen.shapes import allows
from tests.support import json_values
from tests.support.typegen import contents, descriptor, load, record
from tests.typegen.samples import FEATURES, TEXT, WHOLE, array, ref

GOOD = descriptor("good", record(a="string"))
both = pytest.mark.parametrize("language", ["python", "ts"])


def chain(length, link):
    definitions = {f"D{n}": link(ref(f"D{n + 1}")) for n in range(length)}
    return record(a=ref("D0")) | {"$defs": definitions | {f"D{length}": TEXT}}


REFUSED = {
    "has no input schema": descriptor("x", input_schema=None),
    "is not JSON": descriptor("x", "{"),
    "is neither": descriptor("x", "[]"),
    "allows no object": descriptor("x", TEXT),
    "output schema has the $ref '#/a', which leads to no": descriptor("x", None, {"$ref": "#/a"}),
    "never fetched": descriptor("x", record(a={"$ref": "file:other.json"})),
    "leads back to itself": descriptor("x", record(a={"anyOf": [{"$ref": "#/properties/a"}]})),
    "larger than 1 MiB": descriptor("x", record() | {"title": "x" * 2**20}),
    "nests deeper": descriptor("x", '{"not":' * 100_000 + "{}" + "}" * 100_000),
    "deeper than 64": descriptor("x", chain(500, lambda next: record(a=next))),
    "steps to expand": descriptor("x", {"allOf": [{"anyOf": [record(), record()]}] * 40}),
    "500 members": descriptor("x", record(a={"enum": [n + 0.5 for n in range(501)]})),
    "more than 200,000": descriptor(
        "x", {"allOf": [{"pattern": rf"\w{{200}}{n}"} for n in range(99)]}
    ),
    "200,000 steps": descriptor(
        "x",
        record(**{f"p{n}": ref("D") for n in range(99)})
        | {"$defs": {"D": {"default": "x" * 10**5}}},
    ),
    "refer to each other": descriptor(
        "x", record(**{f"p{n}": array({"$ref": "#"}) for n in range(200)})
    ),
    "types nest deeper": descriptor(
        "x", chain(70, array) | record(**{f"p{n}": ref(f"D{n}") for n in range(70)})
    ),
    "1,000 types": descriptor("x", record(**{f"p{n}": record(a=TEXT) for n in range(1001)})),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_tool_that_cannot_be_generated_is_named_and_stops_no_other(tmp_path, reason):
    outcome = generate([REFUSED[reason], GOOD], "ts", tmp_path)
    assert reason in outcome.skipped["x"]
    assert sorted(contents(tmp_path)) == ["client.ts", "index.ts", "meta.json", "tools/good.ts"]


def test_a_remote_reference_is_not_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        remote = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        assert generate([descriptor("x", record(a=remote))], "python", tmp_path).skipped
        assert select.select([server], [], [], 0)[0] == []


@both
def test_shared_definitions_are_written_once_however_often_they_are_used(tmp_path, language):
    doubling = chain(28, lambda next: {"prefixItems": [next, next], "minItems": 2, "items": False})
    assert generate([descriptor("x", doubling)], language, tmp_path).skipped == {}
    assert sum(map(len, contents(tmp_path).values())) < 30_000


def test_models_at_the_limits_can_be_imported(tmp_path):
    ring = {f"D{n}": record(next=ref(f"D{(n + 1) % 120}")) for n in range(120)}
    hub = record(a=ref("D0"), **{name: ref(name) for name in ring})
    tools = [descriptor("deep", chain(60, lambda next: record(a=next)))]
    tools.append(descriptor("ring", hub | {"$defs": ring}))
    assert generate(tools, "python", tmp_path).skipped == {}
    package = load(tmp_path)
    assert package.deep.DeepRequest(a={"a": {}}).a.a.model_dump() == {}
    assert package.ring.RingRequest(a={"next": {}}).a.next.model_dump() == {}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "number", "minimum": 1, "exclusiveMinimum": True}, 1.5, 1),
        ({"items": [TEXT], "additionalItems": False, "minItems": 1}, ["a"], ["a", "b"]),
        ({"$ref": "#/definitions/a~1b%20c", "definitions": {"a/b c": TEXT}}, "a", 1),
        ({"$ref": "#name", "$defs": {"x": TEXT | {"$anchor": "name"}}}, "a", 1),
        ({"$ref": "urn:x", "$defs": {"x": TEXT | {"$id": "urn:x"}}}, "a", 1),
        (TEXT | {"nullable": True}, None, 1),
        ({"patternProperties": {"^a": WHOLE}, "additionalProperties": False}, {"a": 1}, {"a": ""}),
    ],
)
def test_other_drafts_and_dialects(schema, good, bad):
    shape = read_schema(json.dumps(schema), is_input=False)
    assert (allows(shape, good), allows(shape, bad)) == (True, False)


_WORDS = st.sampled_from([*sorted(keywords.ASSERTIONS), "$ref", "anyOf", "allOf", "default"])
_NONSENSE = st.recursive(
    json_values.scalars | st.sampled_from(["#", "#/items", "object", "array", "integer"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(_WORDS, _NONSENSE, max_size=5), json_values.values)
def test_a_malformed_schema_is_read_or_refused(schema, value):
    try:
        shape = read_schema(json.dumps(schema), is_input=False)
    except ContractError:
        return
    assert allows(shape, value) in (True, False)


def test_clashing_names_all_get_a_suffix_that_depends_on_nothing_else():
    names = name_tools(["a-b", "a.b", "A_B", "import", "acme/web.search"], python=True)
    assert names["acme/web.search"] == ("acme_web_search", "AcmeWebSearch")
    assert len({each.module.lower() for each in names.values()}) == 5
    assert {"a_b", "import"}.isdisjoint(each.module for each in names.values())
    assert name_tools(["a_b", "a-b"], python=True)["a-b"] == names["a-b"]


@both
def test_only_what_was_generated_is_removed(tmp_path, language):
    out, fresh = tmp_path / "out", tmp_path / "fresh"
    generate([GOOD, *FEATURES[1:3]], language, out)
    folder = out / ("labels" if language == "python" else "tools")
    edited = folder / ("call.py" if language == "python" else "labels.ts")
    mine = [out / "notes.txt", folder / "mine.py", edited]
    for path in mine:
        path.write_text("mine")
    generate([GOOD], language, out)
    generate([GOOD], language, fresh)
    assert contents(out) == contents(fresh) | {str(p.relative_to(out)): b"mine" for p in mine}
    assert not (out / "count").exists()


@pytest.mark.parametrize("name", ["__init__.py", "_meta.json", "good/models.py", "good"])
def test_a_file_in_the_way_stops_everything(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match="is in the way"):
        generate([GOOD], "python", tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_neither_a_link_nor_the_metadata_leads_out_of_the_folder(tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    for folder in (out, other):
        generate([GOOD], "ts", folder)
    before = contents(other)
    metadata = json.loads((out / "meta.json").read_text()) | {"modules": ["../../other/index"]}
    (out / "meta.json").write_text(json.dumps(metadata))
    generate([], "ts", out)
    (out / "tools").rename(tmp_path / "aside")
    (out / "tools").symlink_to(other / "tools")
    with pytest.raises(UsageError, match="is in the way"):
        generate([descriptor("good")], "ts", out)
    assert contents(other) == before


def test_a_failure_to_write_changes_nothing(tmp_path):
    generate([GOOD], "ts", tmp_path)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    tools = [descriptor("small"), descriptor("large", description="x" * 2**21)]
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            generate(tools, "ts", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before
