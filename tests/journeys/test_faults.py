"""`mcp serve` and `wrap` in different network namespaces, with faults at the router between."""

import base64
import os
import time

import pytest

from tests.support.mcp import Bridge, text_of, until
from tests.support.namespaces import CONSUMER_IP, PROVIDER_IP, Topology

pytestmark = pytest.mark.namespaces


class Site:
    def __init__(self, net, bridge):
        self.net, self.bridge = net, bridge
        self.start_provider()
        self.echo_id = self.provider.cap("echo")
        consent = ("--allow-capability", self.echo_id)
        self.host = bridge.serve(self.provider, "-v", *consent, prefix=net.consumer.prefix)
        self.echo("first")

    def start_provider(self):
        bind = ("--bind", f"{PROVIDER_IP}:7700")
        self.provider = self.bridge.wrap(*bind, prefix=self.net.provider.prefix)

    def echo(self, message):
        result = self.host.invoke(self.echo_id, message=message)
        assert not result.get("isError"), text_of(result)
        assert text_of(result) == message

    def runs(self):
        return [record["arguments"]["message"] for record in self.provider.invocations()]

    def recovers_within_5_s(self):
        began = time.monotonic()
        until(lambda: not self.host.invoke(self.echo_id, message="again").get("isError"))
        assert time.monotonic() - began < 5

    def fails_within_10_s(self, message):
        began = time.monotonic()
        result = self.host.invoke(self.echo_id, message=message)
        assert result["isError"]
        assert time.monotonic() - began < 10
        return text_of(result)


@pytest.fixture
def site(tmp_path):
    with Topology() as net, Bridge(tmp_path) as bridge:
        yield Site(net, bridge)


@pytest.mark.parametrize("loss", [1, 5, 20])
def test_200_calls_run_once_each_through_loss_duplication_and_reordering(site, loss):
    site.net.spoil(loss)
    messages = [f"{number}:".ljust(4000, "x") for number in range(200)]
    for message in messages:
        site.echo(message)
    assert site.runs() == ["first", *messages]
    assert site.host.stderr.count(" connected") == 1
    assert min(site.net.hits("lost"), site.net.hits("duplicated"), site.net.held_back()) > 0


def test_16_mib_crosses_a_path_mtu_of_1280_that_drops_fragments(site):
    site.net.router.run("ip link set p mtu 1280", "ip link set c mtu 1280")
    site.net.rule("fragments", "ip frag-off & 0x3fff != 0")
    site.net.rule("crossed", "ip length 1280", "accept")
    message = base64.b64encode(os.urandom(12 * 2**20)).decode()
    site.echo(message)
    assert site.runs() == ["first", message]
    assert site.net.hits("fragments") == 0
    assert site.net.hits("crossed") > 2 * len(message) // 1280 * 0.9


def test_the_consumer_carries_on_after_the_provider_is_killed_and_restarted(site):
    site.provider.kill()
    site.start_provider()
    site.recovers_within_5_s()
    assert site.runs() == ["again"]


def test_the_consumer_carries_on_from_a_new_address(site):
    site.net.consumer.run(
        f"ip addr del {CONSUMER_IP}/24 dev e0",
        "ip addr add 10.77.2.99/24 dev e0",
        "ip route add default via 10.77.2.1",
    )
    site.net.rule("moved", "ip daddr 10.77.2.99", "accept")
    site.recovers_within_5_s()
    assert site.net.hits("moved") > 0
    assert site.runs() == ["first", "again"]


def test_the_consumer_carries_on_after_a_10_s_partition(site):
    site.net.rule("cut", "")
    ends = time.monotonic() + 10
    site.fails_within_10_s("during")
    time.sleep(max(ends - time.monotonic(), 0))  # The fault's length, not a wait for anything.
    assert site.net.hits("cut") > 0
    site.net.heal()
    site.recovers_within_5_s()
    assert site.runs() == ["first", "again"]


def test_every_call_to_a_dead_provider_is_answered(site):
    site.provider.kill()
    others = [site.host.begin_invoke(site.echo_id, message=str(n)) for n in range(20)]
    site.fails_within_10_s("one")
    assert all(site.host.answer(other, timeout=2)["result"]["isError"] for other in others)
    assert "did not run" in site.fails_within_10_s("two")
