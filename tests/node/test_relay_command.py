"""`relay serve` as a process, on real UDP and TCP sockets."""

import asyncio
import contextlib
import json
import os
import socket

import pytest

from netmesh import Access, ConnectError, Mesh
from netmesh.base.address import HostPort
from netmesh.node.joining import join
from netmesh.node.operator import Operator
from netmesh.store.state_dir import StateDir, ensure_identity
from netmesh.transport.udp import UdpNetwork
from tests.support.cli import Cli


class Firewalled(UdpNetwork):
    """Sends datagrams only to the given ports."""

    def __init__(self, *ports):
        super().__init__()
        self.ports = ports

    def open(self, bind, receive):
        opened = super().open(bind or HostPort("127.0.0.1", 0), receive)
        send = opened.send
        opened.send = lambda train, size, to: to[1] in self.ports and send(train, size, to)
        return opened


@pytest.fixture
def relay(tmp_path):
    cli = Cli(tmp_path)
    issuer = ensure_identity(StateDir(tmp_path / "operator").issuer_path).entity_id
    cli.write("issuers", f"\ufeff# ours\r\n {issuer.hex().upper()} \r\n", 0o644)
    command = ("relay", "serve", "--bind", "127.0.0.1:0", "--allow-issuer", "file:issuers")
    with cli.start(*command) as process:
        process.place = HostPort.parse(json.loads(process.stdout.readline())["relay"])
        yield process
        process.kill()


@contextlib.asynccontextmanager
async def operator(directory, relay):
    """It advertises a port that leads nowhere, so only the relay leads to it."""
    with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        nowhere = HostPort("127.0.0.1", UdpNetwork().free_port("127.0.0.1"))
        stream.bind(nowhere)
        datagrams.bind(nowhere)
        options = {"bind": "127.0.0.1:0", "relays": [relay.place], "public_addr": nowhere}
        async with Operator(directory, **options) as node:
            yield node


@pytest.mark.parametrize("path", ["relay", "relay_tcp"])
async def test_a_device_joins_and_calls_through_the_relay(tmp_path, relay, path):
    network = Firewalled(relay.place.port) if path == "relay" else Firewalled()
    async with operator(tmp_path / "operator", relay) as node:
        node.serve("echo", lambda request: asyncio.sleep(0, request), access=Access.PUBLIC)
        await node.announce("echo", Access.PUBLIC)
        with socket.create_connection(relay.place) as stray:
            stray.sendall(b"\xff\xff\x00\x00GET / HTTP/1.1\r\n\r\n")
            assert stray.recv(1) == b""

        await join(StateDir(tmp_path / "device"), node.invite(), network)
        async with Mesh.joined(tmp_path / "device", network=network) as device:
            peer, large = await device.find("echo"), os.urandom(5_000_000)
            assert await peer.call("echo", large) == large
            assert peer.path == path

    relay.terminate()
    totals = json.loads(relay.stdout.readline())
    assert (relay.wait(), totals["event"]) == (0, "stopped")
    assert totals["forwarded_bytes"] > 10_000_000


async def test_another_mesh_is_told_why_it_is_not_served(tmp_path, relay):
    async with operator(tmp_path / "other", relay) as node:
        with pytest.raises(ConnectError, match="does not serve this mesh"):
            await join(StateDir(tmp_path / "device"), node.invite(), Firewalled(), wait=0)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--allow-issuer", "file:empty"], 2, "names no issuer"),
        (["--allow-issuer", ""], 2, "64 hex digits"),
        (["--allow-issuer", "file:bad"], 2, "bad, line 2"),
        (["--max-registrations", "0"], 2, "above 0"),
        ([], 6, "Address already in use"),
    ],
)
def test_bad_settings_are_named(tmp_path, flags, code, message):
    cli = Cli(tmp_path)
    cli.write("empty", "# nobody\n")
    cli.write("bad", "\nnot a key\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli.run("relay", "serve", "--bind", f"127.0.0.1:{taken.getsockname()[1]}", *flags)
    assert (result.code, message in result.err) == (code, True), result.err
