"""Limits the time spent on handshakes, so that a flood of them cannot stall calls.

Past a modest rate, an initiator must first return a cookie, which shows that it receives at its
address. Those that do share a larger allowance, of which no host gets all.
"""

import hmac
import os

from netmesh.base.bounded import BoundedDict, TokenBucket
from netmesh.protocol.path import Address
from netmesh.wire.datagram import mac

_COOKIE_LIFE = 60


class Throttle:
    def __init__(self) -> None:
        self._secret = os.urandom(32)
        self._unproven = TokenBucket(rate=50, burst=16)
        self._proven = TokenBucket(rate=400, burst=32)
        self._hosts: BoundedDict[object, TokenBucket] = BoundedDict(4096)

    def cookie(self, address: Address, now: float) -> bytes:
        return mac(self._secret, repr((address, now // _COOKIE_LIFE)).encode())

    def is_proven(self, cookie: bytes, address: Address, now: float) -> bool:
        return hmac.compare_digest(cookie, self.cookie(address, now))

    def allow(self, address: Address, now: float, *, proven: bool) -> bool:
        if not proven:
            return self._unproven.take(now)
        host = self._hosts.get(address[0])
        if host is None:
            host = self._hosts[address[0]] = TokenBucket(rate=250, burst=24)
        return host.take(now) and self._proven.take(now)
