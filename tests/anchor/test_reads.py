"""`anchor ls` and `anchor stats`, against nodes that serve an anchor's status."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from netmesh import Mesh
from netmesh.anchor.status import serve_status
from netmesh.base.ids import format_id
from tests.cli.nodes import Nodes
from tests.support.cli import PSK
from tests.support.forked import ForkedCli, fork_server

CONTACT = {"rtc_addr": "192.0.2.1:7443", "rtc_bootstrap": "https://a.test", "noise_pubkey": "ab"}
COUNTERS = {"ice_attempted": 4, "ice_direct": 3, "ice_relayed": 1, "peers": 2}


@pytest.fixture(scope="module")
def server():
    with fork_server("netmesh.node.managed") as started:
        yield started


@pytest.fixture
def cli(tmp_path, server):
    return ForkedCli(tmp_path, server)


@pytest.fixture
def run(cli):
    return lambda line: asyncio.to_thread(cli.run, "anchor", *line.split())


async def test_a_member_reads_the_anchors_that_are_online(cli, run, tmp_path):
    async def start(name, counters):
        mesh = await stack.enter_async_context(Mesh.joined(tmp_path / name, bind="127.0.0.1:0"))
        await stack.enter_async_context(serve_status(mesh, lambda: CONTACT, lambda: counters))
        return format_id(mesh.identity.node_id)

    with Nodes(cli) as nodes:
        nodes.operator()
        assert nodes.join("other", nodes.invite()["token"]).code == 0
        assert (await run("ls --joined op")).json() == []
        assert (await run("stats --joined op")).code == 3
        async with AsyncExitStack() as stack:
            first = await start("other", COUNTERS)
            assert (await run("ls --joined op")).json() == [{"node": first, **CONTACT}]
            stats = (await run("stats --joined op")).json()
            assert stats.items() >= {"node": first, "ice_direct_ratio": 0.75, **COUNTERS}.items()
            second = await start("op", {})
            unsure = await run("stats --joined op")
            assert (unsure.code, first in unsure.err, second in unsure.err) == (2, True, True)
            idle = (await run(f"stats --joined op --from {second}")).json()
            assert (idle["node"], idle["ice_direct_ratio"]) == (second, None)


async def test_the_attached_peer_is_listed_only_if_it_is_an_anchor(run):
    async with Mesh(bind="127.0.0.1:0", psk=bytes.fromhex(PSK)) as mesh:
        peer = mesh.contact
        flags = (
            f"--node-addr {peer.address} --node-id {peer.node_id} "
            f"--node-pubkey {peer.noise_key.hex()} --psk-hex {PSK}"
        )
        assert (await run(f"ls {flags}")).json() == []
        async with serve_status(mesh, lambda: CONTACT, lambda: COUNTERS):
            assert (await run(f"ls {flags}")).json() == [
                {"node": format_id(peer.node_id), **CONTACT}
            ]
