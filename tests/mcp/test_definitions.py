import contextlib
import json

import mcp_types
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from netmesh.contracts.tool import ContractError, Traits
from netmesh.mcp.definitions import suggests_credentials, to_definition, to_descriptor
from tests.support import json_values

FULL = {
    "name": "getWeather",
    "title": "Weather",
    "description": "Look outside.",
    "inputSchema": {"type": "object", "properties": {"n": {"maximum": 2**64 + 1}}},
    "outputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True, "futureHint": 1},
    "icons": [{"src": "data:,"}],
    "x-unknown": [1],
}


def relay(definition):
    tool = to_descriptor(Raw(json.dumps(definition)), "test", "1.0", Traits())
    return to_definition(tool, "getWeather", "Weather")


def test_a_definition_crosses_the_bridge_unchanged():
    assert relay(FULL) == FULL


@pytest.mark.parametrize("schema", [None, {}, {"required": None}])
def test_an_unsaid_input_schema_is_an_object(schema):
    assert relay(FULL | {"inputSchema": schema})["inputSchema"] == {"type": "object"}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("outputSchema", {"type": "array"}),
        ("outputSchema", {"type": "object", "$schema": "http://json-schema.org/draft-04/schema#"}),
        ("annotations", {"readOnlyHint": "yes"}),
        ("icons", [{}]),
        ("execution", {"taskSupport": "optional"}),
    ],
)
def test_a_field_that_some_host_would_refuse_is_left_out(key, value):
    assert relay(FULL | {key: value}) == {k: v for k, v in FULL.items() if k != key}


@given(st.sampled_from([*FULL, "_meta", "execution"]), json_values.values)
def test_whatever_is_published_is_a_tool_to_the_official_client(key, value):
    with contextlib.suppress(ContractError):
        mcp_types.Tool.model_validate(relay(FULL | {key: value}))


def test_variable_names_hint_at_credentials():
    assert suggests_credentials(["TZ", "github_token"])
    assert not suggests_credentials(["TZ", "LOG_LEVEL"])
