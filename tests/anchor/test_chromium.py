"""The browser client in real Chromium, against `anchor serve` and providers in real processes."""

import functools
import http.server
import json
import shutil
import socket
import threading
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest

from netmesh.transport.udp import UdpNetwork
from netmesh_harness import until
from tests.cli.nodes import LOOPBACK, Nodes, await_ready
from tests.support import typegen
from tests.support.chromium import chromium, open_page
from tests.support.forked import ForkedCli, fork_server
from tests.support.mcp import SERVER

pytestmark = pytest.mark.browser

EVERYTHING = ("tools/*", "shop/*", "publish:chat", "subscribe:chat")
CONNECT = """async ([credential, options]) => {
  globalThis.mesh = await connect(credential, options);
  await until(mesh, ({ carrier }) => carrier === (options.carrier ?? "webrtc"));
}"""
_ALTER_A_MIDDLE_FRAME = """() => {
  const decrypt = crypto.subtle.decrypt.bind(crypto.subtle);
  let large = 0, release;
  const lastCame = new Promise((resolve) => (release = resolve));
  crypto.subtle.decrypt = async (how, key, frame) => {
    const place = frame.byteLength > 100_000 ? ++large : 0;
    if (place === 2) await lastCame, (new Uint8Array(frame)[0] ^= 1);
    const piece = await decrypt(how, key, frame);
    if (place === 3) release();
    return piece;
  };
}"""


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """The operator serves `chat`, and a device `tools` and `shop`. Pages come from elsewhere."""
    home = tmp_path_factory.mktemp("stage")
    (pages := home / "pages").mkdir()
    handler = functools.partial(Quiet, directory=pages)
    with (
        fork_server("netmesh.node.managed") as forks,
        Nodes(ForkedCli(home, forks)) as nodes,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        chromium() as browser,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        nodes.callback(site.shutdown)
        nodes.operator()
        for name in ("anchor", "shop"):
            nodes.invite("--out", name + ".token")
            nodes.join(name, f"file:{name}.token", "--name", name).json()
        url = f"http://localhost:{UdpNetwork().free_port('127.0.0.1')}"
        origin = f"http://localhost:{site.server_port}"
        stage = SimpleNamespace(nodes=nodes, browser=browser, url=url, origin=origin, pages=pages)
        start_anchor(stage)
        stage.id = stage.anchor.ready["entity_id"]
        admit = ("--joined", "shop", *LOOPBACK, "--allow-anchor", stage.id)
        tools = {"command": SERVER[0], "args": [*SERVER[1:], "--record", "record"]}
        tools["allow"] = ["members", f"anchor:{stage.id}"]
        nodes.cli.write("services.json", json.dumps({"mcpServers": {"tools": tools}}))
        providers = [
            nodes.start("serve", Path(__file__).with_name("shop.py"), *admit),
            nodes.launch("shop", "--services", "services.json"),
        ]
        nodes.json("op", "channel serve chat --token-root", "11" * 32, "--allow-anchor", stage.id)
        assert all(each.next() for each in providers), [each.stderr for each in providers]
        yield stage


def start_anchor(stage, *flags):
    serve = ("anchor", "serve", "--joined", "anchor", *LOOPBACK, "--url", stage.url)
    stage.anchor = await_ready(stage.nodes.start(*serve, "--allow-origin", stage.origin, *flags))


def restart_anchor(stage, *flags):
    stage.anchor.kill()
    start_anchor(stage, *flags)


def mint(stage, *allowed):
    flags = [f"--allow-capability={each}" for each in allowed or EVERYTHING]
    return stage.nodes.json("anchor", "anchor credential mint", *flags)["credential"]


@pytest.fixture
def context(stage):
    with stage.browser.new_context() as context:
        yield context
    assert "Traceback" not in stage.anchor.stderr


@pytest.fixture
def page(stage, context):
    return open_page(context, stage.url, stage.origin)


@pytest.fixture
def connected(stage, page):
    page.credential = mint(stage)
    page.evaluate(CONNECT, [page.credential, {}])
    return page


def waits(page):
    return page.evaluate("mesh.call('shop/state')")["waits"]


@pytest.mark.parametrize("options", [{}, {"carrier": "webrtc"}, {"carrier": "websocket"}], ids=str)
def test_a_page_finds_and_calls_tools_on_each_carrier(stage, page, options):
    page.evaluate(CONNECT, [mint(stage), options])
    found = page.evaluate("mesh.search('add numbers')")["capabilities"][0]
    assert (found["tool_id"], found["service"], found["member"]) == ("add", "shop", "shop")
    assert page.evaluate("mesh.describe('add')")["input_schema"]["required"] == ["a", "b"]
    assert page.evaluate("(id) => mesh.call(id, {a: 2, b: 3})", found["cap_id"]) == 5
    assert page.evaluate("mesh.call('whoami')") == page.evaluate(
        "({browser: mesh.key, anchor: mesh.anchor, name: `guest:${mesh.key.slice(0, 16)}`})"
    )
    assert page.evaluate("""async () => {
      const text = "\\u00e9\\n\\u{1f600}".repeat(150_000);
      const many = Array.from({ length: 700 }, (_, a) => mesh.call("add", { a, b: 0 }));
      const [large, ...sums] = await Promise.all([mesh.call("tools/mirror", { text }), ...many]);
      return large.text === text && sums.every((sum, a) => sum === a);
    }""")


def test_a_services_file_admits_members_and_an_anchors_browsers_together(stage, connected):
    call = ("call", "tools/mirror", "--args", '{"from": "member"}', "--joined", "op", *LOOPBACK)
    assert stage.nodes.cli.json(*call)["structuredContent"] == {"from": "member"}
    assert connected.evaluate("mesh.call('tools/mirror', {from: 'page'})") == {"from": "page"}


def test_a_stream_keeps_its_order_across_carriers_and_stops_with_its_loop(stage, connected):
    assert connected.evaluate("""async () => {
      const seen = [];
      for await (const item of mesh.stream("count", { to: 1e9, large_every: 7 })) {
        if (seen.push(Number(item)) === 100) break;
      }
      return seen;
    }""") == list(range(100))
    stats = ("shop", *LOOPBACK)
    until(
        lambda: (
            stage.nodes.cli.json("anchor", "stats", "--joined", *stats)["requests_in_progress"] == 0
        )
    )


def test_progress_errors_and_cancelling(connected):
    assert connected.evaluate("""async () => {
      const seen = [];
      const notifications = [1, 2].map((progress) => ["notifications/progress", { progress }]);
      await mesh.call("tools/tell", { notifications }, { onprogress: (each) => seen.push(each) });
      return seen;
    }""") == [{"progress": 1}, {"progress": 2}]
    assert connected.evaluate("""async () => {
      const result = { isError: true, content: [] };
      return Promise.all([
        failure(mesh.call("add", { a: "two" })),
        failure(mesh.call("other/tool")),
        failure(mesh.call("respond", { result })),
        mesh.invoke("respond", { result }).then(({ isError }) => isError),
        failure(mesh.call("echo", { message: "x".repeat(9 << 20) })),
        failure(mesh.call("wait", {}, { timeout: 50 })),
      ]);
    }""") == [
        *(["bad_request", False], ["denied", False], ["tool_error", True], True),
        *(["too_large", False], ["timeout", True]),
    ]
    until(lambda: waits(connected) == 0)
    connected.evaluate("""() => {
      globalThis.stopping = new AbortController();
      globalThis.ended = failure(mesh.call("wait", {}, { signal: stopping.signal }));
    }""")
    until(lambda: waits(connected) == 1)
    assert connected.evaluate("stopping.abort(), ended") == ["cancelled", True]
    until(lambda: waits(connected) == 0)


def test_the_key_is_kept_by_the_origin_and_the_credential_by_the_key(stage, context, connected):
    tab = open_page(context, stage.url, stage.origin)
    wrapped = f' "{connected.credential[:60]}\r\n{connected.credential[60:]}"\n'
    tab.evaluate(CONNECT, [wrapped, {}])
    assert tab.evaluate("mesh.key") == connected.evaluate("mesh.key")
    attempt = "(credential) => failure(connect(credential))"
    stranger = open_page(context, stage.url)
    assert stranger.evaluate(attempt, connected.credential) == ["spent", False]
    assert stranger.evaluate(attempt, connected.credential[:-200]) == ["bad_credential", False]
    unlisted = open_page(context, stage.url, stage.origin.replace("localhost", "127.0.0.1"))
    assert unlisted.evaluate(attempt, mint(stage)) == ["origin", False]


@pytest.mark.parametrize("field", ["sdp", "ephemeral", "anchor"])
def test_an_answer_that_the_anchors_key_did_not_make_is_refused(stage, page, field):
    def alter(route):
        response = route.fetch(url=route.request.url.replace("localhost", "127.0.0.1"))
        answer = response.json()
        answer[field] = answer[field].swapcase()
        route.fulfill(response=response, json=answer)

    page.route("**/rtc/offer", alter)
    assert page.evaluate("(c) => failure(connect(c))", mint(stage)) == ["wrong_anchor", False]


def test_nothing_after_an_altered_frame_is_believed(stage, page):
    """A stream's second item takes three frames. Without the middle one it is still JSON."""
    page.evaluate(_ALTER_A_MIDDLE_FRAME)
    page.evaluate(CONNECT, [mint(stage), {"carrier": "websocket", "reconnect": False}])
    assert page.evaluate("""async () => {
      const items = mesh.stream("pieces", { sizes: [1, 1_200_000] });
      await items.next();
      await until(mesh, ({ state }) => state === "closed");
      await new Promise((resolve) => setTimeout(resolve));
      return failure(items.next());
    }""") == ["unreachable", True]


@pytest.mark.parametrize("carrier", ["webrtc", "websocket"])
def test_a_closed_tab_and_a_revocation_each_end_live_calls(stage, context, connected, carrier):
    credential = mint(stage)

    def waiting_tab():
        tab = open_page(context, stage.url, stage.origin)
        tab.evaluate(CONNECT, [credential, {"carrier": carrier}])
        tab.evaluate("() => { globalThis.ended = failure(mesh.call('wait')) }")
        until(lambda: waits(connected) == 1)
        return tab

    waiting_tab().close(run_before_unload=True)
    until(lambda: waits(connected) == 0, timeout=45)
    tab = waiting_tab()
    stage.nodes.json("anchor", "anchor credential revoke --credential", credential)
    assert tab.evaluate("ended") == ["revoked", True]
    assert tab.evaluate("[mesh.state, mesh.error.code]") == ["closed", "revoked"]
    until(lambda: waits(connected) == 0)


def test_a_page_carries_on_after_a_restart_even_if_udp_is_then_blocked(stage, connected):
    read = "events.next().then(({ value }) => value.reason ?? new TextDecoder().decode(value.data))"
    connected.evaluate("""async () => {
      globalThis.events = (await mesh.subscribe("chat"))[Symbol.asyncIterator]();
      globalThis.ended = failure(mesh.call("wait"));
      await Promise.all(["one", "two"].map((text) => mesh.publish("chat", text)));
    }""")
    assert [connected.evaluate(read) for _ in range(2)] == ["one", "two"]
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        restart_anchor(stage, "--rtc-public-addr", f"127.0.0.1:{silent.getsockname()[1]}")
        assert connected.evaluate("ended") == ["unreachable", True]
        assert connected.evaluate("mesh.call('add', {a: 1, b: 1})") == 2
        assert connected.evaluate(read) == "reconnected"
        connected.evaluate("mesh.publish('chat', 'three')")
        assert connected.evaluate(read) == "three"
        assert connected.evaluate("mesh.search()")["incomplete"] is False
        silent.settimeout(30)
        assert silent.recv(2000)
        assert connected.evaluate("mesh.carrier") == "websocket"
    restart_anchor(stage)
    connected.evaluate("until(mesh, ({ carrier }) => carrier === 'webrtc')")


def test_generated_bindings_run_on_the_client(stage, page):
    folder = stage.pages / "app"
    schemas = typegen.record("a", "b", a="integer", b="integer"), {"type": "integer"}
    typegen.generate_all([typegen.descriptor("shop/add", *schemas)], "ts", folder)
    (folder / "client.ts").unlink()
    shutil.copy(files("netmesh.anchor") / "static" / "netmesh.d.ts", folder)
    (folder / "package.json").write_text(json.dumps({"type": "module"}))
    (folder / "main.ts").write_text("""
        import type { Client } from "./netmesh.js";
        import { callShopAdd } from "./index.js";
        export const sum = (mesh: Client): Promise<number> => callShopAdd(mesh, { a: 20, b: 22 });
    """)
    typegen.tsc(folder, "--lib", "es2022,dom", "--skipLibCheck", "false")
    page.evaluate(CONNECT, [mint(stage, "shop/add"), {}])
    assert page.evaluate("import('/app/main.js').then(({ sum }) => sum(mesh))") == 42
