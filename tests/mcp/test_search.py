"""Ranked search, and what a host pays for many tools."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.cap_id import ToolKey
from netmesh.contracts.names import tool_id
from netmesh.contracts.tool import Tool
from netmesh.services.catalog_index import Capability
from netmesh.services.word_index import WordIndex
from tests.support.managed import managed
from tests.support.mcp_mesh import agent, shop


def capability(server, name, description):
    key = ToolKey(bytes(32), server, tool_id(name))
    fixed = {"version": "1", "compat_tier": "test", "input_schema": {}}
    tool = Tool(tool_id=key.tool_id, server=server, name=name, description=description, **fixed)
    return Capability(key.cap_id, key, tool, None, "laptop")


TOOLS = [
    capability("files", "read_file", "Return the contents of a file."),
    capability("files", "read_file_lines", "Read some lines of a file."),
    capability("files", "list_directory", "List the files in a folder."),
    capability("git", "log", "Show the commits of a repository."),
    capability("sky", "getWeather", "A digital forecast for the city. 查询天气预报"),
    capability("sky", "acme/web.search", "Search the Straße."),
]


def index_of(tools):
    index = WordIndex()
    index.replace(1, tools)
    return index


def found(index, query, offset=0, limit=None):
    return [each.tool.name for each in index.search(query, offset, limit, {}).page]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("read file", ["read_file", "read_file_lines", "list_directory"]),
        ("lines to READ", ["read_file_lines", "read_file"]),
        ("what is the weather in Tokyo?", ["getWeather"]),
        ("get_weather", ["getWeather"]),
        ("listing directories", ["list_directory"]),
        ("git", ["log"]),
        ("commit", ["log"]),
        ("天气", ["getWeather"]),
        ("STRASSE", ["acme/web.search"]),
        ("files/read_file", ["read_file"]),
        (TOOLS[5].cap_id, ["acme/web.search"]),
        (TOOLS[5].key.short_id, ["acme/web.search"]),
        ("the unknown", []),
        (".*", []),
    ],
)
def test_the_best_match_comes_first(query, names):
    assert found(index_of(TOOLS), query) == names


TEXTS = st.lists(st.sampled_from(["read", "reads", "file", "a", "Ünï", "/", "_"])).map(" ".join)
LISTS = st.dictionaries(st.sampled_from(["read", "file", "readFile", "_"]), TEXTS).map(
    lambda tools: [capability("s", name, text) for name, text in tools.items()]
)


@given(LISTS, LISTS, TEXTS | st.text())
def test_an_updated_index_pages_through_what_a_new_one_finds(before, after, query):
    index = index_of(before)
    found(index, query)
    index.replace(1, after)
    paged = [name for offset in range(5) for name in found(index, query, offset, 1)]
    assert paged == found(index_of(after), query)


@managed
async def test_a_thousand_tools_cost_a_host_only_the_meta_tools(site):
    await site.operator()
    provider = await shop(site, "m", "big", *(f"tool_{number}" for number in range(1000)))
    user = await agent(site)
    assert len(await user.toolbox.definitions()) == 5
    first = await user.search("tool 417")
    assert (len(first["capabilities"]), first["total"], first["next_offset"]) == (25, 1000, 25)
    assert first["capabilities"][0]["name"] == "tool_417"

    names, page = [], {"next_offset": 0}
    while "next_offset" in page:
        page = await user.search("big", limit=200, offset=page["next_offset"])
        names += [row["name"] for row in page["capabilities"]]
    assert len(names) == len(set(names)) == 1000
    for paging in ({"limit": 0}, {"limit": 201}, {"limit": "5"}, {"offset": -1}):
        assert repr(*paging) in await user.call("net_search_capabilities", query="", **paging)

    await provider.mesh.__aexit__()
    await asyncio.sleep(1)
    assert await user.ids("tool") == []


def test_cap_search_ranks_and_pages(bridge):
    provider = bridge.wrap()
    target = bridge.flags("consumer", provider)
    first, second = (
        bridge.cli.json("cap", "search", "test echo", *paging, *target)
        for paging in (["--limit", "2"], ["--limit", "1", "--offset", "1"])
    )
    assert (first[0]["cap_id"], first[1:]) == (provider.cap("echo"), second)
