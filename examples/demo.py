"""Publish a real MCP server on one node, and call it from another with the official MCP client."""

import asyncio
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

NET_MESH = str(Path(sys.executable).with_name("net-mesh"))


def net_mesh(env, *args):
    return json.loads(subprocess.check_output([NET_MESH, *args], env=env))


async def consume(env, flags):
    bridge = StdioServerParameters(command=NET_MESH, args=["mcp", "serve", *flags], env=env)
    async with Client(bridge) as host:
        found = await host.call_tool("net_search_capabilities", {"query": "current time"})
        cap_id = found.structured_content["capabilities"][0]["cap_id"]
        print(f"\n2. An MCP host on a second node finds {cap_id}")

        call = {"cap_id": cap_id, "arguments": {"timezone": "Asia/Tokyo"}}
        refusal = await host.call_tool("net_invoke_capability", call)
        assert refusal.is_error
        print(f"\n3. Without a pin, the call is refused:\n{refusal.content[0].text}")

        net_mesh(env, "mcp", "pin", "approve", cap_id)
        print("\n4. The user runs that command.")

        answer = await host.call_tool("net_invoke_capability", call)
        assert not answer.is_error, answer.content
        print(f"\n5. The same call now gets its answer:\n{answer.content[0].text}")


def main(home):
    # Keys, configuration and pins all stay in the temporary directory.
    env = {"HOME": home, "XDG_CONFIG_HOME": home, "XDG_DATA_HOME": home}
    psk = Path(home, "mesh.psk")
    psk.touch(0o600)
    psk.write_text(secrets.token_hex(32))
    provider = net_mesh(env, "identity", "generate")
    consumer = net_mesh(env, "identity", "generate")

    wrap = [
        *(NET_MESH, "wrap", "time", "--listen"),
        *("--identity", provider["path"], "--psk-from", f"file:{psk}"),
        *("--allow", consumer["operator_id_hex"]),
        *("--", sys.executable, "-m", "mcp_server_time"),
    ]
    with subprocess.Popen(wrap, env=env, stdout=subprocess.PIPE) as publisher:
        try:
            wrapped = json.loads(publisher.stdout.readline() or sys.exit("wrap did not start"))
            node = wrapped["connection"]
            print(f"1. A node at {node['bind']} publishes {', '.join(wrapped['tools'])}")
            flags = [
                *("--identity", consumer["path"], "--psk-from", f"file:{psk}"),
                *("--node-addr", node["bind"], "--node-id", node["node_id"]),
                *("--node-pubkey", node["node_pubkey"]),
            ]
            asyncio.run(consume(env, flags))
        finally:
            publisher.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(directory)
