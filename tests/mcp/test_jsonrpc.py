import contextlib
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from netmesh.mcp import jsonrpc, payloads
from netmesh.mcp.jsonrpc import Malformed
from netmesh.mcp.lines import EDGE, LongLine
from tests.support import json_values

IDS = st.integers() | st.text(max_size=20)


@given(st.binary() | json_values.values.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_are_read_or_refused(data):
    for reader in (jsonrpc.parse, payloads.decode_request, payloads.decode_reply):
        with contextlib.suppress(Malformed):
            reader(data)
    jsonrpc.outline(data)


@pytest.mark.parametrize(
    "request_bytes",
    [
        b'{"arguments":{"a":"\xff"}}',
        b'{"arguments":{"a":"x\ny"}}',
        b'{"arguments":{}}}\n{"id":9,"method":"tools/call"}',
        b'{"arguments":[]}',
        b'{"arguments":{"a":' + b"[" * 200_000 + b"]" * 200_000 + b"}}",
    ],
    ids=["not utf-8", "raw newline", "second message", "not an object", "deep"],
)
def test_a_request_that_could_hurt_a_server_is_refused(request_bytes):
    with pytest.raises(Malformed):
        payloads.decode_request(request_bytes)


@given(json_values.objects, st.sampled_from(["\r", "\n", "\r\n"]))
def test_a_payload_stays_one_value_on_one_line(arguments, space):
    sent = json.dumps({"name": "other", "arguments": arguments}, indent=space).encode()
    line = jsonrpc.request(1, "m", {"arguments": payloads.decode_request(sent).arguments})
    assert len(line.splitlines()) == 1
    assert json.loads(line)["params"] == {"arguments": arguments}


def test_numbers_keep_their_digits():
    numbers = b"[9007199254740993,0.1000000000000000000001,1e999]"
    reply = payloads.encode_reply({"structuredContent": Raw(numbers)})
    assert numbers in jsonrpc.response(1, payloads.decode_reply(reply))


@given(IDS, st.permutations(["jsonrpc", "id", "method", "params"]), json_values.objects)
def test_the_id_of_an_unread_message_is_found_in_any_order(request_id, order, params):
    params = {"id": "inner", **params, "pad": "x" * 2 * EDGE, "last": {"a": 1, "id": "inner"}}
    members = {"jsonrpc": "2.0", "id": request_id, "method": "m", "params": params}
    line = json.dumps({key: members[key] for key in order}).encode()
    assert jsonrpc.outline(LongLine(line[:EDGE], line[-EDGE:])) == (request_id, True)


@pytest.mark.parametrize("line", [b'{"result":{"a":1,"id":7}}', b'log: {"id":7}', b'{"id":7'])
def test_no_id_is_guessed(line):
    assert jsonrpc.outline(line).id is None


@pytest.mark.parametrize("filler", [b',"a":1', b',"', b" ", b'\\"', b","])
def test_looking_for_an_id_is_quick_whatever_the_line_holds(filler):
    started = time.process_time()
    jsonrpc.outline(b"{" + filler * 100_000)
    assert time.process_time() - started < 0.5
