import json
import signal

import pytest

from netmesh.contracts.names import tool_id
from tests.support.cli import PSK
from tests.support.mcp import SERVER, is_gone, read_lines, text_of, until

SECRET = "s3cret-value"


def run_wrap(bridge, *flags, command=SERVER):
    return bridge.cli.run(
        "wrap", "test", "--listen", *bridge.flags("provider"), *flags, "--", *command
    )


def test_the_first_event_has_what_a_consumer_needs_and_no_secret(bridge):
    definitions = [
        {"name": "a.b"},
        {"name": "a:b"},
        {"name": "a.b"},
        {"name": "odd", "inputSchema": {"type": "array"}},
        7,
    ]
    bridge.cli.write("tools.json", json.dumps(definitions))
    provider = bridge.wrap(
        "--env", f"API_TOKEN={SECRET}", "-vvv", server=["--only", "--define", "tools.json"]
    )
    identity = bridge.identity("provider")
    assert provider.address.startswith("127.0.0.1:")
    assert provider.wrapped == {
        "event": "wrapped",
        "connection": {
            "bind": provider.address,
            "node_id": f"0x{identity.node_id:016x}",
            "node_pubkey": identity.noise_key.hex(),
            "origin_hash": f"0x{identity.origin_hash:016x}",
        },
        "name": "test",
        "tools": ["a.b", tool_id("a:b")],
        "skipped": ["odd", "#5"],
        "visibility": "owner_only",
        "scope": "same_root_identity",
        "allowed_origins": [bridge.identity("consumer").origin_hash],
    }
    host = bridge.serve(provider, "--allow-capability", provider.cap(tool_id("a:b")))
    host.invoke(provider.cap(tool_id("a:b")))
    assert provider.invocations() == [{"tool": "a:b", "arguments": {}}]
    assert "skipped the tool 'odd': its input schema does not describe an object" in provider.stderr
    assert SECRET not in provider.stderr
    assert PSK not in provider.stderr


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--env", "LEVEL=1"], "unknown"),
        (["--credentialed"], "credentialed"),
        (["--env", "API_KEY=1"], "credentialed"),
        (["--env", "KEYBOARD=us", "--no-credentials", "--force"], "none"),
    ],
)
def test_the_credential_status_reaches_consumers(bridge, flags, status):
    provider = bridge.wrap(*flags, server=["--only", "echo"])
    [row] = bridge.cli.json("cap", "search", *bridge.flags("consumer", provider))
    assert row["credential_status"] == status


def test_allow_takes_an_entity_id_and_env_reaches_the_server(bridge):
    consumer = bridge.identity("consumer")
    bridge.cli.env["AMBIENT_SECRET"] = SECRET
    provider = bridge.wrap("--allow", consumer.entity_id.hex(), "--env", "A=b=c", allow=[])
    assert provider.wrapped["allowed_origins"] == [consumer.origin_hash]
    result = bridge.cli.json(
        "call", provider.cap("environment"), *bridge.flags("consumer", provider)
    )
    assert result["structuredContent"]["A"] == "b=c"
    assert "AMBIENT_SECRET" not in result["structuredContent"]


@pytest.mark.parametrize(
    ("flags", "command", "code", "cause"),
    [
        (["--env", SECRET], SERVER, 2, "--env must be KEY=VALUE"),
        (["--allow", "everyone"], SERVER, 2, "--allow"),
        (["--credentialed", "--no-credentials", "--force"], SERVER, 2, "not both"),
        ([], [], 2, "COMMAND"),
        (["--no-credentials"], SERVER, 3, "--force"),
        ([], ["/no/such/server", SECRET], 3, "cannot start '/no/such/server'"),
        ([], ["sh", "-c", "exit 4"], 3, "exited with status 4"),
    ],
)
def test_a_bad_start_names_its_cause(bridge, flags, command, code, cause):
    result = run_wrap(bridge, *flags, command=command)
    assert (result.code, result.out) == (code, "")
    assert cause in result.err
    assert SECRET not in result.err


def test_inspecting_starts_nothing(bridge):
    report = run_wrap(bridge, "--inspect-target", command=["touch", "started"]).json()
    assert (report["mode"], report["target"]) == ("hosted_service", None)
    assert not (bridge.home / "started").exists()


@pytest.mark.parametrize(("status", "code"), [(0, 0), (9, 3)])
def test_the_servers_exit_fails_pending_calls_and_ends_wrap(bridge, status, code):
    provider = bridge.wrap(*(["--no-restart"] if status else []))
    for tool in ("sleep", "leave"):
        bridge.pins.approve(provider.cap(tool))
    host = bridge.serve(provider)
    pending = host.begin_invoke(provider.cap("sleep"), seconds=3600)
    until(provider.invocations)
    for result in host.invoke(provider.cap("leave"), status=status), host.answer(pending)["result"]:
        assert f"exited with status {status}. The tool may have run" in text_of(result)
    assert provider.next() == {"event": "server_exited", "status": status}
    assert provider.wait() == code


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_server_and_its_descendants(bridge, number):
    provider = bridge.wrap(server=["--pid-file", "pid"])
    spawned = bridge.cli.json("call", provider.cap("spawn"), *bridge.flags("consumer", provider))
    provider.process.send_signal(number)
    assert (provider.wait(), provider.next(), provider.stderr) == (0, None, "")
    assert is_gone(spawned["structuredContent"]["pid"])
    assert is_gone(*read_lines(bridge.home / "pid"))


def test_the_timeout_covers_start_up_and_stops_the_server(bridge):
    result = run_wrap(
        bridge, "--timeout", "4s", command=["sh", "-c", "sleep 600 & echo $! > pid; wait"]
    )
    assert (result.code, result.out) == (7, "")
    assert is_gone(*read_lines(bridge.home / "pid"))


def test_the_timeout_ends_at_readiness(bridge):
    provider = bridge.wrap("--timeout", "5s")
    host = bridge.serve(provider, "--timeout", "5s", "--allow-capability", provider.cap("sleep"))
    assert text_of(host.invoke(provider.cap("sleep"), seconds=5)) == "awake"
