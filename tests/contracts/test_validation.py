import json

import jsonschema
import msgspec
import pytest
from hypothesis import given

from netmesh.contracts.validation import ArgumentCheck
from tests.support import json_values

ITEM = {"type": "object", "properties": {"count": {"minimum": 1}}, "required": ["count"]}
SCHEMA = {
    "properties": {
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
        "maybe": {"anyOf": [{"$ref": "#/$defs/item"}, {"type": "null"}]},
        "unit": {"enum": ["c", "f"]},
        "code": {"pattern": "^(a+)+$"},
        "ahead": {"pattern": "^(?!x)", "maxLength": 3},
        "big": {"maximum": 9007199254740992},
        "day": {"format": "date"},
    },
    "additionalProperties": False,
    "$defs": {"item": ITEM},
}


def nested(depth, wrap, core):
    return nested(depth - 1, wrap, wrap(core)) if depth else core


def problem(schema, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ArgumentCheck(schema).problem(msgspec.json.decode(text, type=dict[str, msgspec.Raw]))


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        ({"items": [{"count": 1}, {}]}, "'items[1].count' is required"),
        ({"items": [{"count": 0}]}, "'items[0].count' is invalid: it is less than"),
        ({"maybe": {"count": 0}}, "'maybe.count' is invalid"),
        ({"unit": "hunter2"}, """'unit' is invalid: it is not one of "c" or "f\""""),
        ({"code": "a" * 10_000 + "hunter2"}, "'code' is invalid"),
        ({"ahead": "hunter2"}, "'ahead' is invalid"),
        ({"big": 9007199254740993}, "'big' is invalid"),
        ({"other": 1}, "'other' is not allowed"),
    ],
)
def test_the_error_names_the_field_and_never_its_value(arguments, start):
    assert (text := problem(SCHEMA, arguments)).startswith(start)
    assert "hunter2" not in text


@pytest.mark.parametrize("arguments", [{"ahead": "x"}, {"day": "soon"}, '{"big": 1e999}'])
def test_what_cannot_be_checked_is_left_to_the_tool(arguments):
    assert problem(SCHEMA, arguments) is None


def test_a_schema_is_read_in_its_own_dialect():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#"}
    schema["properties"] = {"pair": {"items": [{"type": "string"}]}}
    assert problem(schema, {"pair": [1]}).startswith("'pair[0]'")


def test_an_unusable_schema_still_has_its_top_level_checked(tmp_path):
    (refusing := tmp_path / "schema.json").write_text("false")
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    for odd in (
        {"$ref": refusing.as_uri()},
        {"$ref": "#/nowhere"},
        {"$schema": "urn:novel"},
        {"minProperties": "many"},
        {"not": {"properties": {"a": {"pattern": "^(?!x)"}}}},
        nested(40, lambda rule: {"allOf": [rule], "unevaluatedProperties": False}, {}),
        {"patternProperties": {rf"a|\p{{L}}{{15}}{n}": False for n in range(8000)}},
        {"patternProperties": {r"a|(?i)\p{Any}" * 1000: False}},
        {"allOf": [{"pattern": r"\p{L}" * 100}] * 256, "maxProperties": 0},
        {"$ref": "#/$defs/d0", "$defs": doubling | {"d60": {"type": "object"}}},
    ):
        assert problem(odd | {"required": ["a"]}, {"a": "x"}) is None
        assert problem(odd | {"required": ["a"]}, {}) == "'a' is required"


def test_a_literal_is_not_taken_for_a_pattern():
    literal = {"pattern": "(?=x)"}
    for rule in ({"const": literal}, {"enum": [literal]}):
        assert problem({"properties": {"a": rule}}, {"a": literal}) is None


def test_an_error_with_countless_reasons_still_names_its_field():
    again, tree = {"$ref": "#/properties/a"}, {"$ref": "#/$defs/tree"}
    forms = [{"type": "object", "properties": {"x": tree, "op": {"const": n}}} for n in range(8)]
    deep = nested(20, lambda value: {"x": value}, {})
    many = {"type": "array", "items": {"allOf": [{"type": "string"}] * 5000}}
    for rule, value in (
        ({"anyOf": [tree, {"type": "null"}]}, nested(20, lambda value: {"x": value}, "bad")),
        ({"properties": {"x": {"allOf": [again] * 9}, "z": False}}, deep | {"z": 1}),
        (many, [1] * 5000),
        ({"anyOf": [many, {"type": "null"}]}, [1] * 5000),
    ):
        schema = {"properties": {"a": rule}, "$defs": {"tree": {"anyOf": forms}}}
        assert problem(schema, {"a": value}).startswith("'a")


@given(json_values.values)
def test_it_agrees_with_another_validator(value):
    for arguments in ({"items": value}, {"maybe": value}, {"items": [{"count": value}]}):
        is_valid = jsonschema.Draft202012Validator(SCHEMA).is_valid(arguments)
        assert (problem(SCHEMA, arguments) is None) == is_valid


@given(json_values.values, json_values.values)
def test_any_schema_gives_a_verdict(rule, value):
    assert isinstance(problem({"properties": {"a": rule}}, {"a": value}), str | None)
