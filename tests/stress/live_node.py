"""Fuzz targets that need a running node: an operator, with its relay, on the simulated network.

No input may raise an exception in it or make it log an error. The sound inputs are what a device
sent while it joined and made its first calls.
"""

import asyncio
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from unittest import mock

from netmesh import Access
from netmesh.protocol.connection import Connection
from netmesh.rpc.link import Link
from netmesh.transport.simulator import Simulator
from netmesh.wire import datagram
from netmesh.wire import frames as wire
from tests.stress.runs import no_error_logged
from tests.support.managed import Site
from tests.support.sim import PORT, World

TARGETS = ("datagrams", "records", "frames", "requests")

_BETWEEN = b"\xc1\xc1"
"""Parts the messages of one input. MessagePack never starts a value with it."""
_STRANGER = ("10.6.6.6", 666)


class _Owner:
    """Of a connection whose answers go nowhere."""

    def __init__(self, candidates):
        self.candidates = candidates
        self.transmit = self.wake = self.hurry = self.forget = lambda *_: None


class _Node:
    def __init__(self, site, errors):
        self._site, self._errors = site, errors
        self._datagrams = site.world.record()

    async def begin(self):
        with _watching(Connection, "receive") as receive, _watching(Link, "deliver") as deliver:
            await self._converse()
        self._site.net.observer = None
        self._records = [each.args[2] for each in receive.call_args_list]
        self._batches = [each.args[2] for each in deliver.call_args_list if not each.args[1]]

    async def _converse(self):
        site = self._site
        self._node = await site.operator()
        self._node.serve_stream("first", lambda stream: anext(stream, None), access=Access.PUBLIC)
        await site.publish(self._node)
        device = await site.publish(await site.device("device", endpoint="e"), "device")
        peer = await device.find("echo")
        await peer.call("echo", bytes(3000))
        async with peer.stream("first") as stream:
            await stream.send(b"item")
        self._session = list(self._node.switchboard.links)[-1].session
        await device.__aexit__()

    def datagrams(self):
        node = self._node
        socket, mac_key = node.network.sockets[PORT], node._credentials.mac_key

        async def feed(data):
            size, train = int.from_bytes(data[:1]) * 8 or len(data), data[1:]
            signed = train + datagram.mac(mac_key, train)
            if train:
                socket.receive(train, min(size, len(train)), _STRANGER)
                socket.receive(signed, len(signed), _STRANGER)
            await self._settle()

        sent = [each for each, _, _ in self._datagrams]
        return feed, [b"\0" + each[:end] for each in sent for end in (None, -datagram.MAC_SIZE)]

    def records(self):
        async def feed(data):
            async with self._link() as link:
                for number, record in enumerate(data.split(_BETWEEN), 1):
                    if not link.connection.is_closed:
                        link.connection.receive(number, record, _STRANGER, self._site.now())

        return feed, [*self._records, _BETWEEN.join(self._records[:4])]

    def frames(self):
        async def feed(data):
            async with self._link() as link:
                self._send(link, data.split(_BETWEEN))

        return feed, [*self._batches, _BETWEEN.join(self._batches[-6:])]

    def requests(self):
        """The first byte picks one of the operator's own services."""
        services = sorted(self._node.gate._services.items())
        services = [(name, each.streams) for name, each in services if "netmesh" in name]
        numbers = {name: number for number, (name, _) in enumerate(services)}

        async def feed(data):
            name, streams = services[int.from_bytes(data[:1]) % len(services)]
            batch = [wire.Call(2, data[1:], name, 0)]
            if streams:
                batch = [wire.Open(2, b"", name, 0), wire.Item(2, data[1:], 0)]
            async with self._link() as link:
                self._send(link, [wire.encode(batch)])

        sound, names = [bytes([number]) + b"\x80" for number in numbers.values()], {}
        for frame in (each for batch in self._batches for each in wire.decode_batch(batch)):
            if isinstance(frame, wire.Call):
                names[frame.call] = frame.service
            if frame.body and names.get(frame.call) in numbers:
                sound.append(bytes([numbers[names[frame.call]]]) + frame.body)
        return feed, sound

    def _send(self, link, batches):
        for number, batch in enumerate(batches):
            plain = wire.encode((0, 0, b"", [(number, len(batch), 0, b"", batch)], 0, b""))
            if not link.connection.is_closed:
                link.connection.receive(number + 1, plain, _STRANGER, self._site.now())

    @asynccontextmanager
    async def _link(self):
        """A new connection from the device, past its handshake."""
        board, now = self._node.switchboard, self._site.now()
        owner = _Owner(board.driver.router)
        connection = Connection(owner, self._session, _STRANGER, now, dialed=False)
        connection.attach(link := board._accept(connection))
        yield link
        await self._settle()
        if not connection.is_closed:
            connection.flush(now)
        connection.abandon("the input has ended")
        await self._settle()

    async def _settle(self):
        await asyncio.sleep(0)
        assert not self._errors, self._errors


def _watching(kind, method):
    return mock.patch.object(kind, method, autospec=True, side_effect=getattr(kind, method))


@contextmanager
def opened(name):
    world = World(simulator := Simulator())
    with (
        tempfile.TemporaryDirectory() as root,
        no_error_logged() as errors,
        asyncio.Runner(loop_factory=lambda: simulator.loop) as runner,
    ):
        try:
            runner.run((node := _Node(Site(world, Path(root)), errors)).begin())
            feed, sound = getattr(node, name)()
            yield lambda data: simulator.loop.run_until_complete(feed(data)), sound
        finally:
            runner.run(world.aclose())
