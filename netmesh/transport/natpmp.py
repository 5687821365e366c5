"""Asks a router to forward a port, by NAT-PMP (RFC 6886)."""

import asyncio
import ipaddress
import socket
import struct
import sys
from pathlib import Path
from typing import NamedTuple

from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError

PORT = 5351
UDP, TCP = 1, 2

_PAUSES = (0.25, 0.5, 1.0)
_MAP = struct.Struct(">BBHHHI")
_ANSWER = struct.Struct(">BBHI")
_MAPPED = struct.Struct(">HHI")
_RESULTS = {2: "port mapping is turned off there", 3: "it has no outside address", 4: "it is full"}


class Lease(NamedTuple):
    port: int
    seconds: int


def default_router() -> HostPort:
    """The gateway of the default IPv4 route, or ConnectError."""
    table = Path("/proc/net/route")
    for row in table.read_text().splitlines()[1:] if table.exists() else ():
        _, destination, gateway, *_ = row.split()
        if int(destination, 16) == 0 and int(gateway, 16):
            ip = ipaddress.IPv4Address(int(gateway, 16).to_bytes(4, sys.byteorder))
            return HostPort(str(ip), PORT)
    raise ConnectError("this machine has no default IPv4 route")


async def outside_address(router: HostPort) -> str:
    return str(ipaddress.IPv4Address(await _ask(router, bytes(2), 4)))


async def map_port(router: HostPort, protocol: int, port: int, wanted: int, seconds: int) -> Lease:
    """With 0 for `wanted` and `seconds`, this removes the mapping."""
    answer = await _ask(router, _MAP.pack(0, protocol, 0, port, wanted, seconds), _MAPPED.size)
    return Lease(*_MAPPED.unpack(answer)[1:])


async def _ask(router: HostPort, request: bytes, size: int) -> bytes:
    loop = asyncio.get_running_loop()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)
        for pause in _PAUSES:
            try:
                channel.connect(tuple(router))
                channel.send(request)
                async with asyncio.timeout(pause):
                    answer = await loop.sock_recv(channel, 64)
            except TimeoutError:
                continue
            except OSError:
                break
            if len(answer) >= _ANSWER.size and answer[:2] == bytes([0, request[1] | 128]):
                if result := _ANSWER.unpack_from(answer)[2]:
                    reason = _RESULTS.get(result, f"result {result}")
                    raise ConnectError(f"the router {router.host} refused: {reason}")
                if len(answer) == _ANSWER.size + size:
                    return answer[_ANSWER.size :]
    raise ConnectError(f"the router {router.host} does not answer NAT-PMP")
