from math import inf

import pytest

from netmesh.crypto.replay import WINDOW
from netmesh.protocol.recovery import Recovery, Sent
from netmesh.protocol.rtt import RoundTrip


def sending(count):
    recovery = Recovery(RoundTrip(0.1))
    for number in range(1, count + 1):
        recovery.sent(Sent(number, 0.0, 100, 100, []))
    return recovery


def numbers(records):
    return [record.number for record in records]


def test_a_record_is_lost_after_three_later_ones_or_a_round_trip_and_an_eighth():
    recovery = sending(5)
    confirmed, lost = recovery.acknowledge(5, 0, 0b01100, now=0.1)
    assert (numbers(confirmed), numbers(lost)) == ([1, 4, 5], [2])
    assert recovery.deadline == pytest.approx(0.1125)
    assert numbers(recovery.expire(recovery.deadline)) == [3]
    assert recovery.deadline == inf


def test_a_record_older_than_the_bitmap_is_never_taken_for_delivered():
    _, lost = sending(WINDOW + 2).acknowledge(WINDOW + 2, 0, 0, now=0.1)
    assert numbers(lost) == [1, 2]


def test_probes_back_off_to_a_second_and_start_over_on_progress():
    recovery, times = sending(2), []
    for _ in range(4):
        times.append(recovery.deadline)
        assert recovery.expire(recovery.deadline) is None
    assert times == pytest.approx([0.302, 0.906, 1.906, 2.906])
    recovery.acknowledge(1, 0, 0, now=3)
    assert (recovery.timeouts, recovery.waiting_since) == (0, 3)


def test_the_round_trip_follows_rfc_9002():
    rtt = RoundTrip(5.0)
    assert rtt.smoothed == 0.333
    rtt.sample(0.100, ack_delay=0.002)
    assert rtt.smoothed == 0.100
    rtt.sample(0.182, ack_delay=9)  # Only the promised 2 ms is believed.
    assert rtt.smoothed == pytest.approx(0.110)
    variation = 0.75 * 0.05 + 0.25 * 0.08
    assert rtt.probe_timeout == pytest.approx(0.110 + 4 * variation + 0.002)
