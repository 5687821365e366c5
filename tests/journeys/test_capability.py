"""Two nodes, two gates: the provider's policy, and the consumer's consent.

Every step is a real process, and what ran is judged by the wrapped server's own record.
"""

import pytest

from netmesh_harness import Host, Nat
from tests.journeys.roles import SERVER, Consumer, Provider, found_mesh
from tests.support.mcp import text_of


@pytest.fixture
def lab(harness):
    return harness.start(Host("provider", files=SERVER), Host("consumer", nat=Nat.RANDOM))


def start(lab, allow):
    identities = found_mesh(lab)
    provider = Provider(lab["provider"], [identities[name] for name in allow])
    assert provider.node_id == identities["provider"]["node_id_hex"]
    return provider, Consumer(lab["consumer"], provider)


def stop(provider, consumer):
    provider.host.run("sh", "-c", 'kill -USR1 "$(cat server.pid)"')
    assert provider.process.json() == {"event": "server_exited", "status": 0}
    assert provider.process.wait() == 0
    consumer.process.close_input()
    assert consumer.process.wait() == 0


def test_an_allowed_consumer_calls_once_it_has_consented(lab):
    provider, consumer = start(lab, allow=["consumer"])
    echo = provider.echo
    assert [(row["cap_id"], row["requires_approval"]) for row in consumer.search("echo")] == [
        (echo, True)
    ]

    refusal = consumer.invoke(echo, message="too early")
    assert refusal["isError"]
    assert f"net-mesh mcp pin approve {echo}" in text_of(refusal)
    assert provider.invocations() == []

    consumer.approve(echo)
    answer = consumer.invoke(echo, message="across the mesh")
    assert (answer["isError"], text_of(answer)) == (False, "across the mesh")
    stop(provider, consumer)
    assert provider.invocations() == [{"tool": "echo", "arguments": {"message": "across the mesh"}}]


def test_a_pin_does_not_open_an_owner_only_provider(lab):
    provider, consumer = start(lab, allow=[])
    assert consumer.search() == []

    consumer.approve(provider.echo)
    for refusal in (
        consumer.invoke(provider.echo, message="hi"),
        consumer.call("net_describe_capability", cap_id=provider.echo),
    ):
        assert refusal["isError"]
        assert "denied by the provider" in text_of(refusal)
    assert consumer.pinned_tools() == []
    stop(provider, consumer)
    assert provider.invocations() == []
