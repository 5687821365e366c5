import pytest

from netmesh.protocol.congestion import NewReno, Pacer


def acknowledge_window(reno, sent_at):
    for _ in range(reno.window // 1200):
        reno.acknowledged(1200, sent_at, reno.window, 1200)


def test_the_window_doubles_then_halves_once_then_creeps():
    reno = NewReno()
    acknowledge_window(reno, 0)
    assert reno.window == 24_000
    for _ in range(3):
        reno.lost(sent_at=1, now=2, datagram=1200)
    acknowledge_window(reno, 1.5)
    assert reno.window == 12_000
    acknowledge_window(reno, 3)
    assert reno.window == pytest.approx(13_200, abs=60)


def test_an_unused_window_does_not_grow_and_loss_leaves_two_datagrams():
    reno = NewReno()
    reno.acknowledged(1200, 0, in_flight=1200, datagram=1200)
    assert reno.window == 12_000
    for now in range(10):
        reno.lost(now, now, 1200)
    assert reno.window == 2400


def test_the_pacer_allows_one_burst_and_then_keeps_the_rate():
    pacer, now, burst = Pacer(), 0.0, 0
    for _ in range(1000):
        now = max(now, pacer.ready_at)
        burst += now < 1e-9
        pacer.sent(1200, 120_000, now)
    assert burst == 11
    assert now == pytest.approx(9.89)


def test_a_large_window_does_not_grow_into_a_queue():
    reno = NewReno()
    for _ in range(4000):
        reno.acknowledged(1200, 0, reno.window, 1200, queueing=True)
    assert reno.window == pytest.approx(2**21, abs=1200)
    acknowledge_window(reno, 0)
    assert reno.window == pytest.approx(2**22, abs=3600)
