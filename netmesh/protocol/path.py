"""Where a peer is. It may move, but only to an address where it answers a challenge."""

import os
from math import inf
from typing import Any, NamedTuple

Address = tuple[Any, ...]
"""A socket address, or a `Via`. The first member tells one host from another."""

_CHALLENGE_INTERVAL = 0.05
_SETTLING_TIME = 0.25


class Via(NamedTuple):
    """An endpoint as a relay knows it."""

    peer: bytes
    relay: str


class Path:
    """The dialer chooses the path and the listener follows, so the two never chase each other."""

    __slots__ = ("_candidate", "_challenged_at", "_leads", "_token", "address", "heard_at")

    def __init__(self, address: Address, now: float, *, leads: bool) -> None:
        self.address = address
        self.heard_at = now
        """When a record last came from `address`."""
        self._leads = leads
        self._candidate: Address | None = None
        self._token = b""
        self._challenged_at = -inf

    def challenge(self, address: Address, now: float) -> bytes | None:
        """The peer's newest record came from elsewhere. Return a token to send there, if due.

        The peer's own retransmissions repeat a lost challenge, so there is no timer.
        """
        if self._leads and (type(address) is Via or now < self.heard_at + _SETTLING_TIME):
            return None
        if now < self._challenged_at + _CHALLENGE_INTERVAL:
            return None
        if address != self._candidate:
            self._candidate, self._token = address, os.urandom(8)
        self._challenged_at = now
        return self._token

    def validated(self, token: bytes) -> Address | None:
        """The address that an echoed token proves, if any."""
        if token != self._token:
            return None
        proven, self._candidate = self._candidate, None
        return proven
