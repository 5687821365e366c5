import asyncio
import socket

import pytest

from netmesh.base.address import HostPort
from netmesh.base.loops import new_event_loop
from netmesh.transport.udp import UdpNetwork


@pytest.mark.parametrize("loop_factory", [new_event_loop, asyncio.new_event_loop])
def test_a_pipe_whose_dial_is_cancelled_as_it_opens_is_lost_once(loop_factory):
    opened, lost = [], []

    async def main(port):
        class User:
            def opened(self, pipe):
                opened.append(pipe)
                dial.cancel()

            def lost(self, pipe):
                lost.append(pipe)

        dial = asyncio.create_task(UdpNetwork().dial(HostPort("127.0.0.1", port), User()))
        await asyncio.wait([dial])
        await asyncio.sleep(0.05)
        opened[0].send(b"late", 4)
        opened[0].close()
        assert lost == opened

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        asyncio.Runner(loop_factory=loop_factory) as runner,
    ):
        runner.run(main(listener.getsockname()[1]))
