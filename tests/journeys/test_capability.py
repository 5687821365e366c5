"""Two nodes, two gates: the provider's policy, and the consumer's consent.

Every step is a real process, and what ran is judged by the wrapped server's own record.
"""

import os
import signal

import pytest

from tests.support.mcp import Bridge, read_lines, text_of


@pytest.fixture
def bridge(tmp_path):
    with Bridge(tmp_path) as bridge:
        yield bridge


def approve(bridge, cap_id):
    assert bridge.cli.json("mcp", "pin", "approve", cap_id, "--pin-store", bridge.pins.path)[
        "changed"
    ]


def start(bridge, allow):
    provider = bridge.wrap(allow=allow, server=["--only", "echo", "--pid-file", "server.pid"])
    assert provider.node_id == bridge.identity("provider").node_id
    return provider, bridge.serve(provider)


def stop(bridge, provider, host):
    [server] = read_lines(bridge.home / "server.pid")
    os.kill(server, signal.SIGUSR1)
    assert provider.next() == {"event": "server_exited", "status": 0}
    assert provider.wait() == 0
    host.finish()
    assert host.wait() == 0


def test_an_allowed_consumer_calls_once_it_has_consented(bridge):
    provider, host = start(bridge, allow=["consumer"])
    echo = provider.cap("echo")
    assert [(row["cap_id"], row["requires_approval"]) for row in host.search("echo")] == [
        (echo, True)
    ]

    refusal = host.invoke(echo, message="too early")
    assert refusal["isError"]
    assert f"net-mesh mcp pin approve {echo}" in text_of(refusal)
    assert provider.invocations() == []

    approve(bridge, echo)
    answer = host.invoke(echo, message="across the mesh")
    assert (answer["isError"], text_of(answer)) == (False, "across the mesh")
    stop(bridge, provider, host)
    assert provider.invocations() == [{"tool": "echo", "arguments": {"message": "across the mesh"}}]


def test_a_pin_does_not_open_an_owner_only_provider(bridge):
    provider, host = start(bridge, allow=[])
    echo = provider.cap("echo")
    assert host.search() == []

    approve(bridge, echo)
    for refusal in (
        host.invoke(echo, message="hi"),
        host.call("net_describe_capability", cap_id=echo),
    ):
        assert refusal["isError"]
        assert "denied by the provider" in text_of(refusal)
    assert host.pinned_tools() == []
    stop(bridge, provider, host)
    assert provider.invocations() == []
