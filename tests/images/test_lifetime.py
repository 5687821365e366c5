"""Start, health, children and stop."""

import json
import subprocess

import pytest

from tests.images.engine import ANCHOR, AUTHORITY, KEYS, NODE, RELAY, STATE, docker, mount

pytestmark = [pytest.mark.containers, pytest.mark.timeout(func_only=True)]


def check_locked_down(container):
    status = container.exec("cat", "/proc/1/status").out
    assert "Uid:\t10001\t10001\t10001\t10001" in status
    assert "CapBnd:\t0000000000000000" in status
    assert "Read-only file system" in container.exec("touch", "/tmp/file").err


@pytest.mark.parametrize("image", [NODE, RELAY])
def test_the_default_command_gets_healthy_and_stops_with_zero(engine, image):
    container = engine.start(image=image)
    container.wait_until_healthy()
    check_locked_down(container)
    assert container.stop() == 0
    events = [json.loads(line)["event"] for line in container.logs().out.splitlines()]
    assert events == ["ready", "stopped"]


def test_the_authority_makes_keys_only_when_asked_and_then_serves_by_default(engine):
    state = mount(engine.volume(), STATE, "rw")
    refusal = engine.run(options=state, image=AUTHORITY)
    assert (refusal.code, "--bootstrap-out" in refusal.err) == (2, True)
    both = [*state, *mount(engine.volume(), "/run/netmesh", "rw")]
    init = ["genesis", "authority", "init", "--bootstrap-out", "/run/netmesh"]
    engine.run(*init, options=both, image=AUTHORITY).json()

    container = engine.start(options=state, image=AUTHORITY)
    container.wait_until_healthy()
    check_locked_down(container)
    assert container.stop() == 0
    _, out, err = container.logs()
    assert ([json.loads(line)["event"] for line in out.splitlines()], err) == (
        ["ready", "stopped"],
        "",
    )


def test_the_anchor_image_explains_its_command_and_serves_locked_down(engine, mounted_keys):
    assert engine.run(image=ANCHOR).out.startswith("Usage: net-mesh anchor serve")
    serve = ("anchor", "serve", "--url", "http://localhost:8080", "--psk-file", "/run/secrets/psk")
    serve += ("--state-dir", STATE)
    options, identities = [*mounted_keys, *mount(engine.volume(), STATE, "rw")], set()
    for _ in range(2):
        container = engine.start(*serve, options=options, image=ANCHOR)
        container.wait_until_healthy()
        check_locked_down(container)
        identities.add(json.loads(container.first_line())["entity_id"])
        assert (container.stop(), container.logs().err) == (0, "")
    assert len(identities) == 1


def test_the_relay_listens_on_port_7000_and_has_nowhere_to_write(engine):
    relay = engine.start(image=RELAY)
    assert json.loads(relay.first_line())["relay"] == "0.0.0.0:7000"
    assert relay.exec("bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/7000").code == 0
    assert "Read-only file system" in relay.exec("touch", f"{STATE}/file").err


def test_it_serves_as_a_plain_user_with_a_read_only_root(wrap):
    node = wrap()
    node.wait_until_healthy()
    tools = node.exec("net-mesh", "cap", "search", "echo", *KEYS, *node.target()).json()
    call = ["call", tools[0]["cap_id"], "--args", '{"message": "hi"}', *KEYS, *node.target()]
    assert node.exec("net-mesh", *call).json()["content"][0]["text"] == "hi"
    check_locked_down(node)


def test_health_follows_readiness(wrap):
    node = wrap(f'until [ -e {STATE}/go ]; do sleep 0.05; done; exec "$@"')
    node.wait_for(lambda: "starting\n" in [c["Output"] for c in node.state["Health"]["Log"]])
    assert node.state["Health"]["Status"] != "healthy"
    node.exec("touch", f"{STATE}/go")
    node.wait_until_healthy()


def test_a_hung_node_turns_unhealthy(wrap):
    node = wrap(f'echo $PPID > {STATE}/pid; exec "$@"', "--health-retries=1")
    node.wait_until_healthy()
    assert node.exec("sh", "-c", f"kill -STOP $(cat {STATE}/pid)").code == 0
    node.wait_for(lambda: node.state["Health"]["Status"] == "unhealthy")


@pytest.mark.parametrize(
    "setting", ["NET_MESH_METRICS_PORT=9000", "NET_MESH_METRICS_ADDR=127.0.0.1:9000"]
)
def test_health_follows_the_metrics_port(wrap, setting):
    node = wrap('exec "$@"', f"--env={setting}")
    node.wait_until_healthy()
    assert node.exec("bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/9000").code == 0


def test_a_service_started_by_exec_does_not_claim_the_metrics_port(wrap):
    node = wrap()
    serve = ["docker", "exec", "-i", node.name, "net-mesh", "mcp", "serve", *KEYS, *node.target()]
    ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    done = subprocess.run(serve, input=ping, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert '"result"' in done.stdout


def test_orphans_are_reaped(wrap):
    node = wrap(f'(sleep 600 & echo $! > {STATE}/pid); exec "$@"')
    node.wait_until_healthy()
    pid = node.exec("cat", f"{STATE}/pid").out.strip()
    assert "PPid:\t1\n" in node.exec("cat", f"/proc/{pid}/status").out
    node.exec("sh", "-c", f"kill {pid}")
    node.wait_for(lambda: node.exec("test", "-e", f"/proc/{pid}").code == 1)


SERVERS = {
    "well-behaved": 'exec "$@"',
    "stubborn": 'exec "$@" --stubborn',
    "stubborn descendant": 'trap "" TERM; sleep 600 & exec "$@"',
    "descendant in a session of its own": 'setsid sleep 600 & exec "$@"',
    "flooding": 'trap "" TERM; "$@"; exec yes',
}


@pytest.mark.parametrize("server", SERVERS)
def test_a_stop_exits_zero_whatever_the_server_does(wrap, server):
    node = wrap(SERVERS[server])
    node.wait_until_healthy()
    assert node.stop() == 0
    assert node.logs().err == ""


def test_a_stop_during_start_up_exits_zero(wrap):
    node = wrap('trap "" TERM; echo waiting >&2; exec sleep 600')
    node.wait_for(lambda: node.logs().err)
    assert node.stop() == 0


def test_a_server_that_dies_ends_the_container_with_wraps_code(wrap):
    assert docker("wait", wrap("exit 9").name) == "3"
