"""The sending half of a connection: decides what goes into the next record, and when."""

from collections.abc import Callable
from math import inf

from netmesh.protocol.capacity import Capacity
from netmesh.protocol.congestion import NewReno, Pacer
from netmesh.protocol.mtu import PathMtu
from netmesh.protocol.outbox import Outbox
from netmesh.protocol.recovery import Recovery, Sent
from netmesh.protocol.rtt import RoundTrip
from netmesh.wire.datagram import record_room
from netmesh.wire.record import RECORD_OVERHEAD, Chunk

Emit = Callable[[list[Chunk], int, float], tuple[int, int]]
"""Sends (chunks, datagram size, now) as one record, and returns its number and size.

With no chunks it sends a ping, padded to the datagram size.
"""

_RECORDS_PER_TURN = 8
_RECORDS_PER_WINDOW = 4
_PERSISTENT_TIMEOUTS = 3


class Sender:
    def __init__(self, emit: Emit, handshake_time: float) -> None:
        self._emit = emit
        self.outbox = Outbox()
        self.recovery = Recovery(RoundTrip(handshake_time))
        self.records_sent = self.records_lost = self.bytes_sent = 0
        self._in_flight = 0
        self._noted: tuple[int, int, bytes, float] | None = None
        self.reset_path()

    def reset_path(self) -> None:
        """Forget what was learnt about the path."""
        self.congestion = NewReno()
        self._capacity = Capacity()
        self.mtu = PathMtu()
        self._pacer = Pacer()

    def flush(self, now: float) -> bool:
        """Send what the window allows. True if more can go once others have had a turn."""
        for _ in range(_RECORDS_PER_TURN):
            if not self.outbox.ready or self._in_flight >= self.congestion.window:
                self.catch_up()
            window = self.congestion.window
            if not self.outbox.ready or self._in_flight >= window or self._pacer.ready_at > now:
                self.catch_up()
                return False
            size = self._send_chunks(self._record_length(), now)
            rtt = self.recovery.rtt
            if rtt.smoothed > Pacer.BURST_TIME:
                self._pacer.sent(size, self.congestion.rate(rtt.smoothed), now)
            if self.mtu.search_at <= now and (size > self.mtu.size or self.outbox.ready):
                self.probe_sizes(now)
        return True

    def probe_sizes(self, now: float) -> None:
        for datagram in self.mtu.probes(now, self.recovery.rtt.probe_timeout):
            self.ping(now, datagram)

    def ping(self, now: float, datagram: int = 0) -> None:
        number, _ = self._emit([], datagram, now)
        self.recovery.sent(Sent(number, now, 0, datagram, []))

    def note_acknowledgement(self, largest: int, delay: int, missing: bytes, now: float) -> None:
        """Keep the books after the next send, so that a reply does not wait for them."""
        if self._noted:
            self.catch_up()
        flight = self.recovery.flight
        if flight and flight[0].number <= largest:
            self._noted = largest, delay, missing, now
            if missing or len(flight) > 1:  # It may change what should be sent.
                self.catch_up()

    def catch_up(self) -> None:
        if self._noted:
            (largest, delay, missing, now), self._noted = self._noted, None
            self.acknowledge(largest, delay / 1e6, int.from_bytes(missing, "little"), now)

    def acknowledge(self, largest: int, delay: float, missing: int, now: float) -> None:
        persistent = self.recovery.timeouts >= _PERSISTENT_TIMEOUTS
        confirmed, lost = self.recovery.acknowledge(largest, delay, missing, now)
        in_flight, queueing = self._in_flight, self.recovery.rtt.is_queueing
        for record in confirmed:
            self._in_flight -= record.size
            self.mtu.acknowledged(record.number, record.datagram)
            self.congestion.acknowledged(
                record.size, record.time, in_flight, self.mtu.size, queueing
            )
            self.outbox.acknowledged(record.pieces)
        if self._capacity.delivered(in_flight - self._in_flight, self.recovery.rtt, now):
            self.congestion.assure(self._capacity.floor)
        if lost:
            self._lose(lost, now)
            if persistent:
                self._capacity = Capacity()
                self.congestion.collapse(self.mtu.size)

    def expire(self, now: float) -> None:
        if self.recovery.deadline > now:
            return
        lost = self.recovery.expire(now)
        if lost is not None:
            self._lose(lost, now)
            return
        # Resend the oldest data, and add a ping that is small enough to pass a black hole.
        oldest = next((record for record in self.recovery.flight if record.pieces), None)
        if oldest is not None:
            self.outbox.send_again(oldest.pieces)
            oldest.pieces = []
        self._send_chunks(1, now)
        self.ping(now)

    @property
    def deadline(self) -> float:
        paced = self.outbox.ready and self._in_flight < self.congestion.window
        return min(self.recovery.deadline, self._pacer.ready_at if paced else inf)

    def _record_length(self) -> int:
        """In datagrams. A record leaves in one burst, which a slow link's queue must hold."""
        bursts = max(_RECORDS_PER_WINDOW, self.recovery.rtt.minimum / Pacer.BURST_TIME)
        length = self.congestion.window / (bursts * self.mtu.size)
        return int(min(length, self._capacity.longest_record(self.mtu.size))) or 1

    def _send_chunks(self, datagrams: int, now: float) -> int:
        mtu = self.mtu.size
        chunks, pieces = self.outbox.take(record_room(datagrams, mtu) - RECORD_OVERHEAD)
        if not chunks:
            return 0
        number, size = self._emit(chunks, mtu, now)
        self._in_flight += size
        self.records_sent += 1
        self._capacity.sent(-(-size // mtu))
        self.bytes_sent += size
        self.recovery.sent(Sent(number, now, size, size if size < mtu else mtu, pieces))
        return size

    def _lose(self, records: list[Sent], now: float) -> None:
        for record in reversed(records):
            if record.size:  # A lost ping or probe says nothing about congestion.
                self.records_lost += 1
                self._capacity.lost(self.recovery.rtt)
                self._in_flight -= record.size
                self.outbox.send_again(record.pieces)
                self.congestion.lost(record.time, now, self.mtu.size)
                self.mtu.lost(record.number, record.datagram)
