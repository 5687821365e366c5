"""Simulated machines and NATs."""

import asyncio
import errno
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING

from netmesh.base.address import HostPort
from netmesh.protocol.path import Address
from netmesh.transport.network import Receive
from netmesh.transport.pipes import PipeUser
from netmesh.transport.simulator.streams import Stream, connect

if TYPE_CHECKING:
    from netmesh.transport.simulator.network import Simulator

_EPOCH = 1_800_000_000.0


class Nat:
    """Lets only answers in. The hosts behind it reach each other by their own addresses."""

    def __init__(self, ip: str, keeps_ports: bool) -> None:
        self.ip = ip
        self.inside: dict[str, Host] = {}
        self._keeps_ports = keeps_ports
        self._kept: dict[int, _Socket] = {}
        self._ports = count(20_000)
        self._outward: dict[tuple[_Socket, Address], int] = {}
        self._inward: dict[tuple[int, Address], _Socket] = {}

    def forget(self) -> None:
        """Lose every mapping, as a router does when it restarts."""
        self._outward.clear()
        self._inward.clear()

    def translate(self, socket: "_Socket", destination: Address) -> Address:
        port = self._outward.get((socket, destination))
        if port is None:
            port = socket.local.port
            if not self._keeps_ports or self._kept.setdefault(port, socket).host is not socket.host:
                port = next(self._ports)
            self._outward[socket, destination] = port
            self._inward[port, destination] = socket
        return (self.ip, port)

    def take(self, datagram: bytes, source: Address, port: int) -> bool:
        socket = self._inward.get((port, source))
        return socket is not None and socket.host.take(datagram, source, socket.local.port)


class Host:
    any_host = "0.0.0.0"

    def __init__(self, simulator: "Simulator", ip: str, nat: Nat | None) -> None:
        self.simulator = simulator
        self.clock: Callable[[], float] = simulator.loop.time
        self.nat = nat
        self.sockets: dict[int, _Socket] = {}
        self.listeners: dict[int, PipeUser] = {}
        self.streams: set[Stream] = set()
        self.blocks_udp = False
        self.clock_error = 0.0
        """Seconds by which the wall clock is ahead."""
        self._ports = count(40_000)
        self.ip = ip
        self.move(ip)

    def move(self, ip: str) -> None:
        """Change address. Open sockets carry on from the new one."""
        if self.nat is None:
            self.simulator.nodes.pop(self.ip, None)
            self.simulator.nodes[ip] = self
        else:
            self.nat.inside.pop(self.ip, None)
            self.nat.inside[ip] = self
        self.ip = ip

    @property
    def public_ip(self) -> str:
        return self.nat.ip if self.nat else self.ip

    def neighbour(self, ip: str) -> "Host | None":
        return self.nat.inside.get(ip) if self.nat else None

    def kill(self) -> None:
        """Silence every socket for good and free its port, as SIGKILL would."""
        self.sockets.clear()
        self.listeners.clear()
        for stream in self.streams:
            stream.is_dead = True

    def open(self, bind: HostPort | None, receive: Receive) -> "_Socket":
        port = bind.port if bind and bind.port else next(self._ports)
        if port in self.sockets:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        socket = self.sockets[port] = _Socket(self, port, receive)
        return socket

    async def dial(self, remote: HostPort, user: PipeUser) -> None:
        target = self.neighbour(remote.host) or self.simulator.nodes.get(remote.host)
        await asyncio.sleep(2 * self.simulator.faults.delay)
        if not isinstance(target, Host) or not self.reaches(target) or not target.reaches(self):
            await asyncio.sleep(120)
            raise OSError(errno.ETIMEDOUT, "Connection timed out")
        if remote.port not in target.listeners:
            raise OSError(errno.ECONNREFUSED, "Connection refused")
        source = HostPort(self.public_ip, next(self._ports))
        connect((self, user, remote), (target, target.listeners[remote.port], source))

    async def listen(self, bind: HostPort, user: PipeUser) -> Callable[[], None]:
        def stop() -> None:
            if self.listeners.get(bind.port) is user:
                del self.listeners[bind.port]

        self.listeners[bind.port] = user
        return stop

    def reaches(self, other: "Host") -> bool:
        return not self.simulator.is_cut(self.public_ip, other.public_ip)

    def free_port(self, host: str, preferred: int = 0) -> int:
        return preferred if preferred and preferred not in self.sockets else next(self._ports)

    def local_hosts(self) -> list[str]:
        return [self.ip]

    def wall_clock(self) -> float:
        return _EPOCH + self.clock() + self.clock_error

    async def resolve(self, name: str) -> list[str]:
        await asyncio.sleep(2 * self.simulator.faults.delay)
        if name not in self.simulator.names:
            raise OSError("no such name")
        return self.simulator.names[name]

    def jitter(self) -> float:
        return self.simulator.random.random()

    def take(self, datagram: bytes, source: Address, port: int) -> bool:
        socket = None if self.blocks_udp and source[0] != self.ip else self.sockets.get(port)
        if socket is not None:
            socket.receive(datagram, len(datagram), source)
        return socket is not None


class _Socket:
    backlog = 0

    def __init__(self, host: Host, port: int, receive: Receive) -> None:
        self.host = host
        self.local = HostPort(host.ip, port)
        self.receive = receive

    def send(self, train: bytes | bytearray, size: int, address: Address) -> None:
        host = self.host
        if host.sockets.get(self.local.port) is not self:
            return
        own = (host.ip, self.local.port)
        for start in range(0, len(train), size):
            datagram = bytes(train[start : start + size])
            if host.blocks_udp and address[0] != host.ip:
                host.simulator.counts["blocked"] += 1
            elif neighbour := host.neighbour(address[0]):
                host.simulator.loop.call_later(1e-4, neighbour.take, datagram, own, address[1])
            else:
                source = host.nat.translate(self, address) if host.nat else own
                host.simulator.send(datagram, source, address)

    def route(self, remote: HostPort) -> Address | None:
        return tuple(remote) if (":" in remote.host) == (":" in self.host.ip) else None

    def describe(self, address: Address) -> HostPort:
        return HostPort(*address)

    def close(self) -> None:
        if self.host.sockets.get(self.local.port) is self:
            del self.host.sockets[self.local.port]
        self.receive = lambda *_: None  # A NAT's table must not keep the whole node alive.
