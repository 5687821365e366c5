"""What a node needs from a network. There are two: the real one and the simulated one."""

from collections.abc import Callable
from typing import Protocol

from netmesh.base.address import HostPort
from netmesh.protocol.path import Address
from netmesh.transport.pipes import PipeUser

Receive = Callable[[bytes, int, Address], None]
"""Takes a train of datagrams from one address, each of the given size but the last."""


class Socket(Protocol):
    local: HostPort

    @property
    def backlog(self) -> int:
        """Trains that wait for room in the kernel."""

    def send(self, train: bytes | bytearray, size: int, address: Address) -> None:
        """Send a train of datagrams. One that cannot be sent is lost, like any other."""

    def route(self, remote: HostPort) -> Address | None:
        """The socket address for an IP address, or None if its family is out of reach."""

    def describe(self, address: Address) -> HostPort: ...

    def close(self) -> None: ...


class Network(Protocol):
    clock: Callable[[], float]

    @property
    def any_host(self) -> str:
        """The wildcard address that covers the most IP versions."""

    def open(self, bind: HostPort | None, receive: Receive) -> Socket:
        """Bind, or raise OSError. None means any port, on every interface and IP version."""

    async def dial(self, remote: HostPort, user: PipeUser) -> None:
        """Open a pipe to an IP address, or raise OSError."""

    async def listen(self, bind: HostPort, user: PipeUser) -> Callable[[], None]:
        """Accept pipes until the returned function is called, or raise OSError."""

    def free_port(self, host: str, preferred: int = 0) -> int:
        """A port that is free for both UDP and TCP, or OSError."""

    def local_hosts(self) -> list[str]:
        """The IP addresses of this machine's interfaces."""

    def wall_clock(self) -> float:
        """Unix seconds."""

    async def resolve(self, name: str) -> list[str]:
        """The IP addresses of a host name, or OSError."""

    def jitter(self) -> float:
        """A number from 0 to 1."""
