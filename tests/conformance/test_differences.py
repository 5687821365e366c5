"""Where the two differ on purpose: one test for each row of docs/differences.md.

Every list of outcomes is the original's, then ours.
"""

import json
import queue
import re
import signal

import pytest

from netmesh_harness import until
from tests.cli.nodes import LOOPBACK, Nodes, await_ready
from tests.conformance.bridge import ALLOW_CONSUMER, attach, bridged, cap, serve, wrap
from tests.conformance.sides import CONSUMER, KEY, PEER, PROVIDER, identity_text
from tests.conformance.tree import HEADING, PAGE, added_commands, added_flags
from tests.support.cli import PSK

pytestmark = pytest.mark.conformance

TEXT = PAGE.read_text()
INSPECT = f"mcp serve {PEER} --inspect-target"


@pytest.fixture
def sides(sides):
    return sides.with_identities()


@pytest.fixture
def meshes(sides):
    """Each side with its operator running."""
    with Nodes(sides.original) as original, Nodes(sides.ours) as ours:
        for nodes in (original, ours):
            psk = nodes.cli.write("psk", PSK)
            nodes.operator("--no-port-mapping", "--psk-from", f"file:{psk}")
        yield original, ours


def test_the_page_and_the_tests_list_the_same_differences():
    table = TEXT.partition("## Operations")[0]
    rows = [
        f"test_{row.replace('-', '_')}" for row in re.findall(r"^\| `([\w-]+)` \|", table, re.M)
    ]
    tests = [name for name in globals() if name.startswith("test_")]
    assert rows == tests[1:]


def test_new_commands(tree):
    assert f"{HEADING}\n{added_commands(tree)}\n\n" in TEXT, "run `make docs`"


def test_new_flags(tree):
    assert TEXT.endswith(f"## Added flags\n\n{added_flags(tree)}\n"), "run `make docs`"


def test_idle_flags(sides):
    assert sides.codes("org keygen --out org.toml --accept-windows-dacl") == [0, 2]
    assert sides.codes(f"transfer ls {PEER} --inspect-target") == [0, 0]
    assert sides.codes(f"transfer ls {PEER} --inspect-target --node 4") == [0, 2]


def test_elvish(sides):
    for shell in ("bash", "zsh", "fish", "powershell"):
        assert sides.codes("completion", shell) == [0, 0]
    assert sides.codes("completion elvish") == [0, 2]


def test_tables(sides):
    for format in ("table", "text"):
        results = sides.run("identity show provider.toml --output", format)
        assert [result.out.startswith("{") for result in results] == [True, False]


def test_spellings(sides):
    assert sides.codes("version --output JSON") == [2, 0]
    assert sides.codes("version", env={"NET_MESH_INSECURE_CONFIG_PERMISSIONS": "1"}) == [2, 0]
    assert sides.codes("version", env={"NET_MESH_CONFIG": ""}) == [2, 0]
    assert sides.codes(f"mcp serve {PEER} --identity consumer.toml --timeout 0.0s") == [2, 7]
    sides.write("config.toml", "[default]\nnode_id = 4")
    assert sides.codes("version --config config.toml") == [3, 0]
    sides.write("pins.json", '\ufeff{"pins": []}')
    assert sides.codes("mcp pin list --pin-store pins.json") == [1, 0]
    assert [each["cap_id"] for each in sides.json("mcp pin approve", "1/a ")] == ["1/a ", "1/a"]


def test_empty_list(sides):
    assert sides.codes("cap announce --tag a --key provider.toml --allow-node") == [0, 2]


def test_tilde(sides):
    sides.write("config.toml", '[default]\nidentity = "~/provider.toml"')
    assert sides.codes(INSPECT, "--config", "config.toml") == [1, 0]


def test_strict_config(sides):
    sides.write("config.toml", '[default]\nidentty = "provider.toml"')
    assert sides.codes("version --config config.toml") == [0, 3]
    sides.write("config.toml", '[default]\npsk_hex = "abcd"')
    assert sides.codes("version --config config.toml") == [0, 2]


def test_identity_check(sides):
    damaged = identity_text(PROVIDER).replace(PROVIDER.seed.hex(), CONSUMER.seed.hex())
    sides.write("damaged.toml", damaged)
    assert sides.codes("identity fingerprint damaged.toml") == [0, 2]
    sides.write("seed.toml", f'seed_hex = "{KEY}"')
    assert sides.codes("identity show seed.toml") == [2, 0]


def test_keys_are_kept(sides):
    sides.write("psk", PSK)
    assert sides.codes("identity generate --force --out psk") == [0, 2]
    assert sides.codes("cap announce --tag a --key provider.toml --out provider.toml") == [0, 2]


def test_store_version(sides):
    paths = sides.write("pins.json", '{"pins": [], "owner": "ops"}')
    sides.json("mcp pin approve 1/a --pin-store pins.json")
    assert [list(json.loads(path.read_text())) for path in paths] == [
        ["pins"],
        ["version", "pins", "owner"],
    ]
    for content in ('{"version": 2, "pins": []}', '{"floors": []}'):
        sides.write("pins.json", content)
        assert sides.codes("mcp pin approve 1/a --pin-store pins.json") == [0, 1]
    sides.json("mcp pin reject 1/a --pin-store new.json")
    assert [(side.home / "new.json").exists() for side in sides] == [True, False]


def test_peer_address(sides):
    assert sides.codes(INSPECT.replace("127.0.0.1", "hub.example")) == [2, 0]
    assert sides.codes(INSPECT.replace("127.0.0.1", "[::1]")) == [2, 0]


def test_client_bind(sides):
    remote = [*PEER.replace("127.0.0.1", "192.0.2.1").split(), "--inspect-target"]
    assert sides.original.run("transfer", "ls", *remote).code == 2
    assert sides.ours.json("cap", "search", *remote)["bind"] == "0.0.0.0:0"


def test_handshake_failure(sides):
    def code(side):
        with wrap(side) as provider:
            return side.run("mcp", "serve", *attach(provider, psk=KEY), "--timeout", "6s").code

    assert list(map(code, sides)) == [7, 6]


def test_stable_key(sides):
    def key(side):
        with wrap(side) as provider:
            return provider.wrapped["connection"]["node_pubkey"]

    assert [key(side) == key(side) for side in sides] == [False, True]


def test_sigterm(sides):
    def code(side):
        with wrap(side) as provider:
            provider.process.terminate()
            return provider.process.wait(30)

    assert list(map(code, sides)) == [-signal.SIGTERM, 0]


def test_server_exit(sides):
    def ending(side):
        with bridged(side, "leave") as host:
            host.invoke("leave", status=9)
            event = host.provider.next()
            if event["event"] == "server_exited":
                return event, host.provider.process.wait(30)
            return event["event"], event["status"], host.provider.process.poll()

    assert list(map(ending, sides)) == [
        ({"event": "server_exited"}, 0),
        ("server_crashed", 9, None),
    ]


def test_child_environment(sides):
    def inherits(side):
        with bridged(side, "environment", env={"UNRELATED_SECRET": "x"}) as host:
            return "UNRELATED_SECRET" in host.invoke("environment")["structuredContent"]

    assert list(map(inherits, sides)) == [True, False]


def test_paged_tools(sides):
    def published(side):
        with wrap(side, server=("--only", "--generate", 5, "--page-size", 2)) as provider:
            return len(provider.wrapped["tools"])

    assert list(map(published, sides)) == [2, 5]


def test_allow_entity(sides):
    line = f"wrap x --listen --identity provider.toml --psk-hex {PSK} --allow {KEY} -- ./absent"
    assert sides.codes(line) == [2, 3]


def test_own_identity(sides):
    def answered(side):
        consent = ("--allow-capability", cap("echo"))
        with (
            wrap(side) as provider,
            serve(side, provider, *consent, identity="provider.toml") as host,
        ):
            host.initialize()
            call = {"cap_id": cap("echo"), "arguments": {"message": "hi"}}
            host.send("tools/call", name="net_invoke_capability", arguments=call)
            try:
                return not host.reply(timeout=5)["result"]["isError"]
            except queue.Empty:
                return False

    assert list(map(answered, sides)) == [False, True]


def test_shared_identity(sides):
    def second(side):
        with bridged(side, "echo") as host:
            return side.run("mcp", "serve", *attach(host.provider), "--timeout", "4s").code

    assert list(map(second, sides)) == [7, 0]


def test_search_at_once(sides):
    def finds(side):
        with bridged(side, "echo") as host:
            return "structuredContent" in host.call("net_search_capabilities", query="echo")

    assert list(map(finds, sides)) == [False, True]


def test_mcp_revisions(sides):
    def speaks(side):
        with wrap(side, *ALLOW_CONSUMER) as provider, serve(side, provider) as host:
            return host.initialize("2025-06-18")["protocolVersion"], "result" in host.request(
                "ping"
            )

    assert list(map(speaks, sides)) == [("2026-07-28", False), ("2025-06-18", True)]


def test_concurrent_calls(sides):
    def overtaken(side):
        with bridged(side, "sleep", "echo") as host:
            calls = [
                {"cap_id": cap("sleep"), "arguments": {"seconds": 2}},
                {"cap_id": cap("echo"), "arguments": {"message": "hi"}},
            ]
            sent = [
                host.send("tools/call", name="net_invoke_capability", arguments=c) for c in calls
            ]
            return host.reply()["id"] == sent[1]

    assert list(map(overtaken, sides)) == [False, True]


def test_large_messages(sides):
    def failures(side):
        with bridged(side, "echo", "blob") as host:
            results = host.invoke("blob", size=2_000_000), host.invoke("echo", message="x" * 9000)
            return [result["isError"] for result in results]

    assert list(map(failures, sides)) == [[True, True], [False, False]]


ANNOTATED = {
    "name": "new",
    "inputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True},
}


def test_changed_tools(sides):
    def event(side):
        with bridged(side, "redefine") as host:
            host.invoke("redefine", add=[ANNOTATED])
            return list(host.provider.next().items())

    shared = [("event", "tools_changed"), ("added", ["new"]), ("removed", [])]
    assert list(map(event, sides)) == [shared, [*shared, ("changed", [])]]


def test_annotations(sides):
    def kept(side):
        side.json("mcp", "pin", "approve", cap("new"))
        definitions = side.write("tools.json", json.dumps([ANNOTATED]))
        with bridged(side, server=("--define", definitions)) as host:
            (pinned,) = host.tools()[5:]
            return pinned.get("annotations")

    assert list(map(kept, sides)) == [None, ANNOTATED["annotations"]]


def join(nodes, token, name="device"):
    return nodes.run(name, "join --yes", token).code


def test_pin_contents(sides):
    results = sides.run("mcp pin approve 5/getWeather --pin-store pins.json")
    assert [each.json()["cap_id"] for each in results] == ["5/getWeather", "5/getweather_ddae4e"]


def defining(side, name="new", **fields):
    tool = {"name": name, "inputSchema": {"type": "object"}} | fields
    side.json("mcp", "pin", "approve", cap(name))
    return ("--define", side.write("tools.json", json.dumps([tool])))


def test_pin_definitions(sides):
    def is_refused(side):
        server = defining(side, description="Old.")
        with bridged(side, server=server) as host:
            assert not host.invoke("new", message="hi")["isError"]
        server[1].write_text(server[1].read_text().replace("Old.", "New."))
        with bridged(side, server=server) as host:
            return host.invoke("new", message="hi")["isError"]

    assert list(map(is_refused, sides)) == [False, True]
    ours = sides.ours.data_dir / "mcp-pins.json"
    assert sides.original.json("mcp", "pin", "list", "--pin-store", ours)[0]["state"] == "approved"


def test_search_words(sides):
    def finds(side):
        with bridged(side, server=("--only", "echo")) as host:
            host.search_until_found("echo")
            return "structuredContent" in host.call("net_search_capabilities", query="an echo tool")

    assert list(map(finds, sides)) == [False, True]


def test_pinned_names(sides):
    def length(side):
        with bridged(side, server=defining(side, "x" * 60)) as host:
            return len(host.tools()[5]["name"])

    assert list(map(length, sides)) == [64, 48]


def test_full_schema(sides):
    schema = {"type": "object", "properties": {"message": {"enum": ["yes"]}}}

    def is_refused(side):
        with bridged(side, server=defining(side, inputSchema=schema)) as host:
            return host.invoke("new", message="no")["isError"]

    assert list(map(is_refused, sides)) == [False, True]


def test_psk_stays_home(meshes):
    def is_on_device(nodes):
        assert join(nodes, nodes.invite()["token"]) == 0
        stored = b"".join(p.read_bytes() for p in nodes.cli.home.glob("device/**/*") if p.is_file())
        return PSK.encode() in stored or bytes.fromhex(PSK) in stored

    assert list(map(is_on_device, meshes)) == [True, False]


def test_port_mapping(sides):
    def is_disabled(side):
        with Nodes(side) as nodes:
            return nodes.operator().ready["enrollment"]["port_mapping"] == "disabled"

    assert list(map(is_disabled, sides)) == [False, True]


def test_own_issuer(sides):
    assert sides.codes("enrollment init") == [2, 0]


def test_token_forms(meshes):
    assert [join(nodes, f'"{nodes.invite()["token"]}"') for nodes in meshes] == [2, 0]


def test_next_token(meshes):
    def after_a_refusal(nodes):
        revoked = nodes.invite()
        nodes.json("op", "invite revoke", revoked["offer_id"])
        assert join(nodes, revoked["token"]) == 1
        return join(nodes, nodes.invite()["token"])

    assert list(map(after_a_refusal, meshes)) == [2, 0]


def test_expired_offers(meshes):
    def state(nodes):
        token = nodes.invite("--ttl", "1s")["token"]
        until(lambda: nodes.cli.json("invite", "inspect", token)["expired"])
        return nodes.json("op", "invite status")["offers"][0]["state"]

    assert list(map(state, meshes)) == ["offered", "expired"]


def test_status_keys(meshes):
    def keys(nodes):
        assert join(nodes, nodes.invite()["token"]) == 0
        nodes.up("device")
        status = nodes.status("device")
        return {*status, *status["link"]} & {"org_pending", "readmissions", "peers"}

    shared = {"org_pending", "readmissions"}
    assert list(map(keys, meshes)) == [shared, {*shared, "peers"}]


def test_running_reads(sides):
    def code(side):
        with Nodes(side) as nodes:
            await_ready(nodes.start("up", *LOOPBACK))
            return side.run("peer", "ls").code

    assert list(map(code, sides)) == [2, 0]
