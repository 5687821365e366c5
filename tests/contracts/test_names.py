import re

from hypothesis import given
from hypothesis import strategies as st

from netmesh.contracts.names import TOOL_ID_PATTERN, pinned_names, tool_id


def test_names_match_the_original():
    assert tool_id("getWeather") == "getweather_ddae4e"
    assert tool_id("acme/web.search-2") == "acme/web.search-2"
    assert tool_id("a/../b") == "a____b_20cd3a"
    assert tool_id("/a") == "_a_9b4e45"
    assert tool_id("İx") == "_x_9da3d3"
    cap_id = "5691133029820743352/echo"
    assert pinned_names([cap_id]) == {"5691133029820743352_echo_04c359": cap_id}


def test_names_that_look_alike_get_distinct_ids():
    names = ["a_b", "a:b", "a b", "A_b", "a_b\n", "x" * 200, "x" * 201, "x" * 202]
    assert len({tool_id(name) for name in names}) == len(names)


@given(st.text(min_size=1) | st.text(min_size=190, max_size=260))
def test_every_name_has_a_valid_id(name):
    assert re.match(TOOL_ID_PATTERN, tool_id(name))


@given(st.sets(st.text(max_size=90)))
def test_pinned_names_are_valid_in_hosts(cap_ids):
    names = pinned_names(cap_ids)
    assert set(names.values()) == cap_ids
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name) for name in names)


def test_a_long_name_loses_its_node_id_first_and_leaves_room_for_a_hosts_prefix():
    tools = ["a.b", tool_id("a:b"), "x" * 80, "list_" + "y" * 44, "get_the_current_time"]
    cap_ids = [f"{node}/time/{tool}" for node in (2**63, 2**63 + 1) for tool in tools]
    names = pinned_names(cap_ids)
    assert len(names) == len(cap_ids)
    assert all(pinned_names([cap_id]) == {name: cap_id} for name, cap_id in names.items())
    assert max(len(f"mcp__net-mesh__{name}") for name in names) <= 64
    assert sum(name.startswith("time_get_the_current_time_") for name in names) == 2


def test_pinned_names_stay_distinct_when_their_hashes_collide():
    cap_ids = [f"1/{'x' * 60}{n}" for n in range(12_000)]
    alone = {next(iter(pinned_names([cap_id]))) for cap_id in cap_ids}
    assert len(alone) < len(cap_ids)
    assert len(pinned_names(cap_ids)) == len(cap_ids)
