"""Restarts, timeouts, isolation, rights, reloads and the call log."""

import asyncio
import json
import os
import shlex
import signal
import sys
import time

import pytest

from netmesh import Identity, RpcError
from netmesh.mcp import call_log
from netmesh.mcp.call_log import CallLog, default_path, read_calls
from netmesh.mcp.provider import isolation
from netmesh.mcp.services_file import load_services
from netmesh.mcp.upstream import supervisor
from netmesh.rpc.access import Caller
from tests.cli.nodes import Nodes
from tests.mcp.rig import eventually, fixture_server, node
from tests.support.mcp import SERVER, Host, is_gone, read_lines, text_of, until

FUNCTIONS = """
import asyncio
from netmesh import tool

@tool
async def sleep(seconds: float) -> None:
    await asyncio.sleep(seconds)

@tool
def echo(message: str) -> str:
    return message

@tool
def leave() -> None: ...
"""


def metrics(rig):
    samples = (s for source in rig.provider.metric_sources for m in source() for s in m.samples)
    return {each.name: each.value for each in samples if each.labels == {"server": "s"}}


async def test_a_crash_fails_its_calls_and_the_next_call_gets_a_new_server(rig):
    host = await rig.host_of(fixture_server())
    descendant = (await host.call("s/spawn", detach=True))["structuredContent"]["pid"]
    calls = host.call("s/sleep", seconds=600), host.call("s/leave", status=9)
    for result in await asyncio.gather(*calls):
        assert "exited with status 9. The tool may have run" in text_of(result)
    assert text_of(await host.call("s/echo", message="again")) == "again"
    await rig.events.take(event="server_crashed", name="s", status=9, retry_in=0.1)
    await rig.events.take(event="server_restarted")
    assert rig.hosted.report()[0].items() >= {"state": "running", "restarts": 1}.items()
    await eventually(lambda: is_gone(descendant))


async def test_a_crash_loop_backs_off_and_shows_until_the_server_stays_up(rig, monkeypatch):
    monkeypatch.setattr(supervisor, "FIRST_PAUSE", 0.01)
    script = f"test -e broken && exit 4; exec {shlex.join(SERVER)}"
    entry = {"command": "sh", "args": ["-c", script], "cwd": "."}
    await rig.publish({"s": entry}, metrics_addr="127.0.0.1:0")
    host = await (await rig.consumer()).host()
    (rig.home / "broken").touch()
    await host.call("s/leave", status=1)
    pauses = [(await rig.events.take(event="server_crashed"))["retry_in"] for _ in range(4)]
    assert pauses == [0.01, 0.02, 0.04, 0.08]
    assert "status 4. The tool did not run" in text_of(await host.call("s/mirror"))
    [row], seen = rig.hosted.report(), metrics(rig)
    assert (row["state"], "status 4" in row["error"]) == ("crash_loop", True)
    assert (seen["netmesh_mcp_server_crash_loop"], seen["netmesh_mcp_server_up"]) == (1, 0)
    assert seen["netmesh_mcp_server_restarts_total"] == row["restarts"] >= 3
    (rig.home / "broken").unlink()
    await rig.events.take(event="server_restarted")
    assert rig.hosted.report()[0]["state"] == "crash_loop"
    monkeypatch.setattr(supervisor, "HEALTHY_AFTER", 0)
    assert metrics(rig)["netmesh_mcp_server_up"] == 1


def test_wrap_restarts_logs_and_leaves_nothing_even_if_killed_outright(bridge):
    bridge.cli.write("vars", "A=b\n").chmod(0o600)
    flags = ["--exclude", "RE*", "--call-timeout", "sleep=50ms", "--env-file", "vars"]
    provider = bridge.wrap(*flags, server=["--stubborn", "--pid-file", "pids"])
    assert not [tool for tool in provider.wrapped["tools"] if tool.startswith("re")]
    for tool in provider.wrapped["tools"]:
        bridge.pins.approve(provider.cap(tool))
    host = bridge.serve(provider)
    host.invoke(provider.cap("leave"), status=9)
    assert [provider.next()["event"] for _ in range(2)] == ["server_crashed", "server_restarted"]
    assert "timed out" in text_of(host.invoke(provider.cap("sleep"), seconds=600))
    assert host.invoke(provider.cap("environment"))["structuredContent"]["A"] == "b"
    pids = [
        host.invoke(provider.cap("spawn"), detach=each)["structuredContent"]["pid"]
        for each in (True, False)
    ]
    rows = until(lambda: len(found := bridge.cli.json("mcp", "calls")) == 5 and found)
    assert [row["outcome"] for row in rows] == ["failed", "timeout", "ok", "ok", "ok"]
    consumer = bridge.identity("consumer").entity_id.hex()
    filters = ("--tool", "S*", "--limit", "1", "--since", "1h", "--caller", consumer)
    assert bridge.cli.json("mcp", "calls", *filters) == rows[-1:]
    provider.kill()
    until(lambda: all(map(is_gone, [*pids, *read_lines(bridge.home / "pids")])))


@pytest.mark.parametrize("kind", ["bridged", "native"])
async def test_filters_rights_timeouts_and_the_log_cover_every_kind_of_tool(rig, kind, monkeypatch):
    monkeypatch.setattr("sys.stdout", sys.stdout)
    monkeypatch.syspath_prepend(rig.home)
    (rig.home / "supervised_tools.py").write_text(FUNCTIONS)
    boss, trace = Identity.generate(), rig.home / "trace"
    entry = {"python": "supervised_tools"} if kind == "native" else fixture_server("--trace", trace)
    rules = {
        "includeTools": ["echo", "sl*", "leave"],
        "excludeTools": ["LEA*"],
        "allow": [boss.entity_id.hex()],
        "rights": [{"allow": "members", "tools": ["echo"]}],
        "timeout": "1h",
        "toolTimeouts": {"sl*": "50ms"},
    }
    await rig.publish({"s": entry | rules})
    owner, guest = await rig.consumer(identity=boss), await rig.consumer()
    assert (await owner.visible(), await guest.visible()) == (["s/echo", "s/sleep"], ["s/echo"])
    for consumer, tool in ((guest, "sleep"), (owner, "leave")):
        with pytest.raises(RpcError) as refusal:
            await consumer.peer.call(f"tool/s/{tool}", b"{}")
        assert not refusal.value.may_have_run
    late = await (await owner.host()).call("s/sleep", seconds=600)
    assert "limit of 0.05 s" in text_of(late)
    assert "private" in text_of(await (await guest.host()).call("s/echo", message="private"))
    if kind == "bridged":
        sent = [each["method"] for each in read_lines(trace)]
        assert sent[-3:] == ["tools/call", "notifications/cancelled", "tools/call"]
    path = default_path(rig.home)
    slow, quick, denied = await eventually(lambda: len(rows := [*read_calls(path)]) == 3 and rows)
    assert denied[1:5] == (guest.mesh.identity.entity_id.hex(), "", "s/sleep", "denied")
    assert (slow.caller, slow.tool, slow.outcome) == (boss.entity_id.hex(), "s/sleep", "timeout")
    assert (quick.outcome, slow.duration_us >= 40_000) == ("ok", True)
    assert "private" not in path.read_text()


async def test_no_secret_of_the_file_leaves_in_an_error(rig, monkeypatch, caplog):
    secrets = ["in-a-file", "in-a-variable", "in-the-shell", "a-key\nof\\two 'lines'"]
    (key := rig.home / "key").write_text(secrets[0])
    key.chmod(0o600)
    monkeypatch.setenv("ONE", secrets[1])
    monkeypatch.setenv("TWO", secrets[2])
    arguments = ("--library", "db://${file:key}:${env:ONE}@${TWO}")
    host = await rig.host_of(fixture_server(*arguments, env={"KEY": secrets[3]}))
    for secret in secrets:
        error = json.dumps({"code": 1, "message": f"{secret} {secret!r} {json.dumps(secret)}"})
        lines = "".join(f'{{"id":{each},"error":{error}}}\n' for each in ("null", "$ID"))
        assert text_of(await host.call("s/emit", latin1=lines)).count("<hidden>") == 3
        assert secret not in caplog.text
    rig.write({"s": {"url": "http://127.0.0.1/${file:key}/mcp"}})
    assert load_services(rig.file)[0].command.redact("no /in-a-file") == "no /<hidden>"


async def test_a_denied_caller_displaces_nothing_in_the_call_log(rig, monkeypatch):
    monkeypatch.setattr(call_log, "_OWN_DENIALS", (1e-9, 20))
    await rig.publish({"s": fixture_server(allow=[(boss := Identity.generate()).entity_id.hex()])})
    await (await (await rig.consumer(identity=boss)).host()).call("s/echo", message="")
    path = default_path(rig.home)
    await eventually(lambda: [*read_calls(path)])
    before = path.read_bytes()
    for service, count in (("tool/s/echo", 200), ("tool/s/absent", 1), ("netmesh.catalog", 1)):
        peer = await (await rig.enter_async_context(node())).connect(rig.provider.contact)
        await asyncio.gather(*(peer.call(service) for _ in range(count)), return_exceptions=True)
    rows = await eventually(lambda: (rows := [*read_calls(path)])[-1].tool == "*/*" and rows)
    assert [each.tool for each in rows if each.outcome == "denied"] == [*["s/echo"] * 20, "*/*"]
    assert path.read_bytes() == before


async def test_with_isolation_each_caller_has_its_own_server_until_it_is_idle(rig, monkeypatch):
    monkeypatch.setattr(isolation, "MAX_CALLERS", 2)
    await rig.publish({"s": fixture_server(isolate=True)})
    a, b, c = [await (await rig.consumer()).host() for _ in range(3)]
    await asyncio.gather(a.call("s/remember", value="a"), b.call("s/remember", value="b"))
    assert "2 other callers. The tool did not run" in text_of(await c.call("s/remember"))
    assert (await a.call("s/remember"))["structuredContent"]["value"] == "a"
    await a.call("s/leave", status=1)
    assert (await a.call("s/remember"))["structuredContent"]["value"] is None
    monkeypatch.setattr(isolation, "IDLE_TIME", 0)
    kept = (await b.call("s/remember"))["structuredContent"]
    assert kept["value"] == "b"
    await eventually(lambda: is_gone(kept["pid"]))
    assert not (await c.call("s/remember"))["isError"]


async def test_sighup_changes_only_what_was_edited_and_a_bad_edit_nothing(rig):
    same = fixture_server("--record", record := rig.home / "record")
    await rig.publish({"same": same, "edited": same, "gone": fixture_server("--only", "mirror")})
    consumer = await rig.consumer()
    host = await consumer.host(elicitation={})
    calls = [
        asyncio.create_task(host.call(f"{name}/ask", method="elicitation/create"))
        for name in ("same", "edited")
    ]
    questions = {}
    for name in ("same", "edited"):
        questions[name] = await host.take(method="elicitation/create")
    before = rig.hosted.report()
    for edit in (
        lambda: rig.file.write_text("{"),
        rig.file.unlink,
        lambda: rig.write({"same": {}}),
    ):
        edit()
        os.kill(os.getpid(), signal.SIGHUP)
        await rig.events.take(event="reload_failed")
        assert rig.hosted.report() == before

    rig.write(
        {
            "same": same,
            "edited": same | {"tools": ["echo"]},
            "new": fixture_server("--only", "echo"),
        }
    )
    os.kill(os.getpid(), signal.SIGHUP)
    await eventually(lambda: "gone" not in rig.provider.attachment.services)
    for question in questions.values():
        host.write({"id": question["id"], "result": {}})
    assert not any(each["isError"] for each in await asyncio.gather(*calls))
    await rig.events.take(event="reloaded", added=["new"], removed=["gone"], restarted=["edited"])
    for name in ("edited", "new"):
        await rig.events.take(event="service_started", name=name, tools=["echo"])
    assert (rig.events.messages, len(read_lines(record))) == ([], 2)


async def test_a_server_that_could_not_start_is_tried_again(rig, monkeypatch):
    monkeypatch.setattr(supervisor, "FIRST_PAUSE", 0.001)
    await rig.publish({})
    rig.write({"s": fixture_server(cwd="later")})
    rig.hosted.reload()
    assert "not a directory" in (await rig.events.take(event="service_failed"))["error"]
    (rig.home / "later").mkdir()
    await rig.events.take(event="service_started")


async def test_the_call_log_is_bounded_shared_and_never_written_over_another_file(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(call_log, "MAX_FILE", 2000)
    monkeypatch.setattr(Caller, "name", "laptop")
    path, caller = tmp_path / "calls", Caller(bytes(32), None, time.time)
    logs = [CallLog(path), CallLog(path)]
    for n in range(200):
        logs[n % 2].add(caller, f"s/{n}", "ok", 0)
        logs[n % 2].flush()
    assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 4500
    tools = [each.tool for each in read_calls(path)]
    assert tools == [f"s/{n}" for n in range(200 - len(tools), 200)] != []
    path.write_text(json.dumps({"format": "netmesh-calls", "version": 2}))
    logs[0].add(caller, "s/t", "ok", 0)
    logs[0].flush()
    assert "not a call log of this version" in caplog.text
    with pytest.raises(ValueError, match="upgrade"):
        list(read_calls(path))


def test_a_node_reloads_on_sighup_and_its_log_and_status_name_what_happened(bridge):
    def write(**servers):
        return bridge.cli.write("services.json", json.dumps({"mcpServers": servers}))

    with Nodes(bridge.cli) as nodes:
        operator = nodes.operator("--services", write())
        write(s=fixture_server("--library", "a", allow="members"))
        operator.process.send_signal(signal.SIGHUP)
        assert operator.next()["added"] == ["s"]
        assert "mcp.resources" in operator.next()["also"]
        nodes.join("laptop", nodes.invite()["token"], "--name", "laptop").json()
        allowed = [f"--allow-capability=s/{each}" for each in ("tell", "leave", "mcp.resources")]
        argv = bridge.cli.argv("mcp", "serve", "--joined", "laptop", *allowed)
        host = Host(bridge.cli, argv, bridge.home / "host.log")
        bridge.callback(host.close)
        assert (
            host.request("resources/read", uri="note://a")["result"]["contents"][0]["text"] == "a"
        )
        host.invoke("s/leave", status=1)
        host.invoke("s/tell", notifications=[("notifications/message", {"level": "info"})])
        host.notification("notifications/message")
        assert nodes.status("op")["services"][0]["restarts"] == 1
        rows = until(lambda: len(found := nodes.json("op", "mcp calls")) == 3 and found)
    assert [(row["caller"], row["tool"], row["outcome"]) for row in rows] == [
        ("laptop", "s/mcp.resources", "ok"),
        ("laptop", "s/leave", "failed"),
        ("laptop", "s/tell", "ok"),
    ]
