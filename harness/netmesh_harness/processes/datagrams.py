"""The UDP forwarder, with its NATs. It runs on one event loop.

Every socket of a host is stood in for by a door: a socket at the host's outer address, or at its
NAT's. A datagram that arrives at the receiver's door leaves by the sender's, so each side sees an
address that it can answer, and pass on to a third host.
"""

import asyncio
import contextlib
import socket
from collections import Counter
from dataclasses import dataclass

from netmesh_harness.processes.addresses import Address, Addresses
from netmesh_harness.processes.conditions import Conditions
from netmesh_harness.topology import Nat, Topology

_BUFFER = 4 << 20
_READS_PER_TURN = 64


@dataclass
class _Door:
    socket: socket.socket
    address: Address
    host: str
    inside: Address
    written_to: set[Address] | None
    """On a NAT, the only addresses that may come in."""


class DatagramForwarder:
    def __init__(self, topology: Topology, addresses: Addresses, conditions: Conditions) -> None:
        self.refused: Counter[str] = Counter()
        self._topology = topology
        self._addresses = addresses
        self._conditions = conditions
        self._doors: dict[tuple[str, Address, Nat | Address | None], _Door] = {}

    def expose(self, host: str, port: int) -> None:
        inside = (self._addresses.inner[host], port)
        if (host, inside, None) not in self._doors:
            ip = self._addresses.outer[host]
            self._doors[host, inside, None] = self._open(host, inside, (ip, port), nat=False)

    def close(self, host: str) -> None:
        for key in [key for key in self._doors if key[0] == host]:
            door = self._doors.pop(key)
            asyncio.get_running_loop().remove_reader(door.socket)
            door.socket.close()

    def _open(self, host: str, inside: Address, address: Address, *, nat: bool) -> _Door:
        opened = socket.socket(type=socket.SOCK_DGRAM)
        try:
            opened.bind(address)
        except OSError:
            opened.close()
            raise
        opened.setblocking(False)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        door = _Door(opened, opened.getsockname(), host, inside, set() if nat else None)
        asyncio.get_running_loop().add_reader(opened, self._read, door)
        return door

    def _read(self, door: _Door) -> None:
        for _ in range(_READS_PER_TURN):
            try:
                data, source = door.socket.recvfrom(65_535)
            except BlockingIOError:
                return
            self._forward(data, source, door)

    def _forward(self, data: bytes, source: Address, to: _Door) -> None:
        sender = self._addresses.sender("udp", source)
        if sender is None:
            self.refused["from no known host"] += 1
            return
        nat = self._topology.nat_of(to.host)
        neighbours = nat == self._topology.nat_of(sender)
        way_out = self._way_out(sender, source, to.address, neighbours)
        if to.written_to is None:
            admitted = nat is None or neighbours
        else:
            admitted = not neighbours and way_out.address in to.written_to
        if not admitted:
            self.refused[f"by the NAT of {to.host}"] += 1
            return
        loop = asyncio.get_running_loop()
        for delay in self._conditions.datagram((sender, to.host), len(data), loop.time()):
            if delay:
                loop.call_later(delay, _send, way_out, data, to.inside)
            else:
                _send(way_out, data, to.inside)

    def _way_out(self, host: str, inside: Address, peer: Address, neighbours: bool) -> _Door:
        network = None if neighbours else self._topology.nat_of(host)
        nat = network.nat if network else None
        key = (host, inside, peer if nat is Nat.RANDOM else nat)
        if key not in self._doors:
            ip = self._addresses.public(host) if nat else self._addresses.outer[host]
            port = 0 if nat is Nat.RANDOM else inside[1]
            try:
                self._doors[key] = self._open(host, inside, (ip, port), nat=bool(nat))
            except OSError:  # A neighbour has the port, or the sender has it on every address.
                self._doors[key] = self._open(host, inside, (ip, 0), nat=bool(nat))
        door = self._doors[key]
        if door.written_to is not None:
            door.written_to.add(peer)
        return door


def _send(door: _Door, data: bytes, address: Address) -> None:
    with contextlib.suppress(OSError):  # A full buffer or a closed door loses it, as a wire would.
        door.socket.sendto(data, address)
