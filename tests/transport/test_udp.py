"""Nodes on real loopback sockets."""

import asyncio
import dataclasses
import os
import socket

import pytest

from netmesh import Access, ConnectError, Mesh
from netmesh.base.address import HostPort
from netmesh.base.limits import MAX_MESSAGE
from netmesh.transport.udp import UdpNetwork

PSK = os.urandom(32)


async def echo(request):
    return request


def serving(**options):
    mesh = Mesh(psk=PSK, **options)
    mesh.serve("echo", echo, access=Access.PUBLIC)
    return mesh


def at(mesh, host):
    return dataclasses.replace(mesh.contact, address=HostPort(host, mesh.contact.address.port))


@pytest.mark.parametrize(
    ("listen", "host", "bind"),
    [
        ("127.0.0.1:0", "127.0.0.1", "127.0.0.1:0"),
        ("127.0.0.1:0", "127.0.0.1", None),
        ("127.0.0.1:0", "localhost", None),
        ("[::1]:0", "::1", "[::1]:0"),
        ("[::1]:0", "::1", None),
        (None, "::", None),
        (None, "127.0.0.1", "127.0.0.1:0"),
        ("0.0.0.0:0", "0.0.0.0", "127.0.0.1:0"),
    ],
)
async def test_both_ip_versions_and_names_work(listen, host, bind):
    async with serving(bind=listen) as provider, Mesh(psk=PSK, bind=bind) as caller:
        peer = await caller.connect(at(provider, host))
        for body in (b"hello", os.urandom(500_000)):
            assert await peer.call("echo", body) == body


@pytest.mark.parametrize("listen", [None, "0.0.0.0:0"])
async def test_a_wildcard_socket_answers_from_the_address_that_was_dialed(listen):
    async with serving(bind=listen) as provider, Mesh(psk=PSK, bind="127.0.0.1:0") as caller:
        peer = await caller.connect(at(provider, "127.0.0.77"))
        await peer.call("echo", bytes(100_000))
        assert peer._link.connection.path.address[0] == "127.0.0.77"


@pytest.mark.parametrize("offload", [(True, False), (False, True), (False, False)])
async def test_plain_sends_and_offloaded_ones_understand_each_other(offload):
    one, other = (UdpNetwork(offload=enabled) for enabled in offload)
    async with (
        serving(bind="127.0.0.1:0", network=one) as provider,
        Mesh(psk=PSK, network=other) as caller,
    ):
        body = os.urandom(3_000_000)
        assert await (await caller.connect(provider.contact)).call("echo", body) == body


async def test_the_largest_message_crosses_in_both_directions():
    async with serving(bind="127.0.0.1:0") as provider, Mesh(psk=PSK) as caller:
        body = os.urandom(MAX_MESSAGE)
        assert await (await caller.connect(provider.contact)).call("echo", body) == body


@pytest.mark.parametrize(
    ("bind", "host", "cause"),
    [("127.0.0.1:0", "::1", "wrong IP version"), ("[::1]:0", "127.0.0.1", "wrong IP version")],
)
async def test_a_bind_that_cannot_reach_the_peer_is_named(bind, host, cause):
    async with Mesh(psk=PSK, bind=bind) as mesh:
        with pytest.raises(ConnectError, match=cause):
            await mesh.connect(at(mesh, host))


async def test_a_port_in_use_is_named():
    async with Mesh(psk=PSK, bind="127.0.0.1:0") as first:
        with pytest.raises(ConnectError, match=r"cannot bind 127.*already in use"):
            await Mesh(psk=PSK, bind=str(first.contact.address)).__aenter__()


async def test_stray_datagrams_of_any_size_are_counted():
    async with serving(bind="127.0.0.1:0") as provider, Mesh(psk=PSK) as caller:
        peer = await caller.connect(provider.contact)
        with socket.socket(type=socket.SOCK_DGRAM) as stranger:
            for size in (0, 1, 15, 16, 1200, 9000, 65_507):
                stranger.sendto(bytes(size), provider.contact.address)
        assert await peer.call("echo", b"still") == b"still"
        assert provider.stats.drops == {"malformed": 3, "unknown_version": 4}


async def test_a_full_send_buffer_delays_datagrams_and_keeps_their_order():
    class Congested(socket.socket):
        refusals = 3

        def sendmsg(self, *arguments):
            self.refusals -= 1
            if self.refusals >= 0:
                raise BlockingIOError
            return super().sendmsg(*arguments)

    received = asyncio.Queue()
    udp = UdpNetwork().open(HostPort("127.0.0.1", 0), lambda train, *_: received.put_nowait(train))
    udp._socket = Congested(fileno=udp._socket.detach())
    udp._socket.setblocking(False)
    for datagram in (b"a", b"b", b"c"):
        udp.send(datagram, 1200, udp.route(udp.local))
    assert [await received.get() for _ in range(3)] == [b"a", b"b", b"c"]
    udp.close()
