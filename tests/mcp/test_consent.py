"""The meta-tools, pins and pinned tools."""

import json
import shlex

import pytest

from netmesh.contracts.names import pinned_names
from tests.support.mcp import text_of

WEATHER = {
    "name": "getWeather",
    "title": "Weather report",
    "description": "Look at the SKY.",
    "inputSchema": {"type": "object", "properties": {"message": {"type": "string"}}},
    "outputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True},
    "novel": 1,
}


def pinned_name(cap_id):
    [name] = pinned_names([cap_id])
    return name


def test_search_and_describe_have_the_originals_keys(bridge):
    bridge.cli.write("tools.json", json.dumps([WEATHER]))
    provider = bridge.wrap("--substitutable", server=["--only", "echo", "--define", "tools.json"])
    host = bridge.serve(provider)
    cap_id = provider.cap("getweather_ddae4e")
    summary = {
        "cap_id": cap_id,
        "compat_tier": "mcp_bridge",
        "credential_status": "unknown",
        "description": "Look at the SKY.",
        "name": "Weather report",
        "requires_approval": True,
    }
    for query in ("the sky", "REPORT", "ddae4e"):
        assert host.search(query) == [summary | {"providers": [provider.node_id]}]
    assert len(host.search("")) == 2
    nothing = host.call("net_search_capabilities", query="the ground")
    assert (nothing["isError"], "structuredContent" in nothing) == (False, False)

    described = host.call(
        "net_describe_capability", cap_id=f"{provider.node_id:#x}/getweather_ddae4e"
    )
    assert described["structuredContent"] == summary | {
        "input_schema": WEATHER["inputSchema"],
        "output_schema": WEATHER["outputSchema"],
        "substitutability": "provider_equivalent",
        "version": "1.2.3",
    }
    assert text_of(described) == json.dumps(
        described["structuredContent"], indent=2, sort_keys=True
    )

    bridge.pins.approve(cap_id)
    assert host.pinned_tools() == [WEATHER | {"name": pinned_name(cap_id), "title": cap_id}]


def test_the_meta_tools_come_first_and_check_their_arguments(shared):
    host = shared.host
    assert [tool["name"] for tool in host.request("tools/list")["result"]["tools"][:5]] == [
        "net_search_capabilities",
        "net_describe_capability",
        "net_invoke_capability",
        "net_list_pinned_capabilities",
        "net_request_pin",
    ]
    for result, problem in (
        (host.call("net_search_capabilities"), "'query' is required"),
        (host.call("net_invoke_capability", cap_id="1/a", args={}), "'args' is not"),
        (host.call("net_invoke_capability", cap_id="1/a", arguments="{}"), "of type object"),
        (host.call("net_describe_capability", cap_id="echo"), "PROVIDER/TOOL"),
        (host.call("net_describe_capability", cap_id="1/echo"), "not attached"),
        (host.call("net_novel"), "no tool 'net_novel'"),
    ):
        assert result["isError"]
        assert problem in text_of(result)


def test_a_model_can_ask_for_a_pin_and_only_the_user_can_grant_it(bridge):
    provider = bridge.wrap()
    host, echo = bridge.serve(provider), provider.cap("echo")
    advice = text_of(host.call("net_request_pin", cap_id=echo))
    assert bridge.pins.read() == {echo: "pending"}
    assert host.invoke(echo, message="hi")["isError"]
    assert host.call("net_list_pinned_capabilities")["structuredContent"] == {"pinned": []}

    bridge.cli.json(*shlex.split(advice.partition("net-mesh ")[2]))
    host.notification()
    assert "approved already" in text_of(host.call("net_request_pin", cap_id=echo))
    assert host.call("net_list_pinned_capabilities")["structuredContent"] == {"pinned": [echo]}
    assert text_of(host.call(pinned_name(echo), message="hi")) == "hi"
    assert len(provider.invocations()) == 1


@pytest.mark.parametrize("cap_id", ["1/a/b; touch x", "$(id)'/a", "--config=x/y"])
def test_a_suggested_command_keeps_the_id_as_one_argument(shared, cap_id):
    advice = text_of(shared.host.call("net_request_pin", cap_id=cap_id))
    assert shared.cli.json(*shlex.split(advice.partition("net-mesh ")[2]))["cap_id"] == cap_id


def test_a_rejected_pin_stops_the_very_next_call(bridge):
    provider = bridge.wrap()
    host, echo = bridge.serve(provider), provider.cap("echo")
    for _ in range(10):
        bridge.pins.approve(echo)
        assert not host.call(pinned_name(echo), message="yes")["isError"]
        bridge.pins.reject(echo)
        assert host.call(pinned_name(echo), message="no")["isError"]
        assert host.invoke(echo, message="no")["isError"]
    assert [call["arguments"]["message"] for call in provider.invocations()] == ["yes"] * 10


def test_allow_capability_is_consent_to_one_tool_and_no_pin(bridge):
    provider = bridge.wrap("--no-credentials", "--force")
    host = bridge.serve(provider, "--allow-capability", f"{provider.node_id:#x}/echo")
    assert text_of(host.invoke(provider.cap("echo"), message="hi")) == "hi"
    assert "approval" in text_of(host.invoke(provider.cap("mirror")))
    assert [row["cap_id"] for row in host.search() if not row["requires_approval"]] == [
        provider.cap("echo")
    ]
    assert host.pinned_tools() == []
    assert host.call("net_list_pinned_capabilities")["structuredContent"] == {"pinned": []}


def test_a_corrupt_pin_file_approves_nothing_and_is_left_alone(bridge):
    provider = bridge.wrap()
    echo = provider.cap("echo")
    bridge.pins.approve(echo)
    sound = bridge.pins.path.read_text()
    host = bridge.serve(provider)
    assert not host.invoke(echo, message="hi")["isError"]

    bridge.pins.path.write_text(sound[:-5])
    for result in host.invoke(echo, message="hi"), host.call("net_request_pin", cap_id="1/a"):
        assert result["isError"]
        assert str(bridge.pins.path) in text_of(result)
    assert host.pinned_tools() == []
    refused = bridge.cli.run(*bridge.serve_argv(provider)[1:])
    assert (refused.code, refused.out) == (1, "")
    assert bridge.pins.path.read_text() == sound[:-5]

    bridge.pins.path.write_text(sound)
    assert not host.invoke(echo, message="hi")["isError"]
    assert len(provider.invocations()) == 2


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_change_at_the_server_reaches_the_host(bridge, era):
    provider = bridge.wrap(server=["--era", era])
    host = bridge.serve(provider, "--allow-capability", provider.cap("redefine"))
    bridge.pins.approve(provider.cap("new"))
    assert host.pinned_tools() == []
    event = {"event": "tools_changed", "added": [], "removed": [], "changed": []}

    for description, kind in (("first", "added"), ("second", "changed")):
        host.invoke(provider.cap("redefine"), add=[{"name": "new", "description": description}])
        assert provider.next() == event | {kind: ["new"]}
        host.notification()
        if kind == "changed":
            assert host.pinned_tools() == []
            assert "has changed" in text_of(host.invoke(provider.cap("new"), message="hi"))
            bridge.pins.approve(provider.cap("new"))
            host.notification()
        assert [tool["description"] for tool in host.pinned_tools()] == [description]
        assert text_of(host.invoke(provider.cap("new"), message="hi")) == "hi"

    host.invoke(provider.cap("redefine"), remove=["new"])
    assert provider.next() == event | {"removed": ["new"]}
    host.notification()
    assert host.pinned_tools() == []
    assert "did not run" in text_of(host.invoke(provider.cap("new")))
