"""The keys from one handshake. A connection outlives many sessions."""

from netmesh.crypto.noise import TrafficKeys
from netmesh.protocol.handshake import Counterpart

REKEY_AFTER = 120.0
REKEY_AFTER_RECORDS = 2**22
_EXPIRY_FACTOR = 2
"""Keys die at this multiple of their rekeying point. 2**23 records is RFC 9001's AES-GCM limit."""
_SHORTEST_USE = 1.0
_EARLIEST_RENEWAL = 0.5
"""The share of their use that keys may forgo."""


class Session:
    def __init__(
        self,
        keys: TrafficKeys,
        peer: Counterpart,
        local_index: int,
        remote_index: int,
        began: float,
    ) -> None:
        self.seal = keys.sending.encrypt
        self.open = keys.receiving.decrypt
        self.id = keys.transcript
        self.peer = peer
        self.local_index = local_index
        self.remote_index = remote_index
        self.first_record = 0
        """How many records the connection had carried, both ways, before these keys."""
        self.began = began
        """When this end sent its handshake message."""
        life = min(peer.life, _EXPIRY_FACTOR * REKEY_AFTER)
        self.expires_at = began + life
        """No later than either end's membership, which the next handshake checks again."""
        self._stale_at = began + max(life / _EXPIRY_FACTOR, _SHORTEST_USE)

    def stagger(self, jitter: float) -> None:
        """Go stale a little early, so that nodes that connected together do not rekey together."""
        spare = self._stale_at - self.began - _SHORTEST_USE
        self._stale_at -= spare * _EARLIEST_RENEWAL * jitter

    def is_stale(self, now: float, records: int) -> bool:
        return now >= self._stale_at or records - self.first_record >= REKEY_AFTER_RECORDS

    def is_expired(self, now: float, records: int) -> bool:
        worn_out = records - self.first_record >= _EXPIRY_FACTOR * REKEY_AFTER_RECORDS
        return worn_out or now >= self.expires_at
