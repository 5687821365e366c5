"""What passes between a server and a host besides a call and its result."""

import asyncio
import itertools
import json

import pytest

from netmesh import RpcError
from netmesh.mcp import payloads
from netmesh.mcp.front import questions, stdio
from netmesh.mcp.front.exchange import Trust
from netmesh.mcp.upstream import session, wire
from tests.mcp.rig import eventually, fixture_server, invocation
from tests.support.mcp import read_lines, text_of

ERAS = pytest.mark.parametrize("era", ["legacy", "modern"])
HOSTS = pytest.mark.parametrize("modern", [False, True], ids=["legacy host", "modern host"])
PROGRESS, LOG = "notifications/progress", "notifications/message"
UPDATED = "notifications/resources/updated"
ELICIT = "elicitation/create"


@ERAS
@HOSTS
async def test_progress_and_logs_come_in_order_before_the_result(rig, era, modern):
    host = await rig.host_of(fixture_server("--era", era), modern=modern)
    meta = {"progressToken": "1", "example.com/trace": 2**70}
    if modern:
        meta["io.modelcontextprotocol/logLevel"] = "error"
    else:
        assert await host.request("logging/setLevel", level="error") == {}
    said = [(PROGRESS, {"progress": n, "novel": n}) for n in (1, 2, 2, 3)]
    said += [(LOG, {"level": level, "data": level}) for level in ("warning", "alert")]
    said += [("notifications/novel", {})]
    number = host.begin("tools/call", **invocation("s/tell", notifications=said), _meta=meta)
    await eventually(lambda: any(each.get("id") == number for each in host.messages))
    *told, answer = host.messages
    assert [(each["method"], each["params"]) for each in told] == [
        *((PROGRESS, {"progress": n, "novel": n, "progressToken": "1"}) for n in (1, 2, 3)),
        (LOG, {"level": "alert", "data": "alert"}),
    ]
    assert answer["result"]["structuredContent"]["example.com/trace"] == 2**70


async def test_a_modern_host_answers_a_legacy_server_without_running_the_tool_twice(rig):
    server = fixture_server("--record", record := rig.home / "record")
    host = await rig.host_of(server, modern=True, elicitation={})
    call = invocation("s/ask", method=ELICIT)
    asked = await host.request("tools/call", **call)
    [(key, question)] = asked["inputRequests"].items()
    assert (asked["resultType"], question["method"]) == ("input_required", ELICIT)
    retry = {"requestState": asked["requestState"], "inputResponses": {key: {"action": "decline"}}}
    assert (await host.request("prompts/get", name="other", **retry))["code"] == -32602
    done = await host.request("tools/call", **call, **retry)
    assert done["structuredContent"]["result"] == {"action": "decline"}
    assert (await host.request("tools/call", **call, **retry))["code"] == -32602
    assert len(read_lines(record)) == 1


async def test_a_call_whose_host_never_comes_back_is_cancelled(rig, monkeypatch):
    monkeypatch.setattr(questions, "PARKING_TIME", 0.01)
    server = fixture_server("--trace", trace := rig.home / "trace")
    host = await rig.host_of(server, modern=True, elicitation={})
    assert "requestState" in await host.call("s/ask", method=ELICIT)
    await eventually(lambda: "notifications/cancelled" in trace.read_text())


@pytest.mark.parametrize(
    ("method", "need"), [("roots/list", "roots"), ("sampling/createMessage", "sampling")]
)
async def test_sampling_and_roots_need_the_consumers_opt_in(rig, method, need):
    await rig.publish({"s": fixture_server(), "other": fixture_server()})
    consumer = await rig.consumer(trust=Trust(**{need: frozenset(["s"])}))
    host, unable = await consumer.host(**{need: {}}), await consumer.host()
    for asked, server, cause in ((host, "other", f"--allow-{need}"), (unable, "s", "lacks")):
        refusal = await asked.call(f"{server}/ask", method=method)
        assert cause in refusal["structuredContent"]["error"]["message"]
    assert host.messages == unable.messages == []
    call = asyncio.create_task(host.call("s/ask", method=method))
    host.write({"id": (await host.take(method=method))["id"], "result": {"big": 2**70}})
    assert (await call)["structuredContent"]["result"] == {"big": 2**70}


async def test_what_names_no_call_reaches_no_host_while_two_are_calling(rig):
    await rig.publish({"s": fixture_server("--record", record := rig.home / "record")})
    first, second = [await (await rig.consumer()).host(elicitation={}) for _ in range(2)]
    first.begin("tools/call", **invocation("s/sleep", seconds=600))
    await eventually(lambda: read_lines(record))
    refusal = await second.call("s/ask", method=ELICIT)
    assert "several hosts" in refusal["structuredContent"]["error"]["message"]
    await second.call("s/tell", notifications=[(LOG, {"level": "error", "data": "private"})])
    assert first.messages == second.messages == []


@pytest.mark.parametrize("ending", ["cancelled", "timed out"])
async def test_what_an_abandoned_call_may_have_said_reaches_no_other_caller(
    rig, ending, monkeypatch
):
    limits = {"toolTimeouts": {"sleep": "10ms"}} if ending == "timed out" else {}
    await rig.publish({"s": fixture_server("--trace", trace := rig.home / "trace", **limits)})
    first, second = [await (await rig.consumer()).host() for _ in range(2)]
    said = [(LOG, {"level": "error", "data": "private"})]

    async def abandon():
        trace.write_text("")
        number = first.begin("tools/call", **invocation("s/sleep", seconds=600))
        await eventually(lambda: "tools/call" in trace.read_text())
        if ending == "cancelled":
            first.write({"method": "notifications/cancelled", "params": {"requestId": number}})
        await eventually(lambda: "notifications/cancelled" in trace.read_text())

    monkeypatch.setattr(wire, "AFTERMATH", 600)
    await abandon()
    await second.call("s/tell", notifications=said)
    refusal = await second.call("s/ask", method=ELICIT)
    assert "nobody was asked" in refusal["structuredContent"]["error"]["message"]
    assert second.messages == []
    await first.call("s/tell", notifications=said)
    await first.take(method=LOG)
    monkeypatch.setattr(wire, "AFTERMATH", 0)
    await abandon()
    await second.call("s/tell", notifications=said)
    await second.take(method=LOG)


async def test_a_host_that_is_behind_loses_progress_and_logs_and_nothing_else(rig, monkeypatch):
    host = await rig.host_of(fixture_server(), elicitation={})
    monkeypatch.setattr(stdio, "MAX_UNREAD", -1)
    said = [(PROGRESS, {"progress": 1}), (LOG, {"level": "error"})]
    call = invocation("s/tell", notifications=said)
    assert not (await host.request("tools/call", **call, _meta={"progressToken": 1}))["isError"]
    assert host.messages == []
    host.begin("tools/call", **invocation("s/ask", method=ELICIT))
    await host.take(method=ELICIT)


async def test_a_broken_answer_or_a_cancelled_call_leaves_no_question_hanging(rig):
    host = await rig.host_of(fixture_server(), elicitation={})
    call = asyncio.create_task(host.call("s/ask", method=ELICIT))
    host.write(b'{"id":"%b","result":{"half' % (await host.take(method=ELICIT))["id"].encode())
    assert "unusable" in (await call)["structuredContent"]["error"]["message"]
    number = host.begin("tools/call", **invocation("s/ask", method=ELICIT))
    question = await host.take(method=ELICIT)
    host.write({"method": "notifications/cancelled", "params": {"requestId": number}})
    await host.take(method="notifications/cancelled", params={"requestId": question["id"]})


async def test_only_the_provider_of_a_call_can_call_back_about_it(rig):
    await rig.publish({"s": fixture_server("--record", record := rig.home / "record")})
    consumer, stranger = await rig.consumer(), await rig.consumer()
    (await consumer.host()).begin("tools/call", **invocation("s/sleep", seconds=600))
    await eventually(lambda: read_lines(record))
    peer = await stranger.mesh.connect(consumer.mesh.contact)
    with pytest.raises(RpcError, match="no such call"):
        await peer.call(payloads.CALLBACK_SERVICE, b'{"ticket": 1}')


async def test_prompts_and_resources_need_consent_and_the_providers_policy(rig):
    options = ("--only", "--library", "a", "--record", record := rig.home / "record")
    shut = fixture_server(*options, allow=[], rights=[{"allow": "members", "tools": "*.open"}])
    await rig.publish({"s": fixture_server(*options, excludeTools=["*secret"]), "shut": shut})
    consumer = await rig.consumer(approve=False)
    assert await consumer.visible() == [
        "s/mcp.prompt.open",
        "s/mcp.resources",
        "shut/mcp.prompt.open",
    ]
    host, before = await consumer.host(), read_lines(record)
    assert await host.request("prompts/list") == {"prompts": []}
    assert await host.request("resources/list") == {"resources": []}
    assert (await host.request("prompts/get", name="s_open"))["code"] == -32602
    for method in ("resources/read", "resources/subscribe"):
        assert (await host.request(method, uri="note://a"))["code"] == -32002
    assert "approval" in text_of(await host.call("s/mcp.resources", uri="note://a"))
    with pytest.raises(RpcError, match="denied"):
        await consumer.peer.call("tool/shut/mcp.resources", b"{}")
    with pytest.raises(RpcError, match="denied"):
        async with consumer.peer.stream("watch/shut"):
            pass
    assert read_lines(record) == before

    other = {"method": "resources/read", "arguments": {"name": "secret", "uri": "note://a"}}
    reply = await consumer.peer.call("tool/shut/mcp.prompt.open", json.dumps(other).encode())
    assert json.loads(reply)["result"]["name"] == "open"

    await consumer.approve_all()
    for kind in ("prompts", "resources"):
        await host.take(method=f"notifications/{kind}/list_changed")
    assert {"name": "s_open", "novel": 1} in (await host.request("prompts/list"))["prompts"]
    assert len((await host.request("tools/list"))["tools"]) == 5
    read = await host.call("s/mcp.resources", uri="note://a")
    assert read["structuredContent"]["contents"][0]["text"] == "a"


async def test_each_uri_goes_to_its_own_server_and_a_shared_one_is_qualified(rig):
    await rig.publish({name: fixture_server("--only", "--library", name) for name in "ab"})
    host = await (await rig.consumer()).host()
    shared = [f"net-mesh:{rig.provider.identity.node_id}/{name}/note://shared" for name in "ab"]
    owners = {"b://7": "b", "note://a": "a", shared[0]: "a", shared[1]: "b", "note://b": "b"}
    for uri, owner in owners.items():
        assert (await host.request("resources/read", uri=uri))["contents"] == [
            {"uri": uri, "text": owner}
        ]
    listed = (await host.request("resources/list"))["resources"]
    assert {each["uri"] for each in listed} == owners.keys() - {"b://7"}
    assert shared[0] in (await host.request("resources/read", uri="note://shared"))["message"]
    assert (await host.request("resources/read", uri="other://x"))["code"] == -32002


@ERAS
@HOSTS
async def test_a_subscription_brings_updates_and_outlives_a_crash(rig, era, modern):
    server = fixture_server("--era", era, "--library", "a", "--trace", trace := rig.home / "trace")
    host = await rig.host_of(server, modern=modern)
    if modern:
        wanted = {"resourceSubscriptions": ["note://a"], "resourcesListChanged": True}
        number = host.begin("subscriptions/listen", notifications=wanted)
        granted = await host.take(method="notifications/subscriptions/acknowledged")
        assert granted["params"]["notifications"] == wanted
    else:
        assert await host.request("resources/subscribe", uri="note://a") == {}
    tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": number}} if modern else {}
    said = [(UPDATED, {"uri": "note://shared"}), (UPDATED, {"uri": "note://a"})]
    await host.call("s/tell", notifications=[*said, ("notifications/resources/list_changed", {})])
    assert (await host.take(method=UPDATED))["params"] == {"uri": "note://a", **tag}
    await host.take(method="notifications/resources/list_changed")

    await host.call("s/leave", status=1)
    await host.take(method=UPDATED)
    if modern:
        host.write({"method": "notifications/cancelled", "params": {"requestId": number}})
    else:
        await host.request("resources/unsubscribe", uri="note://a")
    ending = "resources/unsubscribe" if era == "legacy" else "notifications/cancelled"
    await eventually(lambda: ending in trace.read_text())


async def test_an_update_to_a_part_is_an_update_to_what_holds_it(rig):
    host = await rig.host_of(fixture_server("--library", "a"))
    for uri in ("a://dir/fi", "a://dir", "a://dir/"):
        await host.request("resources/subscribe", uri=uri)
    await host.call("s/tell", notifications=[(UPDATED, {"uri": "a://dir/file"})])
    for uri in ("a://dir", "a://dir/"):
        await host.take(method=UPDATED, params={"uri": uri})
    assert host.messages == []


@ERAS
async def test_a_subscription_that_the_server_ignores_holds_up_no_listener(rig, era, monkeypatch):
    monkeypatch.setattr(session, "SUBSCRIBE_TIMEOUT", 0.01)
    deaf = ("--ignore", "resources/subscribe", "subscriptions/listen")
    host = await rig.host_of(fixture_server("--era", era, "--library", "a", *deaf), modern=True)
    wanted = {"resourceSubscriptions": ["note://a"], "toolsListChanged": True}
    host.begin("subscriptions/listen", notifications=wanted)
    granted = await host.take(method="notifications/subscriptions/acknowledged")
    assert granted["params"]["notifications"] == {"toolsListChanged": True}


async def test_an_old_host_gets_its_batches_and_only_the_content_that_it_knows(rig):
    host = await rig.host_of(fixture_server(), revision="2025-03-26")
    blocks = [{"type": "audio", "data": "AA=="}, {"type": "resource_link", "uri": "a://b"}]
    call = invocation("s/respond", result={"content": blocks})
    host.write([{"id": "a", "method": "tools/call", "params": call}, {"method": "novel"}, [7]])
    await eventually(lambda: host.messages)
    refusal, answer = host.messages[0]["batch"]
    audio, link = answer["result"]["content"]
    assert (refusal["error"]["code"], audio, json.loads(link["text"])) == (-32600, *blocks)


def test_a_remote_description_cannot_move_the_cursor(bridge):
    bridge.cli.write(
        "tools.json", json.dumps([{"name": "t", "description": "a\x1b[2J\x9b\u202eb"}])
    )
    provider = bridge.wrap(server=["--only", "--define", "tools.json"])
    search = ("cap", "search", "--output", "table", *bridge.flags("consumer", provider))
    assert r"a\x1b[2J\x9b\u202eb" in bridge.cli.run(*search).out


ODD = [None, 7, "note://a", [], [[]], {}, {"uri": 1}, {"name": "s_open"}, {"progressToken": {}}]


@HOSTS
async def test_any_parameters_from_a_host_get_one_answer_and_no_crash(rig, modern, caplog):
    host = await rig.host_of(fixture_server("--only", "--library", "a"), modern=modern, roots={})
    methods = ["tools/call", "prompts/get", "completion/complete", "logging/setLevel"]
    methods += [f"resources/{verb}" for verb in ("read", "subscribe", "unsubscribe")]
    keys = ["name", "uri", "ref", "arguments", "argument", "context", "level", "requestState"]
    sound = {"name": "s_open", "uri": "note://a", "ref": {"name": "s_open"}}
    cases = itertools.product(methods, keys, ODD)
    numbers = [host.begin(method, **sound | {key: value}) for method, key, value in cases]
    await eventually(lambda: len(host.messages) >= len(numbers))
    assert sorted(each["id"] for each in host.messages) == numbers
    assert "Traceback" not in caplog.text


async def test_any_notification_or_question_from_a_server_leaves_its_call_whole(rig, caplog):
    host = await rig.host_of(fixture_server(), elicitation={})
    methods = [PROGRESS, LOG, UPDATED, "notifications/cancelled", "ping", "novel"]
    methods += ["notifications/subscriptions/acknowledged"]
    keys = ["progressToken", "requestId", "level", "uri", "notifications", "_meta"]
    shapes = [*ODD, *({key: value} for key in keys for value in ODD)]
    lines = [
        json.dumps({"method": method, "params": each}) for method in methods for each in shapes
    ]
    answer = '{"id":$ID,"result":{"content":[],"whole":true}}'
    assert (await host.call("s/emit", latin1="\n".join([*lines, answer, ""])))["whole"]
    assert (host.messages, "Traceback" in caplog.text) == ([], False)
