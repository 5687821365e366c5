"""How many pages an anchor takes, and how fast."""

import ipaddress
from dataclasses import dataclass

from netmesh.anchor.refusals import Refusal
from netmesh.base.bounded import BoundedDict, TokenBucket

MAX_TABS = 16
"""Sessions of one credential."""

_TABLE = 65_536


@dataclass(frozen=True)
class Limits:
    max_peers: int = 1024
    offers_per_minute: int = 120
    """From one address."""
    offers_per_credential_per_minute: int = 10
    credentials_per_minute: int = 120
    """To one address."""


class Rate:
    """So many a minute for each key, all of which may come at once."""

    def __init__(self, per_minute: int, what: str) -> None:
        self.evictions = 0
        self._per_minute, self._what = per_minute, what
        self._buckets: BoundedDict[str, TokenBucket] = BoundedDict(_TABLE)

    def take(self, key: str, now: float) -> None:
        if (bucket := self._buckets.get(key)) is None:
            self.evictions += len(self._buckets) == _TABLE
            bucket = self._buckets[key] = TokenBucket(self._per_minute / 60, self._per_minute)
        self._buckets.move_to_end(key)
        if not bucket.take(now):
            raise Refusal("rate_limited", f"over {self._per_minute} {self._what} a minute; wait")


def source_of(host: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    return str(address) if address.version == 4 else address.packed[:8].hex()
