import pytest

from netmesh.typegen.diff import as_text, changes, report
from tests.support.typegen import descriptor, record
from tests.typegen.samples import NULL, TEXT, WHOLE, array, mapping, ref

NUMBER = {"type": "number"}
CLOSED = {"additionalProperties": False}


def union(*members):
    return {"anyOf": list(members)}


def tagged(tag, **more):
    return record("kind", kind={"const": tag}, **more)


def found(old, new, side):
    sides = (descriptor("t", **{side: schema}) for schema in (old, new))
    return [(path.removeprefix(side), *rest) for path, *rest in changes(*sides)]


@pytest.mark.parametrize(
    ("wide", "narrow", "path", "detail"),
    [
        (NUMBER, WHOLE, "", "type number → integer"),
        (union(TEXT, WHOLE), TEXT, "", "type string | integer → string"),
        ({"type": ["string", "null"]}, TEXT, "", "nullable → non-nullable"),
        ({"enum": ["a", "b", "c"]}, {"enum": ["a"]}, "", 'enum value(s) removed: "b", "c"'),
        (TEXT, {"enum": ["a"]}, "", "enum added"),
        (WHOLE | {"minimum": 1}, WHOLE | {"minimum": 2}, "", "minimum 1 → 2"),
        (NUMBER, NUMBER | {"exclusiveMaximum": 2}, "", "exclusiveMaximum none → 2"),
        (WHOLE | {"multipleOf": 2}, WHOLE | {"multipleOf": 4}, "", "multipleOf 2 → 4"),
        (TEXT | {"maxLength": 9}, TEXT | {"maxLength": 5}, "", "maxLength 9 → 5"),
        (TEXT, TEXT | {"format": "uuid"}, "", 'format none → "uuid"'),
        (TEXT, TEXT | {"not": {"const": "a"}}, "", "not added"),
        (array(TEXT), array(TEXT, uniqueItems=True), "", "uniqueItems added"),
        (array(NUMBER), array(WHOLE), "[]", "type number → integer"),
        (array(record(a=TEXT)), array(record("a", a=TEXT)), "[].a", "optional → required"),
        (mapping(NUMBER), mapping(WHOLE), ".*", "type number → integer"),
        (record(), record() | CLOSED, "", "additional properties forbidden"),
        (record(a=TEXT) | CLOSED, record() | CLOSED, ".a", "removed"),
        (union(tagged("a"), tagged("b")), tagged("a"), "", "union member(s) removed: 1"),
        (
            union(tagged("a", n=NUMBER), tagged("b", n=TEXT)),
            union(tagged("b", n=TEXT), tagged("a", n=WHOLE)),
            ".n",
            "type number → integer",
        ),
    ],
)
def test_narrowing_breaks_an_input_and_widening_an_output(wide, narrow, path, detail):
    wide, narrow = (record(x=ref("X")) | {"$defs": {"X": each}} for each in (wide, narrow))
    assert found(wide, narrow, "input") == [(f".x{path}", detail, True)]
    assert [breaking for *_, breaking in found(narrow, wide, "input")] == [False]
    assert [breaking for *_, breaking in found(narrow, wide, "output")] == [True]
    # Whoever reads a property is broken when it goes.
    assert found(wide, narrow, "output") == [(f".x{path}", detail, detail == "removed")]


@pytest.mark.parametrize(
    ("old", "new", "detail", "for_input", "for_output"),
    [
        (record(), record(a=TEXT), "added (optional)", False, False),
        (record(), record("a", a=TEXT), "added (required)", True, False),
        (record(a=TEXT), record(), "removed", False, True),
        (record(a=TEXT), record(a=WHOLE), "type string → integer", True, True),
        (record(a=TEXT), record(a=TEXT | {"default": "x"}), 'default none → "x"', False, False),
    ],
)
def test_properties(old, new, detail, for_input, for_output):
    assert found(old, new, "input") == [(".a", detail, for_input)]
    assert found(old, new, "output") == [(".a", detail, for_output)]


def test_another_spelling_of_a_recursive_schema_is_no_change():
    old = record(next=union({"$ref": "#"}, NULL), n=WHOLE | {"exclusiveMinimum": 0})
    node = record(n=WHOLE | {"minimum": 1}, next={"oneOf": [NULL, ref("Node")]})
    assert found(old, ref("Node") | {"$defs": {"Node": node}}, "input") == []


def test_a_change_behind_a_keyword_that_types_cannot_express_is_seen():
    old, new = (record(a={"not": ref("X")}) | {"$defs": {"X": x}} for x in (TEXT, WHOLE))
    assert found(old, new, "input") == [(".a", "not changed", True)]


def test_what_cannot_be_compared_is_taken_to_break():
    [(_, detail, breaking)] = found(record(), record(a={"$ref": "other.json"}), "input")
    assert breaking
    assert "never fetched" in detail


def test_a_removed_tool_and_a_new_stream_break_and_the_text_cannot_control_a_terminal():
    old = [descriptor("gone\x1b[2J\n"), descriptor("kept")]
    new = [descriptor("kept", version="2", streaming=True), descriptor("new")]
    assert report(old, old)["breaking_count"] == 0
    assert as_text(report(old, new)).splitlines() == [
        *("Added tools (1):", "  - new v1", ""),
        *("Removed tools (1):", "  - gone\\x1b[2J\\n v1  [BREAKING]", ""),
        *("Schema changes (1):", "  kept v1 → v2", "    - version: 1 → 2"),
        *("    - streaming: false → true  [BREAKING]", ""),
        "1 changed tool(s), 2 marked BREAKING.",
    ]
