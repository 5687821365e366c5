"""Where a peer is. It may move, but only to an address where it answers a challenge."""

import os
from math import inf
from typing import Any

Address = tuple[Any, ...]
"""A socket address. The first member is the host, and nothing here looks further."""

_CHALLENGE_INTERVAL = 0.05


class Path:
    __slots__ = ("_candidate", "_challenged_at", "_token", "address")

    def __init__(self, address: Address) -> None:
        self.address = address
        self._candidate: Address | None = None
        self._token = b""
        self._challenged_at = -inf

    @property
    def kind(self) -> str:
        return "direct"

    def challenge(self, address: Address, now: float) -> bytes | None:
        """The peer's newest record came from elsewhere. Return a token to send there, if due.

        The peer's own retransmissions repeat a lost challenge, so there is no timer.
        """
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
