"""Where the two agree on the network. Each implementation talks to its own kind."""

import json
import signal

import pytest

from netmesh.contracts.names import MAX_PINNED_NAME
from tests.conformance.bridge import ALLOW_CONSUMER, cap, serve, wrap
from tests.conformance.sides import PROVIDER, ordered

pytestmark = pytest.mark.conformance

ODD_NAMES = ["getWeather", "a:b", "acme/web.search", "Ünï code", "long_" * 14]
DEFINITIONS = [
    {"name": name, "description": f"About {name}.", "inputSchema": {"type": "object"}}
    for name in ODD_NAMES
]
DEFINITIONS[0]["title"] = "The weather"


def journey(cli):
    """What a host sees as it finds a tool, is refused, asks for a pin, gets it and calls."""
    definitions = cli.write("tools.json", json.dumps(DEFINITIONS))
    server = ("--only", "echo", "--define", definitions)
    with wrap(cli, *ALLOW_CONSUMER, server=server) as provider, serve(cli, provider) as host:
        seen = {"wrapped": provider.wrapped, "initialize": host.initialize(), "meta": host.tools()}
        seen["search"] = host.search_until_found("")
        seen["search one"] = host.call("net_search_capabilities", query="WEATHER")
        seen["search none"] = host.call("net_search_capabilities", query="nothing has this")
        seen["describe"] = host.call("net_describe_capability", cap_id=cap("echo"))
        seen["describe unknown"] = host.call("net_describe_capability", cap_id=cap("absent"))
        seen["unpinned"] = host.invoke("echo", message="hi")
        seen["request"] = host.call("net_request_pin", cap_id=cap("echo"))
        seen["pending"] = cli.json("mcp", "pin", "list")
        seen["none pinned"] = host.call("net_list_pinned_capabilities")
        for tool_id in provider.wrapped["tools"]:
            cli.json("mcp", "pin", "approve", cap(tool_id))
        seen["notification"] = host.next()["method"]
        seen["pinned"] = host.call("net_list_pinned_capabilities")
        seen["tools"] = host.tools()[len(seen["meta"]) :]
        seen["invoke"] = host.invoke("echo", message="hi")
        (name,) = (tool["name"] for tool in seen["tools"] if tool["title"] == cap("echo"))
        seen["direct"] = host.call(name, message="hi")
        seen["unknown tool"] = host.call("absent")
        host.process.stdin.close()
        provider.process.send_signal(signal.SIGINT)
        seen["exits"] = [host.process.wait(30), provider.process.wait(30), provider.next()]
    return seen


@pytest.fixture(scope="module")
def journeys(make_sides):
    return [journey(side) for side in make_sides().with_identities()]


@pytest.mark.xdist_group("journey")
class TestJourney:
    def test_the_wrapped_event_and_its_tool_ids(self, journeys):
        original, ours = (ordered(j["wrapped"], wording=["bind", "node_pubkey"]) for j in journeys)
        assert ours == original
        assert len(journeys[0]["wrapped"]["tools"]) == 1 + len(ODD_NAMES)

    def test_initialize(self, journeys):
        original, ours = (seen["initialize"] for seen in journeys)
        assert ours.keys() == original.keys()
        assert ours["capabilities"].items() >= original["capabilities"].items()
        assert ours["serverInfo"]["name"] == original["serverInfo"]["name"]

    def test_meta_tools(self, journeys):
        def contract(tool):
            schema = tool["inputSchema"]
            types = {name: each["type"] for name, each in schema["properties"].items()}
            required = schema.get("required", [])
            return tool["name"], sorted(tool), types, required, schema["additionalProperties"]

        original, ours = (list(map(contract, seen["meta"])) for seen in journeys)
        original[0][2].update(limit="integer", offset="integer")
        assert ours == original

    @pytest.mark.parametrize("step", ["search", "search one", "describe", "none pinned", "pinned"])
    def test_data_is_equal_down_to_its_text(self, journeys, step):
        original, ours = (seen[step] for seen in journeys)
        assert ours == original

    @pytest.mark.parametrize(
        "step", ["search none", "describe unknown", "unpinned", "request", "unknown tool"]
    )
    def test_prose_has_the_same_shape(self, journeys, step):
        for seen in journeys:
            assert seen[step].keys() == {"content", "isError"}
            assert seen[step]["isError"] == journeys[0][step]["isError"]
            assert [block["type"] for block in seen[step]["content"]] == ["text"]

    def test_a_pending_pin_is_listed_with_what_it_is_bound_to(self, journeys):
        [original], [ours] = (seen["pending"] for seen in journeys)
        assert ours == original | {"provider": PROVIDER.node_id, "member": None, "server": "sample"}

    @pytest.mark.parametrize("step", ["notification", "invoke", "direct", "exits"])
    def test_consent_calls_and_stopping(self, journeys, step):
        original, ours = (seen[step] for seen in journeys)
        assert ours == original

    def test_pinned_tools(self, journeys):
        long = {t["title"] for t in journeys[0]["tools"] if len(t["name"]) > MAX_PINNED_NAME}
        original, ours = (
            {t["title"]: (t["title"] in long or t["name"], t["inputSchema"]) for t in j["tools"]}
            for j in journeys
        )
        assert ours == original
        assert len(ours) == 1 + len(ODD_NAMES)


@pytest.mark.parametrize(
    "flags",
    ["--credentialed", "--env API_TOKEN=x", "--no-credentials --force", "--substitutable"],
)
def test_declared_traits(sides, flags):
    described = []
    for side in sides.with_identities():
        with wrap(side, *ALLOW_CONSUMER, *flags.split()) as provider, serve(side, provider) as host:
            host.initialize()
            described.append(host.call("net_describe_capability", cap_id=cap("echo")))
    assert described[1]["structuredContent"] == described[0]["structuredContent"]


def test_a_pin_is_not_permission(sides):
    for side in sides.with_identities():
        side.json("mcp", "pin", "approve", cap("echo"))
        with wrap(side) as provider, serve(side, provider) as host:
            host.initialize()
            assert host.invoke("echo", message="hi")["isError"]
