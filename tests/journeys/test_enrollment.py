"""From nothing to a private mesh and back, with every node behind a NAT of its own.

What ran is judged by the wrapped servers' own records.
"""

import time

from netmesh_harness import Host, Nat, until
from tests.journeys.managed import Consumer, Site, ask, call, echo, ready
from tests.journeys.roles import SERVER, Server


def wrap(server, name, *policy):
    process = server.host.start(
        *("net-mesh", "wrap", name, "--bind", server.host.bind(), *policy),
        *("--", *server.command("echo", "sleep")),
    )
    process.event("wrapped")
    return process


def test_devices_join_call_are_evicted_and_leave(harness):
    lab = harness.start(
        Host("relay"),
        Host("operator", nat=Nat.PORT_PRESERVING),
        Host("provider", nat=Nat.PORT_PRESERVING, files=SERVER),
        Host("consumer", nat=Nat.RANDOM),
    )
    _, operator, provider, consumer = lab
    site, server = Site(lab), Server(provider)

    joined = site.join(provider, consumer)
    assert [(each["state"], each["attached"]) for each in joined] == [("joined", True)] * 2
    assert {name: each["entity_id"] for name, each in site.members().items()} == {
        "provider": joined[0]["device"],
        "consumer": joined[1]["device"],
    }
    node = ready(provider.start("net-mesh", "up", "--bind", provider.bind()))
    shared, private = wrap(server, "shared", "--allow-members"), wrap(server, "private")

    # A member finds and calls what admits it, with no peer named, and nothing else.
    found = ask(consumer, "cap", "search", "echo", "--bind", consumer.bind())
    assert [(row["member"], row["service"], row["name"]) for row in found] == [
        ("provider", "shared", "echo")
    ]
    echo(consumer, "shared/echo", "by name")
    assert call(consumer, "private/echo", message="not admitted").status != 0
    echo(provider, "private/echo", "by its owner")
    assert server.messages() == ["by name", "by its owner"]

    # Eviction ends a live call, and no handler runs for the device again.
    host = Consumer(consumer, "shared/sleep")
    live = host.begin_invoke("shared/sleep", seconds=600)
    until(lambda: len(server.invocations()) == 3, what="the call to reach its handler")
    ran = server.invocations()
    operator.start("net-mesh", "member", "remove", "consumer", "--wait", "0s").line()
    removed_at = time.monotonic()
    assert host.answer(live)["result"]["isError"]
    assert time.monotonic() - removed_at < 2
    report = ask(operator, "member", "remove", "consumer", "--wait", "20s")
    assert (report["applied"], report["pending"], report["complete"]) == (1, 0, True)
    refused = call(consumer, "shared/echo", message="evicted")
    assert (refused.status, "removed" in refused.stderr) == (5, True), refused.stderr
    elsewhere = ("--state-dir", "fresh", "--bind", consumer.bind())
    again = consumer.run("net-mesh", "join", "file:token", "--yes", *elsewhere, check=False)
    assert (again.status, "revoked" in again.stderr) == (1, True), again.stderr
    assert server.invocations() == ran
    echo(operator, "shared/echo", "the others carry on")

    left = ask(provider, "leave")
    assert (left["state"], left["runtime"]) == ("left", "stopped")
    node.event("stopped")
    assert "has left" in call(provider, "shared/echo", message="left").stderr
    for process in (shared, private):
        process.wait()

    assert ask(operator, "down")["was_running"]
    assert site.node.wait() == 0
    assert ask(operator, "node", "status")["state"] == "stopped"
