import jsonschema
from hypothesis import given
from hypothesis import strategies as st

from netmesh.contracts.tool import Tool
from netmesh.mcp.definitions import to_definition
from netmesh.mcp.schemas import in_current_dialect, without_root_choice
from tests.support import json_values

OLD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "definitions": {"word": {"type": "string"}},
    "properties": {
        "items": {
            "items": [{"type": "integer"}, {"$ref": "#/definitions/word"}],
            "additionalItems": False,
        },
        "b": {"$ref": "#/definitions/word", "minLength": 5},
    },
    "dependencies": {"b": ["c"], "c": {"required": ["items"]}},
}
CHOICE = {
    "type": "object",
    "$defs": {"other": {"properties": {"a": {"type": "integer"}, "b": True}}},
    "oneOf": [{"properties": {"a": {"type": "string"}}}, {"$ref": "#/$defs/other"}],
}
_SMALL = st.sampled_from([1, "x"])


@given(st.dictionaries(st.sampled_from(["items", "b", "c"]), _SMALL | st.lists(_SMALL, max_size=3)))
def test_a_draft_7_schema_and_its_conversion_pass_the_same_values(value):
    converted = jsonschema.Draft202012Validator(in_current_dialect(OLD))
    assert converted.is_valid(value) == jsonschema.Draft7Validator(OLD).is_valid(value)


@given(st.sampled_from([*OLD, *CHOICE, "items", "$ref", "allOf"]), json_values.values)
def test_no_schema_breaks_a_conversion(key, value):
    converted = in_current_dialect(OLD | {key: value})
    assert converted is None or "dependencies" not in converted
    if key != "properties":
        assert "oneOf" not in without_root_choice(CHOICE | {key: value})


def test_schemas_are_adapted_unless_they_are_wanted_verbatim():
    def listed(output, **options):
        about = {"tool_id": "t", "server": "s", "name": "t", "version": "", "compat_tier": "x"}
        tool = Tool(**about, input_schema=CHOICE, output_schema=output)
        definition = to_definition(tool, "t", "t", **options)
        return definition["inputSchema"], definition.get("outputSchema")

    inputs, outputs = listed(OLD)
    assert inputs["properties"] == {
        "a": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
        "b": True,
    }
    assert "$schema" not in outputs
    assert listed(OLD, verbatim=True) == (CHOICE, OLD)
    assert [listed({"type": "array"}, modern=each)[1] for each in (False, True)] == [
        None,
        {"type": "array"},
    ]
