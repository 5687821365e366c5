import json

import pytest

from netmesh.cli.options import FORMATS
from netmesh.cli.output import Output

ITEM = {"id": 2**64 - 1, "text": "a\n]\x1b", "tags": [], "created_ns": 1_700_000_000 * 10**9}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("count", [0, 1, 501])
def test_an_iterator_prints_as_its_list_does(capsys, format, count):
    items = [ITEM] * count
    Output(format).show(iter(items))
    streamed = capsys.readouterr().out.splitlines()
    Output(format).show(items)
    whole = capsys.readouterr().out.splitlines()
    if format == "table" and count > 500:
        whole[502:502] = ["", *whole[:2]]
    assert streamed == whole


@pytest.mark.parametrize("format", FORMATS)
def test_items_are_printed_before_the_last_is_made(capsys, format):
    def items():
        yield from [{"id": 1}] * 500
        assert capsys.readouterr().out.count("1") == 500
        yield {"id": 2}

    Output(format).show(items())
    assert "2" in capsys.readouterr().out


def test_a_large_item_is_not_held_and_a_list_cut_short_does_not_parse(capsys):
    def items():
        yield "x" * 2**20
        raise OSError

    with pytest.raises(OSError, match=r"^$"):
        Output("json").show(items())
    printed = capsys.readouterr().out
    assert len(printed) > 2**20
    with pytest.raises(json.JSONDecodeError):
        json.loads(printed)


def test_people_see_nanoseconds_as_a_date(capsys):
    Output("text").show(ITEM)
    assert "created: 2023-11-14T22:13:20Z" in capsys.readouterr().out
