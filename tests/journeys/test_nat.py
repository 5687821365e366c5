"""Every kind of network calls every other, over the best path that it allows."""

from itertools import product

import pytest

from netmesh_harness import Host, Nat, until
from tests.journeys.managed import Consumer, Provider, Site, ask, ready
from tests.journeys.roles import SERVER

pytestmark = [pytest.mark.containers, pytest.mark.timeout(300)]

KINDS = {
    "public": None,
    "keeping": Nat.PORT_PRESERVING,
    "random": Nat.RANDOM,
    "blocked": Nat.PORT_PRESERVING,
}
PATHS = {  # A row for each consumer and a column for each provider, as the provider sees it.
    "public": ("direct", "direct", "direct", "relay_tcp"),
    "keeping": ("direct", "direct", "relay", "relay_tcp"),
    "random": ("direct", "relay", "relay", "relay_tcp"),
    "blocked": ("relay", "relay", "relay", "relay_tcp"),
}
PACKETS = 40
MESSAGE = "x" * 1500 * PACKETS


def test_all_16_pairings_call_and_go_direct_wherever_nat_allows(harness):
    lab = harness.start(
        Host("relay"),
        Host("operator", nat=Nat.RANDOM),
        *(Host(f"provider-{kind}", nat=nat, files=SERVER) for kind, nat in KINDS.items()),
        *(Host(f"consumer-{kind}", nat=nat) for kind, nat in KINDS.items()),
    )
    lab.faults.block_udp(lab["provider-blocked"])
    lab.faults.block_udp(lab["consumer-blocked"])
    site = Site(lab)
    site.invite(*(lab[f"provider-{kind}"] for kind in KINDS))
    providers = {kind: Provider(lab[f"provider-{kind}"]) for kind in KINDS}
    joined = site.join(*(lab[f"consumer-{kind}"] for kind in KINDS))
    assert joined[-1]["enroll_path"] == "relay_tcp"
    for provider in providers.values():
        ready(provider.process)
    tools = [provider.echo for provider in providers.values()]
    consumers = {kind: Consumer(lab[f"consumer-{kind}"], *tools) for kind in KINDS}
    pairs = list(product(KINDS, KINDS))
    expected = dict(zip(pairs, (path for row in PATHS.values() for path in row), strict=True))

    for consumer, provider in pairs:
        consumers[consumer].echo(providers[provider].echo, f"from {consumer}")
    for provider in providers.values():
        assert provider.messages() == [f"from {kind}" for kind in KINDS]

    def paths():
        return {
            (peer["name"].removeprefix("consumer-"), kind): peer["path"]
            for kind, provider in providers.items()
            for peer in ask(provider.host, "peer", "ls")
            if peer["name"].startswith("consumer-")
        }

    try:
        until(lambda: paths() == expected)
    finally:
        assert paths() == expected

    # The routers' own count, which owes nothing to what the nodes say.
    went_direct = {}
    for consumer, provider in pairs:
        caller, callee = consumers[consumer], providers[provider]
        between = lab.faults.count(caller.host, callee.host, min_size=1000)
        caller.echo(callee.echo, MESSAGE)
        went_direct[consumer, provider] = between.hits >= 2 * PACKETS
    assert went_direct == {pair: path == "direct" for pair, path in expected.items()}
