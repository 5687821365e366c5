"""Each fault, judged by what plain sockets at both ends see."""

import time

import psutil
import pytest

from netmesh_harness import CheckFailed, HarnessError, Host, Lab, Nat, Topology, until
from tests.harness.probing import Probe, probed
from tests.support.mcp import is_gone

NUMBERS = [str(number) for number in range(200)]


@pytest.fixture
def lab(harness):
    return harness.start(probed("a"), probed("b"))


@pytest.fixture
def a(lab):
    return Probe(lab["a"])


@pytest.fixture
def b(lab):
    return Probe(lab["b"])


def arrivals(receiver, count):
    return [receiver.receive()["text"] for _ in range(count)]


def test_a_partition_stops_one_way_or_both_until_it_is_healed(lab, a, b):
    with lab.faults.partition("a", b.host, one_way=True) as cut:
        a.send(b.address, "lost")
        until(lambda: cut.hits)
        b.introduce(a)
    with lab.faults.partition(a.host) as cut:
        a.send(b.address, "lost")
        b.send(a.address, "lost")
        until(lambda: cut.hits == 2)
        assert a.dial(b.address, timeout=1) == ""
    assert (a.introduce(b), b.introduce(a)) == (a.address, b.address)
    assert a.dial(b.address) == a.host.ip


def test_blocked_udp_leaves_tcp_open(lab, a, b):
    with lab.faults.block_udp(a.host) as blocked:
        a.send(b.address, "lost")
        assert a.dial(b.address) == a.host.ip
        until(lambda: blocked.hits == 1)
    a.introduce(b)


def test_loss_and_duplication_take_their_share_and_count_it(lab, a, b):
    passed = lab.faults.count(a.host, one_way=True)
    with lab.faults.loss(50) as loss:
        a.send(b.address, *NUMBERS, gap=0.001)
        until(lambda: loss.hits + passed.hits == len(NUMBERS))
    assert 50 < loss.hits < 150
    assert len(set(arrivals(b, len(NUMBERS) - loss.hits))) == len(NUMBERS) - loss.hits

    with lab.faults.duplication(100) as duplication:
        a.send(b.address, "x", "y")
        assert sorted(arrivals(b, 4)) == ["x", "x", "y", "y"]
    assert duplication.hits == 2
    a.introduce(b)


def test_reordering_loses_nothing_and_bandwidth_takes_its_time(lab, a, b):
    with lab.faults.reordering(30):
        a.send(b.address, *NUMBERS[:60], size=1000)
        arrived = arrivals(b, 60)
    assert arrived != sorted(arrived, key=int) == NUMBERS[:60]

    with lab.faults.bandwidth(400_000):
        began = time.monotonic()
        a.send(b.address, *NUMBERS[:50], size=1000)
        assert arrivals(b, 50) == NUMBERS[:50]
        assert time.monotonic() - began > 0.9


def test_a_delay_holds_packets_side_by_side_and_in_order_also_through_a_nat(harness):
    lab = harness.start(probed("a", nat=Nat.RANDOM), probed("b"))
    a, b = map(Probe, lab)
    passed = lab.faults.count()
    with lab.faults.delay(0.25) as delay:
        began = time.monotonic()
        b.send(a.introduce(b), *NUMBERS, gap=0.0005)
        assert a.receive() == {"event": "datagram", "source": b.address, "text": "0", "size": 1}
        assert time.monotonic() - began >= 0.5
        assert arrivals(a, 199) == NUMBERS[1:]
        assert time.monotonic() - began < 200 * 0.25 / 2  # Not one after another.
        assert delay.hits == passed.hits == 201

        began = time.monotonic()
        assert a.dial(b.address) == a.host.public_ip
        assert time.monotonic() - began >= 0.75
        with pytest.raises(HarnessError, match="a path has one delay"):
            lab.faults.delay(0.1, "a")

    with lab.faults.delay(2, "a", one_way=True) as delay:
        a.send(b.address, "held")
        until(lambda: delay.hits)
    a.send(b.address, "free")
    assert sorted(arrivals(b, 2)) == ["free", "held"]
    assert delay.hits == 1


def test_a_bandwidth_limit_that_held_nothing_back_is_a_failure(lab, a, b):
    limit = lab.faults.bandwidth(1_000_000)
    a.introduce(b)
    assert a.dial(b.address) == a.host.ip
    with pytest.raises(CheckFailed, match="had no effect"):
        limit.heal()
    lab.faults.injected.clear()


@pytest.mark.containers
def test_a_narrow_mtu_makes_fragments_which_can_be_dropped(lab, a, b):
    with lab.faults.mtu(1280, b.host):
        a.send(b.address, "in fragments", size=1400)
        assert b.receive()["size"] == 1400
        with lab.faults.drop_fragments(b.host) as fragments:
            assert fragments.hits == 0
            a.send(b.address, "lost", size=1400)
            a.send(b.address, "fits", size=1252)
            assert b.texts_before("fits") == []
        assert fragments.hits == 2
    with lab.faults.drop_fragments(b.host):
        a.send(b.address, "whole", size=1400)
        assert b.receive()["text"] == "whole"


def test_a_moved_host_is_seen_and_reached_at_its_new_address(lab, a, b):
    old = a.introduce(b)
    lab.faults.change_address(a.host)
    assert a.introduce(b) == a.address != old
    b.send(old, "lost")
    b.send(a.address, "found")
    assert a.texts_before("found") == []
    assert b.dial(a.address) == b.host.ip


def test_a_paused_host_does_nothing_until_it_resumes(lab, a, b):
    sent = lab.faults.count()
    with lab.faults.pause(b.host):
        a.send(b.address, "waits")
        until(lambda: sent.hits)
        with pytest.raises(CheckFailed, match="did not report"):
            b.process.event("datagram", timeout=0.5)
        assert "socket" in b.host.read("probe.py")
    assert b.receive()["text"] == "waits"


def test_a_killed_host_loses_every_process_and_keeps_its_files(lab, a, b):
    b.host.write("state/kept", "before")
    # The grandchild leaves its session, and shows that it lives by holding a lock.
    holder = b.host.start("sh", "-c", "setsid flock lock sh -c 'echo held; exec sleep 600' & wait")
    assert holder.line() == "held"
    assert b.host.run("flock", "-n", "lock", "true", check=False).status == 1

    assert lab.faults.kill(b.host).hits == 2
    assert (b.process.status, holder.status) == (137, 137)
    b.host.run("flock", "-w", "10", "lock", "true")
    b.process = b.process.restart()
    b.process.event("ready")
    assert (a.introduce(b), b.host.read("state/kept")) == (a.address, "before")


@pytest.mark.parametrize("disguise", ["", "setsid", "env -i"])
def test_an_orphan_shares_the_fate_of_its_host_and_of_no_other(disguise):
    script = f"({disguise} sh -c 'echo $$; exec sleep 600' &)"

    def orphan_on(host):
        shell = host.run("sh", "-c", script)
        return psutil.Process(int(until(lambda: shell.stdout)))

    with Lab(Topology(Host("a"), Host("b")), "processes") as lab:
        ours, theirs = map(orphan_on, lab)
        lab["a"].start("sleep", "600")
        with lab.faults.pause("a"):
            assert ours.status() == psutil.STATUS_STOPPED != theirs.status()
        lab.faults.kill("a")
        assert (is_gone(ours.pid), is_gone(theirs.pid)) == (True, False)
    assert is_gone(theirs.pid)


@pytest.mark.parametrize(
    "inject",
    [
        lambda lab: lab.faults.partition(),
        lambda lab: lab.faults.change_address(lab["a"]),
        lambda lab: lab.faults.kill(lab["a"]),
        lambda lab: lab.faults.pause(lab["a"]),
    ],
)
def test_a_fault_that_met_nothing_is_a_failure(inject):
    topology = Topology(probed("a"), probed("b"))
    with pytest.raises(CheckFailed, match="had no effect"), Lab(topology, "processes") as lab:
        inject(lab)


@pytest.mark.parametrize(
    ("inject", "message"),
    [
        (lambda lab: lab.faults.mtu(1280), "pytest.mark.containers"),
        (lambda lab: lab.faults.drop_fragments(), "pytest.mark.containers"),
        (lambda lab: lab.faults.mtu(9000), "576 to 1499"),
        (lambda lab: lab.faults.loss(0), "0.01 to 100"),
        (lambda lab: lab.faults.delay(50), "seconds, 0.001 to 5"),
        (lambda lab: lab.faults.bandwidth(0), "8000 or more"),
        (lambda lab: lab.faults.partition(lab["a"], lab["a"]), "two different"),
        (lambda lab: lab.faults.partition(one_way=True), "name one host"),
        (lambda lab: lab.faults.partition(lab["c"]), "choose from a, b"),
        (lambda lab: lab.faults.partition("a", "c"), "choose from a, b"),
    ],
)
def test_an_impossible_fault_is_refused_with_a_remedy(inject, message):
    topology = Topology(probed("a"), probed("b"))
    with Lab(topology, "processes") as lab, pytest.raises(HarnessError, match=message):
        inject(lab)
