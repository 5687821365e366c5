"""The small guards: path MTU, path validation, the handshake throttle and timers."""

from hypothesis import given
from hypothesis import strategies as st

from netmesh.protocol import mtu
from netmesh.protocol.path import Path
from netmesh.protocol.throttle import Throttle
from netmesh.protocol.timers import Timers


def test_only_unbroken_loss_of_large_datagrams_is_a_black_hole():
    path = mtu.PathMtu()
    path.acknowledged(100, 1472)
    for number in range(50):
        path.lost(number, 1472)  # A later one got through.
        path.lost(200 + number, 500)
    assert path.size == 1472
    for number in range(300, 306):
        path.lost(number, 1472)
    assert path.size == mtu.FLOOR
    assert mtu.START in path.probes(0, 0.01)


def test_only_the_echo_of_the_latest_challenge_proves_an_address():
    path = Path(("a", 1), 0, leads=False)
    stale = path.challenge(("b", 1), 0)
    assert path.challenge(("c", 1), 0.01) is None
    token = path.challenge(("c", 1), 1)
    assert path.validated(stale) is None
    assert path.validated(token) == ("c", 1)
    assert path.validated(token) is None


def test_one_host_cannot_take_the_whole_handshake_allowance():
    throttle = Throttle()
    greedy = modest = 0
    for tick in range(10_000):
        greedy += throttle.allow(("greedy", tick), tick / 10_000, proven=True)
        modest += tick % 100 == 0 and throttle.allow(("modest", 1), tick / 10_000, proven=True)
    assert greedy < 280
    assert modest == 100


def test_a_cookie_is_good_for_one_address_and_a_while():
    throttle = Throttle()
    cookie = throttle.cookie(("a", 1), 0)
    assert throttle.is_proven(cookie, ("a", 1), 1)
    assert not throttle.is_proven(cookie, ("a", 2), 1)
    assert not throttle.is_proven(cookie, ("a", 1), 61)


@given(
    st.lists(
        st.tuples(st.sampled_from(["set", "cancel", "take"]), st.integers(0, 3), st.integers(0, 9))
    )
)
def test_timers_agree_with_a_table_of_earliest_times(steps):
    timers, model = Timers(), {}
    for action, owner, time in steps:
        if action == "set":
            timers.fire_by(owner, time)
            model[owner] = min(model.get(owner, time), time)
        elif action == "cancel":
            timers.cancel(owner)
            model.pop(owner, None)
        else:
            assert sorted(timers.take_due(time)) == sorted(o for o in model if model[o] <= time)
            model = {owner: when for owner, when in model.items() if when > time}
        assert all(timers.deadline <= when for when in model.values())
