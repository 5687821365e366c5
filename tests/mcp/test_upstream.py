"""The session with a wrapped server, against real child processes."""

import asyncio
import json

import msgspec
import psutil
import pytest

from netmesh.base.background import background
from netmesh.base.errors import SdkError
from netmesh.mcp.jsonrpc import JsonRpcError, Malformed
from netmesh.mcp.upstream import process, session, wire
from netmesh.mcp.upstream.process import Command
from netmesh.mcp.upstream.session import open_upstream
from netmesh.mcp.upstream.wire import NotSent, Unanswered
from tests.support.mcp import PATIENCE, SERVER, is_gone, read_lines, until


def serving(*options, env=None):
    return open_upstream(Command([*SERVER, *map(str, options)], env or {}), "test")


async def call(server, name, **arguments):
    params = server._params(name=name, arguments=arguments)
    return json.loads(msgspec.json.encode(await server.wire.request("tools/call", params)))


async def echoes(server):
    return (await call(server, "echo", message="hi"))["content"][0]["text"] == "hi"


async def names(server):
    return [json.loads(bytes(tool))["name"] for tool in await server.list_all("tools")]


@pytest.mark.parametrize(
    "options",
    [
        ["--era", "legacy"],
        ["--era", "modern"],
        ["--probe", "exit"],
        ["--probe", "ignore"],
        ["--era", "modern", "--start-delay", 0.5],
    ],
    ids=lambda options: " ".join(map(str, options)),
)
async def test_every_kind_of_server_is_opened(options, monkeypatch):
    if "ignore" in options or "--start-delay" in options:
        monkeypatch.setattr(session, "PROBE_TIMEOUT", 0.1)
    async with serving(*options) as server:
        assert server.version == "1.2.3"
        assert await echoes(server)
    assert await server.wire.wait() == 0


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["/no/such/server"], "cannot start '/no/such/server': No such file"),
        (["sh", "-c", "exit 9"], "exited with status 9"),
    ],
)
async def test_a_server_that_cannot_start_is_named(argv, cause):
    with pytest.raises(SdkError, match=cause):
        async with open_upstream(Command(argv), "test"):
            pass


async def test_pages_are_followed():
    async with serving("--only", "--generate", 25, "--page-size", 4) as server:
        assert await names(server) == [f"tool_{n:04}" for n in range(25)]


async def test_a_repeated_cursor_ends_the_listing(caplog):
    async with serving("--only", "echo", "--repeat-cursor") as server:
        assert set(await names(server)) == {"echo"}
    assert "repeated a cursor" in caplog.text


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_changes_are_announced(era):
    async with serving("--era", era) as server, background(server.listen()):
        if era == "modern":
            await server.lists_changed.wait()
            server.lists_changed.clear()
        await call(server, "redefine", add=[{"name": "new"}])
        assert server.lists_changed.is_set()


async def test_the_environment_is_minimal(monkeypatch):
    monkeypatch.setenv("CLOUD_SECRET", "hunter2")
    async with serving(env={"GIVEN": "a=b"}) as server:
        seen = (await call(server, "environment"))["structuredContent"]
    assert seen["GIVEN"] == "a=b"
    assert "PATH" in seen
    assert "CLOUD_SECRET" not in seen


async def test_the_servers_own_requests_are_answered():
    async with serving() as server:
        assert (await call(server, "ask", method="ping"))["structuredContent"]["result"] == {}
        refusal = await call(server, "ask", method="roots/list")
        assert refusal["structuredContent"]["error"]["code"] == -32600


ANSWER = '{"jsonrpc":"2.0","id":$ID,"result":{"ok":1}}\n'


@pytest.mark.parametrize(
    "written",
    [
        "banner\n\n\xff\xfe\n[1]\n42\n" + ANSWER,
        '{"id":$ID,"level":"info"}\n' + ANSWER,
        '{"jsonrpc":"2.0","id":"$ID","result":{}}\n' + ANSWER,
        "no newline \xff" + ANSWER,
        ANSWER.replace("\n", "\r\n") + ANSWER.replace("1", "2"),
    ],
    ids=["junk", "json log", "unknown id", "glued", "twice"],
)
async def test_junk_around_an_answer_is_skipped(written):
    async with serving() as server:
        assert await call(server, "emit", latin1=written) == {"ok": 1}
        assert await echoes(server)


@pytest.mark.parametrize(
    "written",
    [
        '{"jsonrpc":"2.0","id":$ID,"result":{"half\n',
        '{"result":{"a":"\xff"},"jsonrpc":"2.0","id":$ID}\n',
        '{"jsonrpc":"2.0","id":$ID,"result":{"a":NaN}}\n',
        '{"jsonrpc":"2.0","id":$ID,"error":"text"}\n',
        '{"jsonrpc":"2.0","id":$ID}\n',
    ],
)
async def test_a_broken_answer_fails_only_its_call(written):
    async with serving() as server:
        with pytest.raises(Malformed):
            await call(server, "emit", latin1=written)
        assert await echoes(server)


@pytest.mark.parametrize("whole", [ANSWER, '{"result": {"ok": 1}, "jsonrpc": "2.0", "id": $ID}\n'])
async def test_a_message_without_its_newline_does_not_take_the_next_with_it(whole):
    first = '{"jsonrpc":"2.0","id":$ID,"result":{"a":[{"id":1},{"error":2}]}}'
    async with serving() as server, asyncio.timeout(PATIENCE):
        for cut in range(first.index("result"), len(first) + 1):
            calls = (call(server, "emit", latin1=each) for each in (first[:cut], whole))
            before, after = await asyncio.gather(*calls, return_exceptions=True)
            assert (isinstance(before, Malformed), after) == (cut < len(first), {"ok": 1})


async def test_an_oversize_answer_fails_only_its_call():
    async with serving() as server:
        with pytest.raises(Malformed, match="larger than 64 MiB"):
            await call(server, "blob", size=65 * 2**20)
        assert await echoes(server)


async def test_an_error_answer_is_raised():
    async with serving() as server:
        with pytest.raises(JsonRpcError, match="out of order"):
            await call(server, "reject")


async def test_a_crash_fails_pending_calls_although_a_descendant_holds_the_pipe():
    async with serving() as server:
        descendant = (await call(server, "spawn"))["structuredContent"]["pid"]
        calls = call(server, "sleep", seconds=60), call(server, "leave", status=3)
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            assert isinstance(outcome, Unanswered)
            assert "exited with status 3" in str(outcome)
        with pytest.raises(NotSent):
            await echoes(server)
        assert await server.wire.wait() == 3
    assert is_gone(descendant)


async def test_a_stubborn_server_is_killed(monkeypatch):
    monkeypatch.setattr(process, "STOP_GRACE", 0.1)
    async with serving("--stubborn") as server:
        pass
    assert await server.wire.wait() == -9


async def test_a_server_that_is_still_starting_is_stopped(tmp_path):
    async def start():
        async with serving("--start-delay", 60, "--pid-file", tmp_path / "pid"):
            pass

    async with background(start()):
        [pid] = await asyncio.to_thread(until, lambda: read_lines(tmp_path / "pid"))
    assert not psutil.pid_exists(pid)


async def test_calls_past_the_limit_are_refused_unsent(monkeypatch):
    async with serving() as server:
        monkeypatch.setattr(wire, "MAX_PENDING", 1)
        calls = call(server, "sleep", seconds=0.05), echoes(server)
        first, second = await asyncio.gather(*calls, return_exceptions=True)
    assert first["content"][0]["text"] == "awake"
    assert isinstance(second, NotSent)
