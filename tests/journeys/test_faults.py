"""`mcp serve` and `wrap` on different hosts, with faults between them."""

import base64
import os
import time

import pytest

from netmesh_harness import Host, until
from tests.journeys.roles import SERVER, Consumer, Provider, found_mesh
from tests.support.mcp import text_of


class Site:
    def __init__(self, lab):
        self.faults = lab.faults
        self.provider = Provider(lab["provider"], allow=[found_mesh(lab)["consumer"]])
        consent = ("--allow-capability", self.provider.echo)
        self.consumer = Consumer(lab["consumer"], self.provider, "-v", *consent)
        self.echo("first")

    def echo(self, message):
        self.consumer.echo(self.provider.echo, message)

    def invoke(self, message):
        return self.consumer.invoke(self.provider.echo, message=message)

    def recovers_within_5_s(self):
        began = time.monotonic()
        until(lambda: not self.invoke("again").get("isError"))
        assert time.monotonic() - began < 5

    def fails_within_10_s(self, message):
        began = time.monotonic()
        result = self.invoke(message)
        assert result["isError"]
        assert time.monotonic() - began < 10
        return text_of(result)


@pytest.fixture
def site(harness):
    return Site(harness.start(Host("provider", files=SERVER), Host("consumer")))


@pytest.mark.parametrize("loss", [1, 5, 20])
def test_200_calls_run_once_each_through_loss_duplication_and_reordering(site, loss):
    site.faults.loss(loss)
    site.faults.duplication(10)
    site.faults.reordering(20)
    messages = [f"{number}:".ljust(4000, "x") for number in range(200)]
    for message in messages:
        site.echo(message)
    assert site.provider.messages() == ["first", *messages]
    assert site.consumer.stderr.count(" connected") == 1


@pytest.mark.containers
def test_16_mib_crosses_a_path_mtu_of_1280_that_drops_fragments(site):
    site.faults.mtu(1280)
    fragments = site.faults.drop_fragments()
    full_size = site.faults.count(min_size=1280)
    message = base64.b64encode(os.urandom(12 * 2**20)).decode()
    site.echo(message)
    assert site.provider.messages() == ["first", message]
    assert fragments.hits == 0
    assert full_size.hits > 2 * len(message) // 1280 * 0.9


def test_a_large_call_crosses_a_slow_link(site):
    site.faults.bandwidth(2_000_000)
    message = base64.b64encode(os.urandom(150_000)).decode()
    began = time.monotonic()
    site.echo(message)
    assert time.monotonic() - began > 2 * len(message) * 8 / 2_000_000 * 0.9
    assert site.provider.messages() == ["first", message]


def test_the_consumer_carries_on_after_the_provider_is_killed_and_restarted(site):
    site.faults.kill(site.provider.host)
    site.provider.restart()
    site.recovers_within_5_s()
    assert site.provider.messages() == ["first", "again"]


def test_the_consumer_carries_on_from_a_new_address(site):
    site.faults.change_address(site.consumer.host)
    site.recovers_within_5_s()
    assert site.provider.messages() == ["first", "again"]


def test_the_consumer_carries_on_after_a_10_s_partition(site):
    with site.faults.partition():
        ends = time.monotonic() + 10
        site.fails_within_10_s("during")
        time.sleep(max(ends - time.monotonic(), 0))  # The fault's length, not a wait for anything.
    site.recovers_within_5_s()
    assert site.provider.messages() == ["first", "again"]


def test_a_call_whose_reply_is_cut_off_runs_once_and_says_that_it_may_have(site):
    with site.faults.partition(site.provider.host, one_way=True):
        assert "may have run" in site.fails_within_10_s("unanswered")
    site.recovers_within_5_s()
    assert site.provider.messages() == ["first", "unanswered", "again"]


def test_every_call_to_a_dead_provider_is_answered(site):
    site.faults.kill(site.provider.host)
    consumer, echo = site.consumer, site.provider.echo
    others = [consumer.begin_invoke(echo, message=str(n)) for n in range(20)]
    site.fails_within_10_s("one")
    assert all(consumer.answer(other, timeout=2)["result"]["isError"] for other in others)
    assert "did not run" in site.fails_within_10_s("two")
    assert site.provider.messages() == ["first"]
