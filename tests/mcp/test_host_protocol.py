"""`mcp serve` as a JSON-RPC peer: every request is answered once, whatever comes with it."""

import json
import os
import pty
import signal
import socket
import subprocess

import pytest

from tests.support.mcp import MODERN_META, text_of

PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
PONG = {"jsonrpc": "2.0", "id": 1, "result": {}}


@pytest.fixture
def host(shared):
    yield shared.host
    assert shared.host.request("ping")["result"] == {}
    assert [message for message in shared.host.unclaimed if "id" in message] == []


def test_the_greeting_offers_tools_in_a_revision_that_both_know(host):
    assert host.greeting["capabilities"]["tools"] == {"listChanged": True}
    assert host.greeting["serverInfo"]["name"] == "net"
    for asked, agreed in (("2024-11-05", "2024-11-05"), ("2099-01-01", "2025-11-25")):
        assert (
            host.request("initialize", protocolVersion=asked)["result"]["protocolVersion"] == agreed
        )


def test_a_modern_request_needs_a_whole_envelope_of_a_known_revision(host):
    version = "io.modelcontextprotocol/protocolVersion"
    error = host.request("tools/list", _meta=MODERN_META | {version: "2099-01-01"})["error"]
    assert (error["code"], error["data"]["supported"]) == (-32022, ["2026-07-28"])
    assert host.request("tools/list", _meta={version: "2026-07-28"})["error"]["code"] == -32602


@pytest.mark.parametrize(
    ("line", "request_id", "code"),
    [
        (b"not json", None, -32700),
        (b"\xff\xfe", None, -32700),
        (b'{"id":"a","method":"ping","params":{"x":"\xff"}}', "a", -32700),
        (b'{"id":"a","method":"ping","params":{"x', "a", -32700),
        (
            b'{"method":"ping","params":' + b"[" * 200_000 + b"]" * 200_000 + b',"id":"a"}',
            "a",
            -32700,
        ),
        (b'[{"id":"a","method":"ping"}]', None, -32600),
        (b'{"id":"a","method":7}', "a", -32600),
        (b'{"id":"a"}', "a", -32600),
        (b'{"id":{},"method":"ping"}', None, -32600),
        (b'{"id":null,"method":"ping"}', None, -32600),
        (b'{"id":"a","method":"tasks/list"}', "a", -32601),
        (b'{"id":"a","method":"tools/call"}', "a", -32602),
        (b'{"id":"a","method":"tools/call","params":{"name":"x","arguments":[]}}', "a", -32602),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_bad_message_gets_one_error(host, line, request_id, code):
    host.write(line + b"\n")
    assert host.answer(request_id)["error"]["code"] == code


def test_what_is_not_a_request_gets_no_answer(host):
    host.write(b'\n\r\n{"method":"novel"}\n{"id":5,"result":{}}\n')
    host.send(method="notifications/cancelled", params={"requestId": "unknown"})
    host.send(method="notifications/cancelled")


def test_a_line_past_the_limit_fails_alone(host):
    host.write(b'{"method":"ping","params":{"x":"' + b"x" * 65 * 2**20 + b'"},"id":"long"}\n')
    assert "larger than 64 MiB" in host.answer("long")["error"]["message"]


def test_ids_keep_their_type_and_are_not_reused_in_flight(shared, host):
    arguments = {"cap_id": shared.provider.cap("sleep"), "arguments": {"seconds": 0.3}}
    call = {
        "method": "tools/call",
        "params": {"name": "net_invoke_capability", "arguments": arguments},
    }
    big = 2**70
    lines = [json.dumps({"id": request_id, **call}) + "\n" for request_id in (big, str(big), big)]
    host.write("".join(lines).encode())
    assert host.answer(big)["error"]["code"] == -32600
    assert (
        text_of(host.answer(big)["result"]) == text_of(host.answer(str(big))["result"]) == "awake"
    )


def test_requests_before_the_end_of_input_are_still_answered(shared):
    host = shared.serve(shared.provider)
    request = host.begin_invoke(shared.provider.cap("sleep"), seconds=0.2)
    [answer] = [message for message in host.finish() if "id" in message]
    assert (answer["id"], text_of(answer["result"])) == (request, "awake")
    assert host.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_answers_what_is_in_progress(shared, number):
    host = shared.serve(shared.provider)
    request = host.begin_invoke(shared.provider.cap("sleep"), seconds=3600)
    host.request("ping")
    host.process.send_signal(number)
    assert "may have run" in host.answer(request)["error"]["message"]
    assert (host.wait(), host.stderr) == (0, "")


def start(shared, stdin, stdout):
    argv = shared.serve_argv(shared.provider)
    return subprocess.Popen(argv, stdin=stdin, stdout=stdout, env=shared.cli.env)


def test_it_leaves_with_its_host_in_the_middle_of_a_call(shared):
    arguments = {"cap_id": shared.provider.cap("sleep"), "arguments": {"seconds": 3600}}
    params = {"name": "net_invoke_capability", "arguments": arguments}
    with start(shared, subprocess.PIPE, subprocess.PIPE) as process:
        process.stdin.write(
            json.dumps({"id": 0, "method": "tools/call", "params": params}).encode()
        )
        process.stdin.write(b"\n" + PING)
        process.stdin.flush()
        assert json.loads(process.stdout.readline()) == PONG
        process.stdout.close()
        process.stdin.close()
        assert process.wait(8) == 0


def test_stdin_and_stdout_may_be_files(shared, tmp_path):
    (tmp_path / "in").write_bytes(PING.rstrip())
    with (tmp_path / "in").open() as stdin, (tmp_path / "out").open("w") as stdout:
        assert start(shared, stdin, stdout).wait(30) == 0
    assert json.loads((tmp_path / "out").read_text()) == PONG
    assert start(shared, subprocess.DEVNULL, subprocess.DEVNULL).wait(30) == 0


def test_stdin_and_stdout_may_be_one_socket(shared):
    ours, theirs = socket.socketpair()
    with ours, theirs, start(shared, theirs, theirs) as process, ours.makefile() as lines:
        for _ in range(2):
            ours.sendall(PING)
            assert json.loads(lines.readline()) == PONG
        ours.shutdown(socket.SHUT_WR)
        assert process.wait(30) == 0


def test_stdin_and_stdout_may_be_a_terminal_which_is_left_blocking(shared):
    ours, theirs = pty.openpty()
    with open(ours, "r+b", 0) as screen, open(theirs, "r+b", 0):  # noqa: PTH123
        process = start(shared, theirs, theirs)
        screen.write(PING)
        _echoed, answer = screen.readline(), screen.readline()
        screen.write(b"\x04")
        assert process.wait(30) == 0
        assert json.loads(answer) == PONG
        assert os.get_blocking(theirs)
