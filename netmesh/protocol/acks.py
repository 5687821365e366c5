"""When to acknowledge: at once if the sender needs to know, otherwise with the next data."""

from math import inf

from netmesh.crypto.replay import ReplayWindow
from netmesh.protocol.rtt import MAX_ACK_DELAY


class Acknowledger:
    __slots__ = ("deadline", "heard_at", "window")

    def __init__(self, now: float) -> None:
        self.window = ReplayWindow()
        self.heard_at = now
        """When the highest-numbered record arrived."""
        self.deadline = inf

    def owe(self, now: float, urgent: bool) -> None:
        """Note a record that wants acknowledging. A second one makes it urgent."""
        self.deadline = now if urgent or self.deadline != inf else now + MAX_ACK_DELAY

    def take(self, now: float) -> tuple[int, int, bytes]:
        """The acknowledgement for the record that is about to be sent."""
        self.deadline = inf
        missing = self.window.missing
        bitmap = missing.to_bytes((missing.bit_length() + 7) // 8, "little") if missing else b""
        return self.window.largest, int((now - self.heard_at) * 1e6), bitmap
