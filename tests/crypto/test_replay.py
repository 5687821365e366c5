from hypothesis import given
from hypothesis import strategies as st

from netmesh.crypto.replay import WINDOW, ReplayWindow


@given(st.lists(st.integers(0, 20) | st.integers(WINDOW - 5, WINDOW + 25) | st.integers(0, 2**64)))
def test_the_window_agrees_with_a_set(numbers):
    window, seen = ReplayWindow(), {0}
    for number in numbers:
        fresh = number not in seen and number > max(seen) - WINDOW
        assert window.accept(number) == fresh
        if fresh:
            seen.add(number)
    top = max(seen)
    assert window.largest == top
    assert window.missing == sum(1 << n for n in range(min(WINDOW, top)) if top - n not in seen)
