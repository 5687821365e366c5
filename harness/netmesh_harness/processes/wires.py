"""The network of local processes: the forwarders, on a thread of their own."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Callable, Coroutine
from pathlib import Path

from netmesh_harness.backend import ASK_TIMEOUT, Effect, Rule
from netmesh_harness.errors import HarnessError
from netmesh_harness.processes.addresses import Addresses
from netmesh_harness.processes.conditions import Conditions
from netmesh_harness.processes.datagrams import DatagramForwarder
from netmesh_harness.processes.streams import StreamForwarder
from netmesh_harness.topology import Topology
from netmesh_harness.waiting import PATIENCE


class LocalWires:
    def __init__(self, topology: Topology, holder_of: Callable[[str, int], str | None]) -> None:
        self._addresses = Addresses(topology, holder_of)
        self._conditions = Conditions()
        self._udp = DatagramForwarder(topology, self._addresses, self._conditions)
        self._tcp = StreamForwarder(topology, self._addresses, self._conditions)
        self._exposed: dict[str, set[int]] = {host: set() for host in topology.hosts}
        self._loop = asyncio.SelectorEventLoop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def ip(self, host: str) -> str:
        return self._addresses.outer[host]

    def public_ip(self, host: str) -> str:
        return self._addresses.public(host)

    def bind_ip(self, host: str) -> str:
        return self._addresses.inner[host]

    def namespace(self, host: str) -> str:
        return str(Path("/proc/self/ns/net").readlink())

    def expose(self, host: str, port: int) -> None:
        try:
            self._run(self._open(host, port))
        except OSError as error:
            raise HarnessError(
                f"cannot forward port {port} of {host}: {error}; choose a free port above 1023, "
                "and have the program listen on bind(port), not on every address"
            ) from None
        self._exposed[host].add(port)

    def move(self, host: str) -> None:
        async def move() -> None:
            await self._tcp.close(host)
            self._udp.close(host)
            self._addresses.move(host)
            for port in self._exposed[host]:
                await self._open(host, port)

        self._run(move())

    def ask(self, host: str, port: int, request: str) -> str:
        address = (self.bind_ip(host), port)
        with contextlib.suppress(OSError), socket.create_connection(address, ASK_TIMEOUT) as link:
            link.sendall(request.encode())
            return b"".join(iter(lambda: link.recv(1 << 16), b"")).decode(errors="replace")
        return ""

    def add(self, rule: Rule) -> None:
        if rule.effect in (Effect.MTU, Effect.DROP_FRAGMENTS):
            raise HarnessError(
                f"local processes cannot have the fault '{rule.effect.value}'; "
                "mark the test with @pytest.mark.containers"
            )
        # Replaced and never changed, because the other thread iterates over it.
        self._conditions.rules = sorted([*self._conditions.rules, rule], key=Rule.stage)

    def hits(self, rule: Rule) -> int:
        return self._conditions.hits[rule]

    def remove(self, rule: Rule) -> None:
        self._conditions.rules = [each for each in self._conditions.rules if each is not rule]

    def describe(self) -> str:
        refused = self._udp.refused.copy().items()
        lines = [f"{host} binds {ip}" for host, ip in self._addresses.inner.items()]
        return "\n".join([*lines, *(f"{n} datagrams refused: {why}" for why, n in refused), ""])

    def close(self) -> None:
        async def shut() -> None:
            for host in self._exposed:
                await self._tcp.close(host)
            for host in self._exposed:
                self._udp.close(host)

        self._run(shut())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._addresses.close()

    async def _open(self, host: str, port: int) -> None:
        self._udp.expose(host, port)
        self._tcp.expose(host, port)

    def _run(self, work: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE)
