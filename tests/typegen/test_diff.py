import pytest
from jsonschema_rs import Draft202012Validator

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


def one_of(*members):
    return {"oneOf": list(members)}


def by_pattern(rest):
    return {"patternProperties": {"^a": WHOLE, "^b": TEXT}, "additionalProperties": rest}


A, B = record("a", a=TEXT), record("b", b=TEXT)
SEALED = {"unevaluatedProperties": False}
SOME = {"contains": WHOLE}


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        (union(WHOLE, NUMBER), one_of(WHOLE, NUMBER), 1),
        (one_of(TEXT, WHOLE), one_of(TEXT, WHOLE, NUMBER), 1),
        (one_of(NUMBER, WHOLE | {"minimum": 5}), one_of(NUMBER, WHOLE), 1),
        (
            record(a=TEXT, b=TEXT) | union({"required": ["a"]}, {"required": ["b"]}),
            record(a=TEXT, b=TEXT) | one_of({"required": ["a"]}, {"required": ["b"]}),
            {"a": "", "b": ""},
        ),
        (one_of(WHOLE, one_of(NUMBER, WHOLE)), one_of(WHOLE, union(NUMBER, WHOLE)), 1),
        (union(one_of(NUMBER, WHOLE), WHOLE), union(one_of(NUMBER, WHOLE), TEXT), 1),
        (mapping(True), record(a=TEXT), {"a": 1}),
        (record(a=TEXT) | SEALED, record() | SEALED, {"a": ""}),
        (record(c=WHOLE) | by_pattern(False), record() | by_pattern(False), {"c": 1}),
        (by_pattern(WHOLE), by_pattern(TEXT), {"c": 1}),
        (SOME | {"minContains": 0}, SOME, []),
        ({"prefixItems": [TEXT], "unevaluatedItems": False}, {"unevaluatedItems": False}, [""]),
        ({"enum": ["a"]}, TEXT | {"format": "uuid"}, "a"),
        ({"enum": [0.3]}, NUMBER | {"multipleOf": 0.5}, 0.3),
        (
            {"$dynamicRef": "#t", "$defs": {"T": NUMBER | {"$dynamicAnchor": "t"}}},
            {"$dynamicRef": "#t", "$defs": {"T": WHOLE | {"$dynamicAnchor": "t"}}},
            0.5,
        ),
    ],
)
def test_a_value_that_is_no_longer_allowed_is_never_missed(old, new, value):
    old, new = record(x=old), record(x=new)
    was, now = (Draft202012Validator(each, validate_formats=True) for each in (old, new))
    assert (was.is_valid({"x": value}), now.is_valid({"x": value})) == (True, False)
    assert any(breaking for *_, breaking in found(old, new, "input"))
    assert any(breaking for *_, breaking in found(new, old, "output"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (one_of(tagged("a"), tagged("b")), one_of(tagged("a"), tagged("b"), tagged("c"))),
        (one_of({"const": "a"}, {"const": "b"}), one_of({"enum": ["a", "b"]}, {"const": "c"})),
        (A, one_of(A, B)),
        (one_of(WHOLE, NUMBER), one_of(NUMBER, WHOLE | {"description": "Whole."})),
    ],
)
def test_a_one_of_may_grow_where_its_members_stay_apart(old, new):
    assert not any(breaking for *_, breaking in found(record(x=old), record(x=new), "input"))


def test_a_change_is_not_hidden_by_a_recursive_member_that_was_compared_before():
    def schema(leaf, *spare):
        inner = tagged("inner", back=union(ref("Outer"), tagged("end")))
        outer = tagged("outer", inner=union(ref("Inner"), tagged("end")), leaf=leaf)
        members = union(ref("Outer"), ref("Inner"), *spare)
        return record(x=members) | {"$defs": {"Inner": inner, "Outer": outer}}

    # The spare member takes every old Outer, but only at the top.
    changed = found(schema(NUMBER), schema(WHOLE, tagged("outer")), "input")
    assert (".x.back.leaf", "type number → integer", True) in changed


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
