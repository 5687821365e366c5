"""`call` and `cap search`."""

import json

import pytest

from tests.support.cli import PSK
from tests.support.mcp import text_of


@pytest.fixture
def run(shared):
    def run(*args, identity="consumer", **options):
        return shared.cli.run(*args, *shared.flags(identity, shared.provider), **options)

    return run


@pytest.fixture
def cap(shared):
    return shared.provider.cap


def test_arguments_come_from_a_flag_a_file_or_stdin(shared, run, cap):
    arguments = {"n": 2**70, "text": "é"}
    text = json.dumps(arguments, indent=2)
    shared.cli.write("args.json", "\ufeff" + text.replace("\n", "\r\n"))
    for source in (text, "@args.json", "-"):
        result = run("call", cap("mirror"), "--args", source, stdin=text).json()
        assert result == {"content": [], "structuredContent": arguments, "isError": False}


def test_the_psk_and_then_the_arguments_can_both_come_from_stdin(shared, cap):
    flags = ["--identity", "consumer.toml", *shared.provider.target, "--psk-from", "stdin"]
    stdin = f'{PSK}\r\n{{"message": "hi"}}'
    assert text_of(shared.cli.json("call", cap("echo"), *flags, "--args", "-", stdin=stdin)) == "hi"


def test_text_output_cannot_control_the_terminal(run, cap):
    arguments = json.dumps({"message": "one\ntwo\x1b[2J"})
    assert (
        run("call", cap("echo"), "--args", arguments, "--output", "text").out
        == "one\ntwo\\x1b[2J\n"
    )


def test_a_tool_error_is_printed_and_exits_one(run, cap):
    failure = {"content": [{"type": "text", "text": "no"}], "isError": True}
    result = run("call", cap("respond"), "--args", json.dumps({"result": failure}))
    assert (result.code, text_of(json.loads(result.out))) == (1, "no")


@pytest.mark.parametrize(
    ("tool", "flags", "code", "cause"),
    [
        ("echo", ["--args", "[1]"], 2, "--args must be a JSON object"),
        ("echo", ["--args", "@missing.json"], 1, "missing.json"),
        ("echo", [], 2, "'message' is required. The tool did not run"),
        ("missing", [], 3, "no such tool"),
        ("reject", [], 3, "out of order. The tool may have run"),
        ("sleep", ["--args", '{"seconds":3600}', "--timeout", "3s"], 7, "--timeout"),
    ],
)
def test_a_failed_call_has_its_exit_code(run, cap, tool, flags, code, cause):
    result = run("call", cap(tool), *flags)
    assert (result.code, result.out) == (code, "")
    assert cause in result.err


def test_the_providers_policy_applies(shared, run, cap):
    before = shared.provider.invocations()
    advice = f"--allow 0x{shared.identity('stranger').origin_hash:016x}"
    denied = run("call", cap("mirror"), identity="stranger")
    assert (denied.code, advice in denied.err) == (5, True)
    search = run("cap", "search", identity="stranger")
    assert (search.json(), advice in search.err) == ([], True)
    assert shared.provider.invocations() == before


def test_search_filters_and_sorts(shared, run, cap):
    everything = [row["cap_id"] for row in run("cap", "search").json()]
    assert everything == [cap(tool) for tool in shared.provider.wrapped["tools"]]
    line = f"{cap('echo')}\ttest\t-\tunknown\tReturn the message.\n"
    assert run("cap", "search", "THE MESSAGE", "--output", "text").out == line
    assert run("cap", "search", "no such words").json() == []


def test_a_direct_target_is_called_by_its_servers_name(run):
    assert text_of(run("call", "test/echo", "--args", '{"message": "hi"}').json()) == "hi"
    assert run("call", "test/echo", identity="stranger").code == 5


def test_a_temporary_identity_is_advised_to_get_a_lasting_one(shared, cap):
    code, _, err = shared.cli.run("call", cap("mirror"), *shared.provider.target, "--psk-hex", PSK)
    denial = err.splitlines()[-1]
    assert (code, "--identity" in denial, "--allow" in denial) == (5, True, False)


def test_a_pin_for_a_servers_own_name_gets_the_published_id(bridge):
    for verb, pins in (("approve", {"1/getweather_ddae4e": "approved"}), ("reject", {})):
        done = bridge.cli.json("mcp", "pin", verb, "1/getWeather", "--pin-store", bridge.pins.path)
        assert (done["cap_id"], bridge.pins.read()) == ("1/getweather_ddae4e", pins)
