"""A lab's own /24 of loopback, and which host a packet on it came from.

A host's programs bind to its inner address. Everyone else knows it by its outer address, where the
forwarder listens.
"""

import errno
import secrets
import socket
import time
from collections.abc import Callable

from netmesh_harness.errors import HarnessError
from netmesh_harness.topology import MAX_HOSTS, Topology

Address = tuple[str, int]

_OUTER, _NAT, _SPARE = MAX_HOSTS, 2 * MAX_HOSTS, 3 * MAX_HOSTS + 1
_RECHECK = 1.0


class Addresses:
    def __init__(self, topology: Topology, holder_of: Callable[[str, int], str | None]) -> None:
        self._topology = topology
        self._holder_of = holder_of
        self._claim = socket.socket(socket.AF_UNIX)
        self._prefix = self._claim_prefix()
        self.inner = {host: self._ip(topology.number(host)) for host in topology.hosts}
        self.outer = {host: self._ip(_OUTER + topology.number(host)) for host in topology.hosts}
        self._by_inner = {ip: host for host, ip in self.inner.items()}
        self._spare = iter(range(_SPARE, 255))
        self._holders: dict[tuple[str, int], tuple[str | None, float]] = {}

    def _claim_prefix(self) -> str:
        """An abstract socket is a lock that other runs see, and that dies with its process."""
        while True:
            prefix = f"127.{64 + secrets.randbelow(190)}.{secrets.randbelow(256)}"
            try:
                self._claim.bind(f"\0netmesh-lab-{prefix}")
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                return prefix

    def _ip(self, number: int) -> str:
        return f"{self._prefix}.{number}"

    def public(self, host: str) -> str:
        nat = self._topology.nat_of(host)
        return self._ip(_NAT + self._topology.number(nat)) if nat else self.outer[host]

    def move(self, host: str) -> None:
        if (number := next(self._spare, None)) is None:
            raise HarnessError("this lab has no address left to move to; start another")
        self.outer[host] = self._ip(number)

    def sender(self, protocol: str, source: Address) -> str | None:
        """A socket that was bound to no address is traced through the process that holds it."""
        if host := self._by_inner.get(source[0]):
            return host
        key = (protocol, source[1])
        host, checked = self._holders.get(key, (None, -_RECHECK))
        if protocol == "tcp" or time.monotonic() - checked >= _RECHECK:
            host = self._holder_of(*key) or host
            self._holders[key] = (host, time.monotonic())
        return host

    def close(self) -> None:
        self._claim.close()
