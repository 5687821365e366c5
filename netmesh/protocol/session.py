"""The keys from one handshake. A connection outlives many sessions."""

from netmesh.crypto.noise import TrafficKeys

REKEY_AFTER = 120.0
REKEY_AFTER_RECORDS = 2**22
_EXPIRY_FACTOR = 2
"""Keys die at this multiple of their rekeying point. 2**23 records is RFC 9001's AES-GCM limit."""


class Session:
    __slots__ = ("began", "first_record", "id", "local_index", "open", "remote_index", "seal")

    def __init__(
        self, keys: TrafficKeys, local_index: int, remote_index: int, began: float
    ) -> None:
        self.seal = keys.sending.encrypt
        self.open = keys.receiving.decrypt
        self.id = keys.transcript
        self.local_index = local_index
        self.remote_index = remote_index
        self.first_record = 0
        """How many records the connection had carried, both ways, before these keys."""
        self.began = began
        """When this end sent its handshake message."""

    def is_stale(self, now: float, records: int) -> bool:
        return self._wear(now, records) >= 1

    def is_expired(self, now: float, records: int) -> bool:
        return self._wear(now, records) >= _EXPIRY_FACTOR

    def _wear(self, now: float, records: int) -> float:
        by_age = (now - self.began) / REKEY_AFTER
        return max(by_age, (records - self.first_record) / REKEY_AFTER_RECORDS)
