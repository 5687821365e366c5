"""From nothing to a private mesh and back, with every node behind a NAT of its own.

What ran is judged by the wrapped servers' own records.
"""

import json
import time

from netmesh_harness import Host, Nat, until
from tests.journeys.managed import Consumer, Site, ask, ask_each, call, echo, ready
from tests.journeys.roles import SERVER, Server

CHANNEL = "fleet.telemetry"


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


class Roots:
    """The offline keys, which here sit on the operator's host, and the grants made with them."""

    def __init__(self, host):
        self._host = host
        root, issuer, channel, org = ask_each(
            (host, "subnet keygen --out root.toml"),
            (host, "subnet keygen --out iss.toml"),
            (host, "identity generate --out chan.toml"),
            (host, "org keygen --out org.toml"),
        )
        self.subnet, self._issuer = root["entity_id_hex"], issuer["entity_id_hex"]
        self.channel, self.org = channel["public_key_hex"], org["org_id_hex"]
        self.subnet_key = f"--root-key root.toml --authority {self.subnet}"

    def delegate(self, issuer):
        subnet = f"{self.subnet_key} --issuer {self._issuer} --scope 3 --max-rights attach"
        channel = f"--root-identity chan.toml --issuer {issuer} --channel {CHANNEL}"
        ask_each(
            (self._host, f"subnet issue-issuer {subnet} --out issuer.grant"),
            (self._host, f"channel issue-grant {channel} --out channel.grant"),
            (self._host, "org audience-keygen --org-key org.toml --out org.aud"),
        )
        return (
            *("--subnet-issuer-grant", "issuer.grant", "--subnet-issuer-key", "iss.toml"),
            *("--channel-grant", "channel.grant"),
        )


def relations(node):
    """The states of a device's subnet, channel and org, from its ready line or its status."""
    subnet, channel = node["joined"]["subnet"], node["joined"]["channel"]
    subscribed = "subscribed" if channel["subscribed"] else channel["state"]
    return subnet["state"], subscribed, node.get("org_state", {}).get("state")


def await_relations(host, *states):
    until(lambda: relations(ask(host, "node", "status")["node"]) == states, what=str(states))


def test_a_device_gains_a_subnet_a_channel_and_an_org_and_loses_each(harness):
    lab = harness.start(
        Host("operator"),
        Host("provider", nat=Nat.PORT_PRESERVING, files=SERVER),
        Host("device", nat=Nat.RANDOM),
    )
    operator, provider, device = lab
    roots, server = Roots(operator), Server(provider)
    site = Site(lab, roots.delegate)
    ask(operator, "channel", "serve", CHANNEL, "--token-root", roots.channel)
    site.invite(provider, terms=("--channel", CHANNEL, "--channel-rights", "publish"))
    site.invite(
        device, terms=("--subnet", "3.7", "--channel", CHANNEL, "--channel-rights", "subscribe")
    )

    # One service is for the subnet and one for the org. The provider itself is in neither.
    program, *args = server.command("echo")
    allowed = {"in-subnet": f"subnet:{roots.subnet}:3.7", "in-org": f"org:{roots.org}"}
    entries = {
        name: {"command": program, "args": args, "allow": [who]} for name, who in allowed.items()
    }
    provider.write("services.json", json.dumps({"mcpServers": entries}))
    hosting = provider.start(
        *("net-mesh", "up", "--bind", provider.bind(), "--services", "services.json"),
        *("--join-from", "file:token", "--name", "provider"),
    )
    joined = ask(device, "join", "file:token", "--yes", "--name", "dev", "--bind", device.bind())
    entity = joined["device"]
    assert (joined["subnet"]["scope"], joined["channel"]["rights"]) == ("3.7", "subscribe")
    node = ready(device.start("net-mesh", "up", "--bind", device.bind()))
    await_relations(device, "admitted", "subscribed", None)
    ready(hosting)
    echo(device, "in-subnet/echo", "attached")
    assert call(device, "in-org/echo", message="a subnet is no org").status != 0

    link = ask(operator, "org", "invite", roots.org)
    device.write("link", link["token"], secret=True)
    assert ask(device, "org", "join", "file:link", "--yes")["state"] == "pending_approval"
    ask(
        *(operator, "org", "approve", link["offer_id"], "--subject", entity),
        *("--org-key", "org.toml", "--audience", "org.aud"),
    )
    await_relations(device, "admitted", "subscribed", "admitted")
    echo(device, "in-org/echo", "approved")

    listener = device.start("net-mesh", "channel", "subscribe", CHANNEL)
    listener.event("subscribed")
    assert ask(provider, "channel", "publish", CHANNEL, "--data", "42 rpm")["delivered"] == 2
    assert listener.event("message")["data"] == "42 rpm"

    # Each removal takes one relation, and the device sees it.
    removal = "--minimum-generation 2 --verifier self --verifier provider"
    where = f"{roots.subnet_key} --scope 3.7 --topology-epoch 0 --revision 1 --subject {entity}"
    assert ask(operator, *f"subnet remove {where} {removal}".split())["complete"]
    await_relations(device, "revoked", "subscribed", "admitted")
    assert call(device, "in-subnet/echo", message="removed from the subnet").status != 0
    device.write("link", ask(operator, "subnet", "invite", "3.7")["token"], secret=True)
    again = device.run("net-mesh", "subnet", "join", "file:link", "--yes", check=False)
    assert (again.status, "has removed this device" in again.stderr) == (1, True), again.stderr
    assert ask(operator, *f"org remove {entity} --org-key org.toml {removal}".split())["complete"]
    assert call(device, "in-org/echo", message="removed from the org").status != 0
    await_relations(device, "revoked", "subscribed", "revoked")
    assert server.messages() == ["attached", "approved"]

    assert ask(device, "channel", "leave")["unsubscribed"]
    assert listener.wait() == 5
    assert ask(provider, "channel", "publish", CHANNEL, "--data", "unheard")["attempted"] == 0
    assert ask(device, "subnet", "leave", "3.7")["withdrawal"] == "confirmed"
    assert ask(device, "org", "leave")["runtime"] == "stopped"
    assert node.wait() == 0
    node = device.start("net-mesh", "up", "--bind", device.bind())
    assert relations(node.event("ready")) == ("left", "left", "left")
    assert ask(device, "leave")["credentials"] == "erased"
    assert node.wait() == 0
    assert ask(operator, "down")["was_running"]
