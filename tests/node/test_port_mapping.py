import asyncio
import struct

import pytest

from netmesh.node.operator import Operator
from netmesh.node.port_mapping import ROUTER_VARIABLE, mapped_ports


class Router(asyncio.DatagramProtocol):
    """Maps every port to 4000, for one second at a time."""

    def __init__(self):
        self.mappings, self.requests = {}, asyncio.Queue()
        self.outside, self.result = bytes([127, 0, 0, 9]), 0

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, request, source):
        body = self.outside
        if request[1]:
            port, wanted, seconds = struct.unpack(">4xHHI", request)
            self.mappings[request[1]] = port if seconds else None
            self.requests.put_nowait(wanted)
            body = struct.pack(">HHI", port, 4000, min(seconds, 1))
        head = struct.pack(">BBHI", 0, request[1] | 128, self.result, 1)
        self.transport.sendto(head + body, source)


@pytest.fixture
async def router(monkeypatch):
    loop = asyncio.get_running_loop()
    transport, router = await loop.create_datagram_endpoint(Router, local_addr=("127.0.0.1", 0))
    monkeypatch.setenv(ROUTER_VARIABLE, "{}:{}".format(*transport.get_extra_info("sockname")))
    yield router
    transport.close()


@pytest.fixture
async def operator(tmp_path):
    async with Operator(tmp_path, bind="127.0.0.1:0") as operator:
        yield operator


async def test_a_mapping_goes_into_invitations_is_renewed_and_is_released(router, operator):
    port = operator.contact.address.port
    async with mapped_ports(operator) as mapping:
        assert router.mappings == {1: port, 2: port}
        assert set(mapping.report().values()) == {"active", "127.0.0.9:4000"}
        assert operator.invite().invitation.door.addresses[0] == "127.0.0.9:4000"

        router.outside = bytes([127, 0, 0, 10])
        wanted = [await router.requests.get() for _ in range(5)]
        assert wanted == [port, 4000, 4000, 4000, 4000]
        assert operator.issuer.addresses == ("127.0.0.10:4000", f"127.0.0.1:{port}")
    assert router.mappings == {1: None, 2: None}


@pytest.mark.parametrize("reason", ["turned off", "does not answer"])
async def test_a_router_that_will_not_is_only_a_warning(router, operator, reason, caplog):
    router.result = 2
    if reason == "does not answer":
        router.outside, router.result = b"short", 0
    async with mapped_ports(operator) as mapping:
        assert reason in mapping.report()["port_mapping"]
        assert mapping.report()["mapped_udp"] is None
    assert reason in caplog.text
