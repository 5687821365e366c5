"""`net-mesh serve`, and native and wrapped tools reached through each other's interfaces."""

import json

import pytest

from netmesh import Mesh, RpcError
from tests.cli.nodes import Nodes
from tests.support.cli import PSK
from tests.support.mcp import text_of

SHOP = '''
import os
from collections.abc import AsyncIterator
from netmesh import tool

print("loading")

@tool
def stock(item: str) -> dict[str, int]:
    """How many there are."""
    print("asked")
    return {item: int(os.environ.get("STOCK", 3))}

@tool
async def count(up_to: int) -> AsyncIterator[int]:
    for number in range(up_to):
        yield number

def unmarked() -> str: ...
'''


def test_hosts_and_the_command_line_reach_functions(bridge):
    bridge.cli.write("shop.py", SHOP)
    provider = bridge.serve_functions("shop", "--env", "STOCK=7").await_ready()
    assert provider.wrapped["tools"] == ["count", "stock"]
    for name in provider.wrapped["tools"]:
        bridge.pins.approve(provider.cap(name))
    host = bridge.serve(provider)
    [found] = host.search("how many")
    assert (found["cap_id"], found["compat_tier"]) == (provider.cap("stock"), "native")
    result = host.invoke(provider.cap("stock"), item="bolt")
    assert result["structuredContent"] == json.loads(text_of(result)) == {"bolt": 7}
    assert text_of(host.invoke(provider.cap("count"), up_to=3)) == "[0,1,2]"
    refusal = host.invoke(provider.cap("stock"), item="bolt", colour="red")
    assert refusal["isError"]
    assert "colour" in text_of(refusal)

    call = ("call", "shop/stock", "--args", '{"item": "nut"}')
    answer = bridge.cli.json(*call, *bridge.flags("consumer", provider))
    assert answer["structuredContent"] == {"nut": 7}
    assert bridge.cli.run(*call, *bridge.flags("stranger", provider)).code == 5
    provider.process.terminate()
    assert (provider.next(), provider.wait()) == (None, 0)
    assert provider.stderr.count("asked") == 2


@pytest.mark.parametrize(
    ("source", "code", "cause"),
    [
        ("absent:tools", 2, "no module 'absent'"),
        ("shop.py:absent", 2, "has no 'absent'"),
        ("json", 2, "rename the file"),
        ("broken", 3, "raised ModuleNotFoundError"),
    ],
)
def test_a_source_that_cannot_be_served(bridge, source, code, cause):
    for name, text in {"shop": SHOP, "json": SHOP, "broken": "import absent"}.items():
        bridge.cli.write(f"{name}.py", text)
    provider = bridge.serve_functions(source)
    assert (provider.next(), provider.wait()) == (None, code)
    assert cause in provider.stderr


async def test_the_sdk_reaches_wrapped_tools(bridge):
    provider = bridge.wrap()
    link = provider.connection
    async with Mesh(psk=bytes.fromhex(PSK), identity=bridge.identity("consumer")) as mesh:
        peer = await mesh.connect(f"{link['node_id']}@{link['bind']}#{link['node_pubkey']}")
        result = await mesh.tools(peer).call("echo", {"message": "hello"})
        assert "hello" in json.dumps(result)
        with pytest.raises(RpcError, match="0x8001"):
            await mesh.tools(peer).call("reject")
        assert await mesh.tools(peer).call("mirror", {"a": [1]}) == {"a": [1]}


def test_a_services_file_lists_functions(bridge):
    cli = bridge.cli
    cli.write("conf/shop.py", SHOP)
    entries = {"store": {"python": "shop:stock"}, "bad": {"python": "shop", "env": {"A": "b"}}}
    services = cli.write("conf/services.json", json.dumps({"mcpServers": entries}))
    with Nodes(cli) as nodes:
        node = nodes.operator("--services", services)
        events = {each["name"]: each for each in (node.next(), node.next())}
        assert events["store"]["tools"] == ["stock"]
        assert 'takes no "command"' in events["bad"]["error"]
        answer = cli.json("call", "store/stock", "--args", '{"item": "a"}', "--joined", "op")
        assert answer["structuredContent"] == {"a": 3}
