"""The fuzzer's targets still run, on their sound inputs and on those cut short."""

import pytest

from tests.stress import parsers


@pytest.mark.parametrize("name", parsers.TARGETS)
def test_a_parser_raises_only_its_own_error(name):
    with parsers.opened(name) as (feed, sound):
        assert sound
        for data in sound:
            for end in (None, -1, len(data) // 2):
                feed(data[:end])


@pytest.mark.parametrize(
    ("name", "data"),
    [pytest.param("arguments", b"shop/bu\xff", id="a tool's name that is not UTF-8")],
)
def test_what_the_fuzzer_found_stays_fixed(name, data):
    with parsers.opened(name) as (feed, _):
        feed(data)
