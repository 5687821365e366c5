import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.contracts.tool import ContractError, decode_tool, encode_tool
from tests.support import json_values

GOOD = {
    "tool_id": "echo",
    "server": "test",
    "name": "Echo",
    "version": "1",
    "compat_tier": "mcp_bridge",
    "input_schema": {"type": "object"},
}


def decode(**changes):
    return decode_tool(json.dumps(GOOD | changes).encode())


@given(json_values.objects)
def test_a_descriptor_survives_encoding(extra):
    tool = decode(extra=extra)
    assert tool.extra == extra
    assert decode_tool(encode_tool(tool)) == tool


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"tool_id": "a; rm -rf ~"}, "tool_id"),
        ({"server": "a/b"}, "server"),
        ({"tool_id": "echo\n"}, "tool_id"),
        ({"description": "x" * 2**20}, "larger than 1 MiB"),
        ({"input_schema": {"type": "array"}}, "does not describe an object"),
        ({"input_schema": {"type": "object", "required": "a"}}, "required"),
        ({"input_schema": {"type": "object", "properties": {"a": 1}}}, "properties"),
        ({"extra": {"a": json.loads("[" * 70 + "]" * 70)}}, "deeper than 64"),
    ],
)
def test_an_unusable_descriptor_is_refused_with_the_reason(changes, reason):
    with pytest.raises(ContractError, match=reason):
        decode(**changes)


@given(st.binary(), st.sampled_from([*GOOD, "output_schema", "extra"]), json_values.values)
def test_no_input_raises_anything_else(data, key, value):
    with contextlib.suppress(ContractError):
        decode_tool(data)
    with contextlib.suppress(ContractError):
        decode(**{key: value})
