"""The official SDK as the host, in both eras, against servers of both eras."""

import asyncio

import pytest
from mcp import Client, StdioServerParameters

from netmesh.contracts.names import pinned_names


def connect(bridge, provider, mode, **options):
    command, *args = bridge.serve_argv(provider)
    server = StdioServerParameters(command=command, args=args, env=bridge.cli.env)
    return Client(server, mode=mode, **options)


@pytest.mark.parametrize(
    ("era", "mode", "revision"),
    [("modern", "legacy", "2025-11-25"), ("legacy", "auto", "2026-07-28")],
)
async def test_it_searches_is_refused_and_calls(bridge, era, mode, revision):
    provider = bridge.wrap(server=["--era", era])
    echo = provider.cap("echo")
    call = {"cap_id": echo, "arguments": {"message": "hi"}}
    async with connect(bridge, provider, mode) as client:
        assert (client.protocol_version, client.server_info.name) == (revision, "net")
        assert len((await client.list_tools()).tools) == 5
        found = await client.call_tool("net_search_capabilities", {"query": "echo"})
        assert found.structured_content["capabilities"][0]["cap_id"] == echo
        assert (await client.call_tool("net_invoke_capability", call)).is_error
        bridge.pins.approve(echo)
        answer = await client.call_tool("net_invoke_capability", call)
        assert (answer.is_error, answer.content[0].text) == (False, "hi")
        assert "fixture" not in str(answer.meta)
    assert len(provider.invocations()) == 1


async def test_a_modern_listener_hears_of_a_new_pin(bridge):
    provider = bridge.wrap()
    async with connect(bridge, provider, "auto") as client:
        async with client.listen(tools_list_changed=True) as events:
            bridge.pins.approve(provider.cap("echo"))
            await asyncio.wait_for(anext(aiter(events)), 30)
        [tool] = (await client.list_tools()).tools[5:]
        assert [tool.name] == list(pinned_names([provider.cap("echo")]))
