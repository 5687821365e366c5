"""The real network: one non-blocking UDP socket, with Linux's batching where the kernel has it."""

import asyncio
import errno
import random
import socket
import sys
import time
from collections import deque
from collections.abc import Callable

from netmesh.base.address import HostPort
from netmesh.base.bounded import BoundedDict
from netmesh.base.limits import MIB
from netmesh.base.listener import tcp_socket
from netmesh.protocol.path import Address
from netmesh.transport.network import Receive
from netmesh.transport.pipes import PipeUser, TcpPipe
from netmesh.transport.vigil import Vigil

# Linux's numbers for what the socket module does not name.
_UDP_SEGMENT, _UDP_GRO = 103, 104
_IP_PKTINFO, _IP_MTU_DISCOVER, _IPV6_MTU_DISCOVER = 8, 10, 23
_PMTUDISC_PROBE = 3
"""Never fragment, and take no notice of ICMP, which anyone can forge."""

_BUFFER = 8 * MIB
_READS_PER_TURN = 32
_MAX_BACKLOG = 256
_PORT_TRIES = 16
_MAPPED = "::ffff:"

_Control = tuple[int, int, bytes]


class UdpNetwork:
    def __init__(self, *, offload: bool = True) -> None:
        """With `offload` off, each datagram takes a system call, as on a kernel without GSO."""
        self.clock: Callable[[], float] = time.monotonic
        self._offload = offload
        # Once glibc has freed a block this large, it keeps twice as much for reuse. Otherwise it
        # hands each large message's pages back to the kernel, and faults them in again.
        bytes(8 * MIB)

    @property
    def any_host(self) -> str:
        return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"

    def open(self, bind: HostPort | None, receive: Receive) -> "UdpSocket":
        if bind is None:
            bind = HostPort(self.any_host, 0)
        return UdpSocket(bind, receive, offload=self._offload)

    async def dial(self, remote: HostPort, user: PipeUser) -> None:
        pipe = TcpPipe(user)
        try:
            await asyncio.get_running_loop().create_connection(lambda: pipe, *remote)
        except asyncio.CancelledError:
            pipe.connection_lost(None)  # If it had just opened, uvloop closes it without a word.
            raise

    async def listen(self, bind: HostPort, user: PipeUser) -> Callable[[], None]:
        server = await asyncio.get_running_loop().create_server(
            lambda: TcpPipe(user), sock=tcp_socket(bind), backlog=1024
        )
        return server.close

    def free_port(self, host: str, preferred: int = 0) -> int:
        for port in (preferred, *[0] * _PORT_TRIES):
            try:
                with tcp_socket(HostPort(host, port)) as stream:
                    with socket.socket(stream.family, socket.SOCK_DGRAM) as datagrams:
                        datagrams.bind(address := stream.getsockname())
                    return int(address[1])
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        raise OSError(errno.EADDRINUSE, "no port is free for both UDP and TCP")

    def local_hosts(self) -> list[str]:
        import ifaddr

        found = (ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips)
        return sorted((ip if isinstance(ip, str) else ip[0] for ip in found), key=_is_ipv6)

    def wall_clock(self) -> float:
        return time.time()

    async def resolve(self, name: str) -> list[str]:
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_DGRAM)
        return [str(address[0]) for *_, address in found]

    def jitter(self) -> float:
        return random.random()


def _is_ipv6(host: str) -> bool:
    return ":" in host


class UdpSocket:
    def __init__(self, bind: HostPort, receive: Receive, *, offload: bool) -> None:
        family, *_, address = socket.getaddrinfo(bind.host, bind.port, type=socket.SOCK_DGRAM)[0]
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._ipv6 = family == socket.AF_INET6
        self._segmenting = False
        try:
            self._configure(bind, offload)
            self._socket.bind(address)
        except OSError:
            self._socket.close()
            raise
        self.local = self.describe(self._socket.getsockname())
        self._receive = receive
        self._sources: BoundedDict[Address, _Control] = BoundedDict(16_384)
        """On a wildcard socket, the address that each peer wrote to, which it expects to hear."""
        self._backlog: deque[tuple[bytes | bytearray, int, Address]] = deque()
        self._loop = asyncio.get_running_loop()
        self._vigil = Vigil(self._loop)
        self._loop.add_reader(self._socket, self._read)

    def _configure(self, bind: HostPort, offload: bool) -> None:
        self._socket.setblocking(False)
        self._offer(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        self._offer(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER)
        if self._ipv6:
            self._offer(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        if sys.platform != "linux":
            return
        self._offer(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _PMTUDISC_PROBE)
        self._offer(socket.IPPROTO_IPV6, _IPV6_MTU_DISCOVER, _PMTUDISC_PROBE)
        if bind.is_wildcard and self._ipv6:
            self._offer(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        elif bind.is_wildcard:
            self._offer(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        if offload:
            self._segmenting = self._offer(socket.IPPROTO_UDP, _UDP_SEGMENT, 0)
            self._offer(socket.IPPROTO_UDP, _UDP_GRO, 1)

    def _offer(self, level: int, option: int, value: int) -> bool:
        """Set an option that the protocol can do without."""
        try:
            self._socket.setsockopt(level, option, value)
        except OSError:
            return False
        return True

    @property
    def backlog(self) -> int:
        return len(self._backlog)

    def route(self, remote: HostPort) -> Address | None:
        host = remote.host
        if ":" not in host and self._ipv6 and self.local.is_wildcard:
            host = _MAPPED + host
        if (":" in host) != self._ipv6:
            return None
        try:
            found = socket.getaddrinfo(host, remote.port, flags=socket.AI_NUMERICHOST)
        except socket.gaierror:  # a zone that names no interface
            return None
        address: Address = found[0][4]
        self._sources.pop(address, None)  # A dialer's best source may have changed.
        return address

    def describe(self, address: Address) -> HostPort:
        return HostPort(address[0].removeprefix(_MAPPED), address[1])

    def send(self, train: bytes | bytearray, size: int, address: Address) -> None:
        if len(train) > size and not self._segmenting:
            for start in range(0, len(train), size):
                self.send(train[start : start + size], size, address)
        elif self._backlog or not self._write(train, size, address):
            if not self._backlog:
                self._loop.add_writer(self._socket, self._write_backlog)
            if len(self._backlog) < _MAX_BACKLOG:
                self._backlog.append((train, size, address))

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._socket.close()

    def _write(self, train: bytes | bytearray, size: int, address: Address) -> bool:
        """False if the kernel has no room for it yet."""
        source = self._sources.get(address)
        controls = [source] if source else []
        if len(train) > size:
            controls.append((socket.IPPROTO_UDP, _UDP_SEGMENT, size.to_bytes(2, sys.byteorder)))
        try:
            self._socket.sendmsg((train,), controls, 0, address)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno == errno.EIO:  # This device cannot segment.
                self._segmenting = False
            elif error.errno != errno.EMSGSIZE:  # The source address may be gone.
                self._sources.pop(address, None)
        return True

    def _write_backlog(self) -> None:
        while self._backlog and self._write(*self._backlog[0]):
            self._backlog.popleft()
        if not self._backlog:
            self._loop.remove_writer(self._socket)

    def _read(self) -> None:
        began = time.monotonic()
        self._drain()
        self._vigil.note_work(began)

    def _drain(self) -> None:
        for _ in range(_READS_PER_TURN):
            try:
                train, controls, _, address = self._socket.recvmsg(65_535, 128)
            except OSError:  # drained, or closed by what was just received
                return
            size = len(train)
            for level, kind, value in controls:
                if level == socket.IPPROTO_UDP:
                    size = int.from_bytes(value, sys.byteorder)
                    continue
                # Keep the local address and clear the interface, which routing should choose.
                source = value[:16] + bytes(4) if self._ipv6 else bytes(4) + value[4:]
                if self._sources.get(address) != (level, kind, source):
                    self._sources[address] = (level, kind, source)
            self._receive(train, size, address)
