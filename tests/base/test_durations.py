import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.durations import parse_duration
from netmesh.base.errors import UsageError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("5", 5),
        ("0", 0),
        ("500ms", 0.5),
        ("100us", 0.0001),
        ("2d", 172800),
        ("1h30m", 5400),
        (" 1H 30 min\r\n", 5400),
        ("1.5s", 1.5),
    ],
)
def test_spellings(text, seconds):
    assert parse_duration(text, "--wait") == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text", ["", "1m30", "-1s", "s", "1x", "1,5s", "nan", "inf", "1e9", "1 2s", "9" * 13 + "s"]
)
def test_refusals_name_the_flag(text):
    with pytest.raises(UsageError, match="--wait must be a duration"):
        parse_duration(text, "--wait")


@given(st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from("smhd")), min_size=1))
def test_terms_add_up(terms):
    size = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    text = "".join(f"{number}{unit}" for number, unit in terms)
    assert parse_duration(text, "x") == sum(number * size[unit] for number, unit in terms)


@given(st.text("0123456789.msh -µ\n") | st.text())
def test_any_text_is_a_finite_duration_or_a_usage_error(text):
    try:
        seconds = parse_duration(text, "x")
    except UsageError:
        return
    assert 0 <= seconds < float("inf")
