"""The TCP forwarder. It runs on one event loop, and holds data back where a network loses it."""

import asyncio
import contextlib
import socket
from collections.abc import Coroutine

from netmesh_harness.processes.addresses import Address, Addresses
from netmesh_harness.processes.conditions import Conditions
from netmesh_harness.topology import Topology

_SEGMENT = 1460
_RETRANSMISSION = 0.05
_WINDOW = 1024
"""Segments that may be under way at once, across a delay."""


class StreamForwarder:
    def __init__(self, topology: Topology, addresses: Addresses, conditions: Conditions) -> None:
        self._topology = topology
        self._addresses = addresses
        self._conditions = conditions
        self._listeners: dict[Address, socket.socket] = {}
        self._tasks: dict[asyncio.Task[None], tuple[str, ...]] = {}
        """Each with the hosts whose addresses it uses."""

    def expose(self, host: str, port: int) -> None:
        address = (self._addresses.outer[host], port)
        if address not in self._listeners:
            listener = self._listeners[address] = socket.create_server(address)
            listener.setblocking(False)
            self._spawn(self._accept(listener, host, port), listener, host)

    async def close(self, host: str) -> None:
        tasks = [task for task, hosts in self._tasks.items() if host in hosts]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[None, None, None], owned: socket.socket, *hosts: str) -> None:
        task = asyncio.create_task(work)
        self._tasks[task] = hosts
        task.add_done_callback(self._tasks.pop)
        task.add_done_callback(lambda _: owned.close())

    async def _accept(self, listener: socket.socket, host: str, port: int) -> None:
        nat = self._topology.nat_of(host)
        while True:
            client, source = await asyncio.get_running_loop().sock_accept(listener)
            sender = self._addresses.sender("tcp", source)
            if sender and nat in (None, self._topology.nat_of(sender)):
                ip = self._addresses.outer[sender] if nat else self._addresses.public(sender)
                self._spawn(self._splice(client, ip, sender, host, port), client, sender, host)
            else:
                client.close()

    async def _splice(
        self, client: socket.socket, ip: str, sender: str, host: str, port: int
    ) -> None:
        for pair in ((sender, host), (host, sender)):
            await self._cross(pair, 0)
            await asyncio.sleep(self._conditions.latency(pair))
        with socket.socket() as server, contextlib.suppress(OSError):
            server.setblocking(False)
            server.bind((ip, 0))
            inside = (self._addresses.inner[host], port)
            await asyncio.get_running_loop().sock_connect(server, inside)
            await asyncio.gather(
                self._pump(client, server, (sender, host)),
                self._pump(server, client, (host, sender)),
            )

    async def _pump(
        self, source: socket.socket, sink: socket.socket, pair: tuple[str, str]
    ) -> None:
        loop = asyncio.get_running_loop()
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_WINDOW)
        async with asyncio.TaskGroup() as group:
            taking = group.create_task(self._take(source, pair, under_way))
            with contextlib.suppress(OSError):
                while True:
                    due, data = await under_way.get()
                    await asyncio.sleep(due - loop.time())
                    if not data:
                        break
                    await loop.sock_sendall(sink, data)
            taking.cancel()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    async def _take(
        self,
        source: socket.socket,
        pair: tuple[str, str],
        under_way: asyncio.Queue[tuple[float, bytes]],
    ) -> None:
        """Queue each segment with the time of its arrival. An empty one is the end."""
        loop, data = asyncio.get_running_loop(), None
        while data != b"":
            try:
                data = await loop.sock_recv(source, _SEGMENT)
            except OSError:
                data = b""
            await self._cross(pair, len(data))
            await under_way.put((loop.time() + self._conditions.latency(pair), data))

    async def _cross(self, pair: tuple[str, str], size: int) -> None:
        loop = asyncio.get_running_loop()
        while (delay := self._conditions.segment(pair, size, loop.time())) is None:
            await asyncio.sleep(_RETRANSMISSION)
        await asyncio.sleep(delay)
