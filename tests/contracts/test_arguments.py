import json

import jsonschema_rs
import msgspec
from hypothesis import given
from hypothesis import strategies as st

from netmesh.contracts.arguments import argument_problem
from tests.support import json_values

TYPES = st.sampled_from(["string", "object", "array", "boolean", "null", "number", "integer"])


def problem(schema, arguments):
    text = json.dumps(arguments, indent=1)
    return argument_problem(schema, msgspec.json.decode(text, type=dict[str, msgspec.Raw]))


def test_the_error_names_the_argument():
    schema = {"properties": {"a": {"type": ["string", "null"]}}, "required": ["a"]}
    assert problem(schema, {}) == "'a' is required"
    assert problem(schema, {"a": 1.5}) == "'a' must be of type string or null, not number"
    assert problem(schema, {"a": None, "other": 1}) is None


@given(TYPES | st.lists(TYPES, min_size=1, unique=True), json_values.values)
def test_types_agree_with_a_validator(declared, value):
    schema = {"properties": {"a": {"type": declared}}}
    assert (problem(schema, {"a": value}) is None) == jsonschema_rs.is_valid(schema, {"a": value})


@given(json_values.values, json_values.values)
def test_a_type_that_means_nothing_is_left_to_the_tool(declared, value):
    schema = {"properties": {"a": {"type": {"odd": declared}}, "b": True}}
    assert problem(schema, {"a": value, "b": value}) is None
