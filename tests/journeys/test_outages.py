"""Relays and the operator fail, between members that only a relay can join."""

import pytest

from netmesh_harness import Host, Nat, until
from tests.journeys.managed import Consumer, Provider, Site, ask, echo, ready
from tests.journeys.roles import SERVER

pytestmark = pytest.mark.containers


def start(harness, *relays, transport="udp"):
    lab = harness.start(
        *map(Host, relays),
        Host("operator", nat=Nat.RANDOM),
        Host("provider", nat=Nat.RANDOM, files=SERVER),
        Host("consumer", nat=Nat.RANDOM),
        Host("newcomer", nat=Nat.RANDOM),
    )
    if transport == "tcp":
        lab.faults.block_udp(lab["provider"])
        lab.faults.block_udp(lab["consumer"])
    site = Site(lab)
    site.invite(lab["provider"])
    provider = Provider(lab["provider"])
    site.join(lab["consumer"])
    ready(provider.process)
    consumer = Consumer(lab["consumer"], provider.echo)
    consumer.echo(provider.echo, "first")
    return site, provider, consumer


def test_calls_resume_within_10_s_of_the_only_relays_restart(harness):
    site, provider, consumer = start(harness, "relay")
    relay = site.relays["relay"]

    relay = ready(relay.restart())
    assert consumer.seconds_until_it_calls(provider, "after a quick restart") < 10

    site.lab.faults.kill(site.lab["relay"])
    assert consumer.invoke(provider.echo, message="with no relay")["isError"]
    ready(relay.restart())
    assert consumer.seconds_until_it_calls(provider, "after an outage") < 10
    assert provider.messages() == ["first", "after a quick restart", "after an outage"]


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_calls_resume_within_10_s_when_the_relay_in_use_goes_silent(harness, transport):
    site, provider, consumer = start(harness, "relay-a", "relay-b", transport=transport)
    faults, relays = site.lab.faults, [site.lab[name] for name in site.relays]
    meters = {relay: faults.count(relay, provider.host, min_size=1300) for relay in relays}
    large = "x" * 100_000
    consumer.echo(provider.echo, large)
    spare, in_use = sorted(relays, key=lambda relay: meters[relay].hits)

    with faults.partition(in_use):
        assert consumer.seconds_until_it_calls(provider, "over the spare") < 10
        echo(consumer.host, provider.echo, "from a new process")
    with faults.partition(spare):
        assert consumer.seconds_until_it_calls(provider, "and back") < 10
    assert provider.messages()[2:] == ["over the spare", "from a new process", "and back"]


def test_members_keep_calling_while_the_operator_is_down_and_heal_when_it_returns(harness):
    site, provider, consumer = start(harness, "relay")
    newcomer = site.lab["newcomer"]

    def is_attached():
        return ask(provider.host, "node", "status")["link"]["attached"]

    site.lab.faults.kill(site.operator)
    consumer.echo(provider.echo, "at once")
    assert not is_attached()
    echo(consumer.host, provider.echo, "from a new process")
    consumer.echo(provider.echo, "later")

    ready(site.node.restart())
    until(lambda: all(each["online"] for each in site.members().values()), what="members")
    until(is_attached, what="the provider to attach")
    site.join(newcomer)
    echo(newcomer, provider.echo, "from a new member")
    assert provider.messages() == [
        *("first", "at once", "from a new process", "later", "from a new member")
    ]
