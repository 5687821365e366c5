"""A node's lifetime: `up`, `down`, `node status`, and the reads of a running node."""

import json
import signal
import socket
import stat
import time
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from netmesh import Mesh
from netmesh.base import ids
from netmesh.node.control import NodeControl
from netmesh_harness import until
from tests.cli.nodes import LOOPBACK, await_event, await_ready, refused
from tests.support.cli import PSK
from tests.support.mcp import is_gone

ECHO = "tools/echo", "--args", '{"message": "x"}', "--joined", "op"


def test_one_node_runs_on_a_directory_however_deep_and_keeps_its_keys(nodes):
    deep = "d" * 200
    assert nodes.status(deep)["state"] == "stopped"
    assert nodes.json(deep, "down")["was_running"] is False
    assert list(nodes.cli.home.iterdir()) == []
    node = nodes.up(deep)
    assert stat.S_IMODE((nodes.cli.home / deep / "node/control.sock").stat().st_mode) == 0o600
    assert stat.S_IMODE((nodes.cli.home / deep).stat().st_mode) == 0o700
    refused(nodes.run(deep, "up", *LOOPBACK), 1, "already running")
    refused(nodes.run(deep, "invite create"), 1, "not enrolling")
    assert nodes.status(deep)["node"]["pid"] == node.process.pid
    assert nodes.json(deep, "down") == {
        "state": "stopped",
        "was_running": True,
        "incarnation": node.ready["incarnation"],
        "stale_metadata": False,
    }
    assert (node.next(), node.wait()) == (node.ready | {"event": "stopped"}, 0)
    again = nodes.up(deep).ready
    assert {key for key in again if again[key] == node.ready[key]} >= {"entity_id", "trust_domain"}
    assert again["incarnation"] != node.ready["incarnation"]


def test_a_killed_node_is_stale_and_starts_again(nodes):
    nodes.up("a").kill()
    assert nodes.status("a")["state"] == "stale_metadata"
    assert nodes.json("a", "down")["stale_metadata"] is True
    node = nodes.up("a", "--psk-from", f"file:{nodes.cli.write('psk', PSK)}")
    assert nodes.status("a")["node"]["psk_source"] == "file"
    node.process.send_signal(signal.SIGSTOP)
    refused(nodes.run("a", "down --wait 0"), 7, "did not answer")
    node.process.send_signal(signal.SIGCONT)


def test_a_bad_request_on_the_control_socket_harms_nothing(nodes):
    node = nodes.up("a")
    control = NodeControl(nodes.cli.home / "a")
    for request in (b"\xff\n", b'{"version": 2, "operation": "stop", "arguments": {}}\n'):
        with socket.socket(socket.AF_UNIX) as client, control.address() as address:
            client.connect(address)
            client.sendall(request)
            assert "another version" in json.loads(client.recv(4096))["error"]
    assert (nodes.status("a")["state"], node.stderr) == ("ready", "")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"--psk-from {PSK}", "file:PATH or stdin"),
        ("--enroll --join-from file:t", "not both"),
        ("--enroll --relay 127.0.0.1:9 --no-relay", "not both"),
        ("--no-relay", "without --enroll"),
        ("--name a", "needs --join-from"),
        ("--join-from t", "file:PATH"),
        ("--join-from file:t --membership-ttl 1h", "a joined device"),
        ("--enroll --membership-ttl 0", "at least"),
        ("--enroll --public-addr 0.0.0.0:1", "cannot be dialled"),
    ],
)
def test_bad_flags_are_refused_before_any_effect(nodes, flags, cause):
    refused(nodes.run("a", "up", *LOOPBACK, *flags.split()), 2, cause)
    assert list(nodes.cli.home.iterdir()) == []


def test_a_taken_port_exits_6(nodes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bind = f"127.0.0.1:{taken.getsockname()[1]}"
        refused(nodes.run("op", "up --enroll --bind", bind), 6, bind)


def test_the_router_is_asked_only_on_request(nodes):
    with socket.socket(type=socket.SOCK_DGRAM) as router:
        router.bind(("127.0.0.1", 0))
        router.setblocking(False)
        nodes.cli.env["NET_MESH_ROUTER"] = f"127.0.0.1:{router.getsockname()[1]}"
        assert nodes.operator().ready["enrollment"]["port_mapping"] == "disabled"
        with pytest.raises(BlockingIOError):
            router.recv(64)
        assert nodes.up("a", "--port-mapping").ready["port_mapping"].startswith("unavailable")
        assert router.recv(64)


def test_down_lets_a_call_finish_and_a_signal_does_not_wait_for_one(nodes):
    def held_call(provider):
        """A call that stays in flight, because its server is frozen."""
        await_event(provider, "service_started")
        (server,) = psutil.Process(provider.process.pid).children()
        server.suspend()
        call = nodes.start("call", *ECHO, "--output", "ndjson")
        nodes.until("p", lambda status: status["calls_running"] == 1)
        return server, call

    nodes.operator()
    provider = nodes.device("p", *nodes.services())
    server, call = held_call(provider)
    down = nodes.start("down", "--state-dir", "p", "--wait", "60s", "--output", "ndjson")
    until(lambda: nodes.json("op", "cap nodes") == [])
    assert (nodes.status("p")["state"], down.process.poll()) == ("stopping", None)
    server.resume()
    assert (call.wait(), down.wait(), provider.wait()) == (0, 0, 0), call.stderr

    provider = nodes.up("p", *nodes.services())
    server, call = held_call(provider)
    began = time.monotonic()
    provider.process.terminate()
    assert provider.wait() == 0
    assert time.monotonic() - began < 2
    assert "1 call(s) unfinished" in provider.stderr
    assert await_event(provider, "stopped")
    assert call.wait() != 0
    assert (is_gone(server.pid), len(nodes.invocations())) == (True, 1)


def test_status_and_the_reads_follow_the_mesh(nodes):
    operator = nodes.operator("--metrics-addr", "127.0.0.1:0")
    provider = nodes.device("p", *nodes.services(broken={"command": "/absent"}))
    node = int(provider.ready["node_id"], 16)
    status = nodes.until("p", lambda s: "starting" not in [e["state"] for e in s["services"]])
    assert [each["state"] for each in status["services"]] == ["running", "failed"]
    link = {"attached": True, "path": "direct", "reattaches": 0, "problem": None}
    assert status["link"].items() >= link.items()
    assert status["membership"]["expires_at"] == pytest.approx(time.time() + 86_400, abs=120)
    assert [each["state"] for each in status["relays"]] == ["registered"]

    (listed,) = until(lambda: nodes.json("op", "cap nodes"))
    assert (listed["node"], listed["name"], listed["capabilities"]) == (node, "p", ["tools"])
    assert nodes.json("p", "cap show") == {"node": node, "capabilities": ["tools"]}
    assert nodes.json("op", "cap show")["capabilities"] == []
    assert nodes.json("op", "cap show --peer", ids.format_id(node))["capabilities"] == ["tools"]
    assert nodes.json("op", "cap query --tag Tools")["matched_nodes"] == [node]
    assert nodes.json("op", "cap query --tag tools other")["matched_nodes"] == []
    (peer,) = nodes.cli.json("peer", "ls", "--joined", "op")
    assert (peer["name"], peer["health"], peer["capability_count"]) == ("p", "Degraded", 1)
    assert (peer["path"], peer["address"]) == ("direct", provider.ready["bind"])
    assert 0 < peer["rtt_ms"] < 1000
    assert peer["last_contact"] == pytest.approx(time.time(), abs=30)

    assert nodes.cli.run("call", *ECHO).code == 0
    assert nodes.json("op", "cap forget tools")["provider"] == provider.ready["entity_id"]
    assert nodes.json("op", "cap forget tools")["forgotten"] is False

    get = build_opener(ProxyHandler({})).open
    with get(f"http://{operator.ready['metrics']}/readyz") as ready:
        assert ready.status == 200
    with get(f"http://{operator.ready['metrics']}/metrics") as page:
        samples = set(page.read().decode().splitlines())
    assert samples >= {'netmesh_members{state="online"} 1.0', "netmesh_directory_entries 1.0"}

    operator.kill()
    assert nodes.status("p")["link"]["attached"] is False
    nodes.up("op")
    assert nodes.until("p", lambda s: s["link"]["attached"])["link"]["reattaches"] == 1
    refused(nodes.run("op", "invite create"), 1, "not enrolling")


def test_a_read_needs_a_running_node_or_local(nodes):
    cli = nodes.cli
    neither = cli.run("peer", "ls")
    refused(neither, 2, "--state-dir")
    assert "--local" in neither.err
    refused(nodes.run("a", "cap nodes"), 2, "no node is running")
    refused(nodes.run("a", "cap nodes --local"), 2, "only one of")
    local = cli.run("cap", "show", "--local", "--node", "7", "--quiet")
    assert local.json() == {"node": 7, "capabilities": []}
    assert "does not inspect a running node" in local.err
    node = await_ready(nodes.start("up", *LOOPBACK, *nodes.services()))
    assert node.ready["state_dir"] == str(cli.data_dir / "nodes" / "default")
    until(lambda: cli.json("cap", "show")["capabilities"] == ["tools"])
    assert cli.json("cap", "nodes", "--local") == []


def test_an_unattended_device_waits_for_its_token_its_operator_and_approval(nodes):
    def waits_for(reason):
        nodes.until("a", lambda status: reason in status.get("detail", ""))

    operator = nodes.operator()
    offer = nodes.invite("--require-approval", "--out", "made")["offer_id"]
    operator.close()
    device = nodes.launch("a", "--join-from", "file:token", "--name", "Edge")
    waits_for("waiting for a token")
    refused(nodes.run("a", "peer ls"), 6, "starting")
    (nodes.cli.home / "made").rename(nodes.cli.home / "token")
    waits_for("out of reach")
    nodes.operator()
    waits_for("to approve")
    (claimed,) = nodes.json("op", "invite status")["offers"]
    nodes.json("op", "invite approve", offer, "--subject", claimed["subject"])
    assert await_ready(device).ready["joined"]["name"] == "edge"
    device.close()
    (nodes.cli.home / "token").unlink()
    assert nodes.up("a", "--join-from", "file:token").ready["entity_id"] == claimed["subject"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait_for_a_token(nodes, number):
    device = nodes.launch("a", "--join-from", "file:token")
    until(lambda: "waiting" in device.stderr)
    device.process.send_signal(number)
    assert (device.wait(), device.next(), nodes.status("a")["state"]) == (0, None, "stopped")


async def test_a_call_waits_for_a_restarted_node_that_is_still_looking_for_its_operator(nodes):
    operator, services = nodes.operator(), nodes.services()
    await_event(shop := nodes.device("shop", *services), "service_started")
    nodes.join("buyer", nodes.invite()["token"]).json()
    async with Mesh.joined(nodes.cli.home / "buyer", bind="127.0.0.1:0") as buyer:
        peer = await buyer.find("tools")
        for node in (operator, shop):
            node.process.kill()
            node.wait()
        nodes.launch("shop", *services)
        request = b'{"arguments": {"message": "welcome back"}}'
        assert b"welcome back" in await peer.call("tool/tools/echo", request, patience=60)
