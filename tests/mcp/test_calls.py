"""Calls from a raw host, through `mcp serve` and `wrap`, to a raw server."""

import json
import time

import pytest

from tests.support.mcp import MODERN_META, read_lines, text_of, until


@pytest.fixture
def host(shared):
    yield shared.host
    assert (
        text_of(shared.host.invoke(shared.provider.cap("echo"), message="still here"))
        == "still here"
    )


@pytest.fixture
def cap(shared):
    return shared.provider.cap


def test_values_arrive_exactly(host, cap):
    arguments = {"big": 9007199254740993, "huge": -(10**40), "text": "a\u2028b\u2029\n\r\x00é😀"}
    assert host.invoke(cap("mirror"), **arguments)["structuredContent"] == arguments


def test_a_result_keeps_its_unknown_fields(host, cap):
    result = {
        "content": [{"type": "image", "data": "AA==", "mimeType": "image/png", "novel": 1}],
        "isError": True,
        "_meta": {"example.com/trace": 7},
        "novel": [None],
    }
    assert host.invoke(cap("respond"), result=result) == result


def test_structured_content_suits_the_era_of_the_host(host, cap):
    result = {"content": [], "structuredContent": [1, 2]}
    assert host.invoke(cap("respond"), result=result)["structuredContent"] == {"result": [1, 2]}
    arguments = {"cap_id": cap("respond"), "arguments": {"result": result}}
    modern = host.request(
        "tools/call", name="net_invoke_capability", arguments=arguments, _meta=MODERN_META
    )["result"]
    assert (modern["structuredContent"], modern["resultType"]) == ([1, 2], "complete")


def test_sixteen_mebibytes_pass_each_way(host, cap):
    message = "0123456789abcdé" * 2**20
    assert text_of(host.invoke(cap("echo"), message=message)) == message


def test_calls_run_side_by_side(host, cap):
    started = time.monotonic()
    slow = [host.begin_invoke(cap("sleep"), seconds=0.5) for _ in range(200)]
    assert all(text_of(host.answer(request)["result"]) == "awake" for request in slow)
    assert time.monotonic() - started < 20  # One at a time would take 100 s.


def test_a_cancellation_reaches_the_server_under_its_own_id(shared, host, cap):
    def traced(wanted):
        return until(lambda: [message for message in read_lines(shared.trace) if wanted(message)])

    request = host.begin_invoke(cap("sleep"), seconds=3600)
    [call] = traced(lambda message: message.get("params", {}).get("arguments") == {"seconds": 3600})
    host.send(method="notifications/cancelled", params={"requestId": request})
    [cancellation] = traced(lambda message: message.get("method") == "notifications/cancelled")
    assert cancellation["params"] == {"requestId": call["id"]}

    late = json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": {"content": []}})
    host.invoke(cap("emit"), latin1=late + '\n{"id":$ID,"result":{}}\n')
    assert request not in [message.get("id") for message in host.unclaimed]


def test_bad_arguments_are_named_and_nothing_runs(shared, host, cap):
    before = shared.provider.invocations()
    for arguments, problem in (({}, "is required"), ({"message": 1}, "must be of type string")):
        result = host.invoke(cap("echo"), **arguments)
        assert result["isError"]
        assert f"'message' {problem}" in text_of(result)
        assert "did not run" in text_of(result)
    assert shared.provider.invocations() == before


@pytest.mark.parametrize(
    ("tool", "arguments", "cause", "outcome"),
    [
        ("missing", {}, "no such tool", "did not run"),
        ("reject", {}, "error -32000: out of order", "may have run"),
        ("respond", {"result": 7}, "answer is unusable", "may have run"),
        (
            "respond",
            {"result": {"resultType": "input_required"}},
            "does not say what",
            "may have run",
        ),
        ("respond", {"result": {"content": "text"}}, "content is not a list", "The tool ran"),
        ("blob", {"size": 65 * 2**20}, "larger than 64 MiB", "may have run"),
    ],
)
def test_a_failure_says_why_and_whether_the_tool_ran(host, cap, tool, arguments, cause, outcome):
    result = host.invoke(cap(tool), **arguments)
    assert result["isError"]
    assert cause in text_of(result)
    assert outcome in text_of(result)


def test_a_flood_on_stderr_holds_nothing_up(host, cap):
    assert text_of(host.invoke(cap("shout"), size=256 * 1024)) == "done"


def test_two_hosts_share_an_identity_and_an_id_but_not_an_answer(shared, cap):
    hosts = [shared.serve(shared.provider), shared.serve(shared.provider)]
    ids = [host.begin_invoke(cap("echo"), message=str(n)) for n, host in enumerate(hosts)]
    assert ids[0] == ids[1]
    assert [text_of(host.answer(ids[0])["result"]) for host in hosts] == ["0", "1"]
    assert [m.get("method") for m in read_lines(shared.trace)].count("initialize") == 1


def test_the_owner_can_call_without_being_allowed(shared, cap):
    owner = shared.serve(shared.provider, identity="provider")
    assert text_of(owner.invoke(cap("echo"), message="mine")) == "mine"
