"""ICE-lite for all browsers on one UDP socket, and a plain STUN responder.

The anchor only ever answers. It reads no candidate, resolves no name and asks no STUN server, so
nothing in an offer can aim it at another host. A browser's address is where its checks come from.
"""

import asyncio
import contextlib
import errno
import secrets
import struct
from collections.abc import Callable, Iterable

from aioice import stun

from netmesh.base.address import HostPort
from netmesh.base.bounded import TokenBucket
from netmesh.base.errors import ConnectError, explain
from netmesh.protocol.path import Address
from netmesh.transport.network import Network, Receive, Socket

_MAX_ADDRESSES = 16
_MAX_UNREAD = 1024
"""Datagrams of one browser."""
_DTLS = range(20, 64)
"""The first byte of a DTLS record (RFC 7983)."""
_STUN_RATE = 1000


class IcePath:
    """One browser's share of the socket, with what aiortc's DTLS needs of an ICE transport."""

    role = "controlling"
    """Makes the anchor the DTLS server, which never speaks first. For ICE it is controlled."""

    def __init__(self, socket: Socket, remote_fragment: str, now: float) -> None:
        self.fragment, self.password = secrets.token_hex(8), secrets.token_hex(16)
        self.username = f"{self.fragment}:{remote_fragment}"
        self.addresses: list[Address] = []
        self.checked_at = now
        self._socket = socket
        self._remote: Address | None = None
        self._unread: asyncio.Queue[tuple[bytes, Address]] = asyncio.Queue(_MAX_UNREAD)

    def deliver(self, datagram: bytes, address: Address) -> None:
        if not self._unread.full():
            self._unread.put_nowait((datagram, address))

    async def _recv(self) -> bytes:
        datagram, self._remote = await self._unread.get()
        return datagram

    async def _send(self, datagram: bytes) -> None:
        if self._remote:
            self._socket.send(datagram, len(datagram), self._remote)


class IcePort:
    def __init__(self, network: Network, host: str, ports: Iterable[int]) -> None:
        self._clock = network.clock
        self._by_username: dict[str, IcePath] = {}
        self._by_address: dict[Address, IcePath] = {}
        self.socket = _bind(network, host, ports, self._receive, "WebRTC")

    def open(self, remote_fragment: str) -> IcePath:
        path = IcePath(self.socket, remote_fragment, self._clock())
        self._by_username[path.username] = path
        return path

    def release(self, path: IcePath) -> None:
        del self._by_username[path.username]
        for address in path.addresses:
            del self._by_address[address]

    def _receive(self, datagram: bytes, address: Address) -> None:
        if datagram[0] in _DTLS:
            if path := self._by_address.get(address):
                path.deliver(datagram, address)
        elif check := _binding_request(datagram):
            path = self._by_username.get(check.attributes.get("USERNAME", ""))
            key = path.password.encode() if path else b""
            if path and check.check_message_integrity(key) and self._admit(path, address):
                _answer(self.socket, check, address, key)

    def _admit(self, path: IcePath, address: Address) -> bool:
        """An address stays with the first browser that checked from it."""
        if address not in self._by_address:
            if len(path.addresses) == _MAX_ADDRESSES:
                del self._by_address[path.addresses.pop(0)]
            path.addresses.append(address)
            self._by_address[address] = path
        path.checked_at = self._clock()
        return self._by_address[address] is path


class StunPort:
    """Tells anyone their own address, so that pages need no public STUN server."""

    def __init__(self, network: Network, bind: HostPort) -> None:
        self._clock = network.clock
        self._answers = TokenBucket(_STUN_RATE, _STUN_RATE)
        self.socket = _bind(network, bind.host, [bind.port], self._receive, "STUN")

    def _receive(self, datagram: bytes, address: Address) -> None:
        if (request := _binding_request(datagram)) and self._answers.take(self._clock()):
            _answer(self.socket, request, address)


def _bind(
    network: Network,
    host: str,
    ports: Iterable[int],
    receive: Callable[[bytes, Address], None],
    what: str,
) -> Socket:
    for port in ports:
        try:
            return network.open(bind := HostPort(host, port), _one_by_one(receive))
        except OSError as error:
            problem = f"cannot bind the {what} socket {bind}: {explain(error)}"
            if error.errno != errno.EADDRINUSE:
                break
    raise ConnectError(problem)


def _one_by_one(receive: Callable[[bytes, Address], None]) -> Receive:
    def split(train: bytes, size: int, address: Address) -> None:
        for start in range(0, len(train), size or 1):
            receive(train[start : start + size], address)

    return split


def _binding_request(datagram: bytes) -> stun.Message | None:
    with contextlib.suppress(ValueError, struct.error):
        message = stun.parse_message(datagram)
        kind = message.message_method, message.message_class
        if kind == (stun.Method.BINDING, stun.Class.REQUEST):
            return message
    return None


def _answer(socket: Socket, request: stun.Message, address: Address, key: bytes = b"") -> None:
    host, port = socket.describe(address)
    seen = {"XOR-MAPPED-ADDRESS": (host.partition("%")[0], port)}
    response = stun.Message(stun.Method.BINDING, stun.Class.RESPONSE, request.transaction_id, seen)
    if key:
        response.add_message_integrity(key)
    socket.send(datagram := bytes(response), len(datagram), address)
