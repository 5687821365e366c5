"""A connection: reliable, unordered messages between two authenticated endpoints.

It outlives changes of keys and of address. It ends when either side closes it, when the peer
breaks the protocol, or when the peer leaves records unacknowledged for too long.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Protocol

import msgspec

from netmesh.base.errors import ProtocolError
from netmesh.base.text import printable
from netmesh.protocol.acks import Acknowledger
from netmesh.protocol.inbox import Inbox
from netmesh.protocol.mtu import FLOOR
from netmesh.protocol.path import Address, Path
from netmesh.protocol.puncher import Candidates, Puncher
from netmesh.protocol.sender import Sender
from netmesh.protocol.session import Session
from netmesh.wire import record
from netmesh.wire.datagram import NONCE, record_room, split_record
from netmesh.wire.record import Chunk, Signal

BUSY_KEEPALIVE = 2.0
IDLE_KEEPALIVE = 15.0
STALLED_AFTER = 0.25
DEAD_AFTER = 7.0
_DEAD_AFTER_TIMEOUTS = 3
"""A pause of our own process is not the peer's death, so it must have ignored probes too."""
_MAX_REASON = 200
_PROBES = (Signal.PROBE, Signal.PROBED)

Transmit = Callable[[bytes | bytearray, int, Address], None]
"""Sends a train of datagrams, each of the given size but the last."""


class Application(Protocol):
    """What sits on top of a connection."""

    def admit(self, head: bytes, size: int) -> bool:
        """Whether to buffer a message."""

    def deliver(self, head: bytes, body: bytes) -> None: ...

    def collect(self) -> None:
        """The connection is about to send: hand it any messages held back for batching."""

    def is_busy(self) -> bool:
        """Whether anyone is waiting on the peer, and so needs to learn quickly if it dies."""

    def answered(self) -> None:
        """The peer was heard from after `probe`."""

    def moved(self) -> None: ...

    def needs_handshake(self) -> None:
        """The keys are old, or the peer is silent and may have moved or restarted."""

    def closed(self, reason: str) -> None: ...


class Owner(Protocol):
    transmit: Transmit
    candidates: Candidates

    def wake(self, connection: "Connection") -> None:
        """Call `flush` soon."""

    def hurry(self, connection: "Connection") -> None:
        """Call `flush` now."""

    def forget(self, connection: "Connection") -> None: ...


class Connection:
    def __init__(
        self,
        owner: Owner,
        session: Session,
        address: Address,
        now: float,
        *,
        dialed: bool,
    ) -> None:
        self.id = session.id
        self.entity_id = session.peer.entity_id
        self.dialed = dialed
        self.session = session
        self.path = Path(address, now, leads=dialed)
        self._puncher = Puncher(owner.candidates, leads=dialed)
        self._puncher.path_changed(address, now)
        self.acks = Acknowledger(now)
        self.sender = Sender(self._emit, now - session.began)
        self.is_closed = False
        self.was_expelled = False
        self.moves = 0
        self._owner = owner
        self._number = 0
        self._ping_due = False
        self._probing = False

    @property
    def totals(self) -> dict[str, int]:
        sender = self.sender
        return {
            "records": sender.records_sent,
            "lost": sender.records_lost,
            "bytes": sender.bytes_sent,
            "moves": self.moves,
        }

    def attach(self, application: Application) -> None:
        self._application = application
        self._inbox = Inbox(application.admit, application.deliver)

    def wake(self) -> None:
        """The outbox has changed, or the application has something for `collect`."""
        self._owner.wake(self)

    def hurry(self) -> None:
        """Send what there is, without waiting for the end of the loop's turn."""
        self._owner.hurry(self)

    def probe(self) -> None:
        """Ask the peer for a sign of life."""
        self._ping_due = self._ping_due or not self._probing
        self._probing = True
        self.wake()

    def rekey(self, session: Session) -> None:
        session.first_record = self._records
        self.session = session
        self._ping_due = True

    def move(self, address: Address, now: float) -> None:
        """Follow the peer to an address that is proven to be its own."""
        if address != self.path.address:
            if address[0] != self.path.address[0]:
                self.sender.reset_path()
            self.path.address, self.path.heard_at = address, now
            self._puncher.path_changed(address, now)
            self.moves += 1
            self._ping_due = True
            self._application.moved()

    def close(self, reason: str, now: float) -> None:
        if not self.is_closed:
            for _ in range(2):  # Nothing will resend it.
                self._signal(now, Signal.CLOSE, reason.encode()[:_MAX_REASON])
            self.abandon(reason)

    def abandon(self, reason: str) -> None:
        """End the connection without telling the peer."""
        if not self.is_closed:
            self.is_closed = True
            self._owner.forget(self)
            self._application.closed(reason)

    def receive(self, number: int, plaintext: bytes, address: Address, now: float) -> bool:
        """Take an authenticated record. False if it is a replay."""
        acks = self.acks
        ahead = number - acks.window.largest
        if not acks.window.accept(number):
            return False
        if ahead > 0:
            acks.heard_at = now
        try:
            largest, delay, missing, chunks, signal, argument = record.decode(plaintext)
            if largest > self._number:
                raise ProtocolError("a record that was never sent is acknowledged")
            path = self.path
            if address == path.address:
                path.heard_at = now
            elif ahead > 0 and signal not in _PROBES and (token := path.challenge(address, now)):
                self._signal(now, Signal.CHALLENGE, token, address)
            self.sender.note_acknowledgement(largest, delay, missing, now)
            if chunks:
                acks.owe(now, ahead != 1)
                for chunk in chunks:
                    if not self.is_closed:
                        self._inbox.receive(chunk)
            if signal:
                self._on_signal(signal, argument, address, now)
        except (ProtocolError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self.close(f"protocol violation: {printable(str(error))}", now)
        if self._probing and ahead > 0:
            self._probing = False
            self._application.answered()
        return True

    def flush(self, now: float) -> float:
        """Send what is due. Return when `expire` and `flush` should next be called."""
        self._application.collect()
        sender = self.sender
        if self._ping_due:
            self._ping_due = False
            sender.ping(now)
        if sender.flush(now):
            self.wake()
            return inf
        if self.acks.deadline <= now:
            self._send([], Signal.NONE, b"", FLOOR, now)
        if self._puncher.due_at <= now:
            self._puncher.offer(partial(self._signal, now), now)
        liveness = self._dead_at if sender.recovery.flight else self._keepalive_at
        return min(
            sender.deadline,
            self.acks.deadline,
            liveness,
            self._puncher.due_at,
            self.session.expires_at,
        )

    def expire(self, now: float) -> None:
        self.sender.catch_up()
        recovery = self.sender.recovery
        if self._dead_at <= now:
            self.close("the peer stopped answering", now)
        elif self.session.is_expired(now, self._records):
            self.close("the keys or a membership expired", now)
        else:
            self.sender.expire(now)
            if not recovery.flight and self._keepalive_at <= now:
                self._ping_due = True
            stalled = now - recovery.waiting_since >= STALLED_AFTER and recovery.timeouts > 1
            if stalled or self.session.is_stale(now, self._records):
                self._application.needs_handshake()

    @property
    def _records(self) -> int:
        return self._number + self.acks.window.largest

    @property
    def _dead_at(self) -> float:
        recovery = self.sender.recovery
        ignored_probes = recovery.timeouts >= _DEAD_AFTER_TIMEOUTS
        return recovery.waiting_since + DEAD_AFTER if ignored_probes else inf

    @property
    def _keepalive_at(self) -> float:
        interval = BUSY_KEEPALIVE if self._application.is_busy() else IDLE_KEEPALIVE
        # The listener waits a little longer, so that one ping serves both ends.
        return self.acks.heard_at + (interval if self.dialed else interval + 0.25)

    def _on_signal(self, signal: int, argument: bytes, source: Address, now: float) -> None:
        if signal == Signal.CLOSE:
            reason = printable(argument[:_MAX_REASON].decode(errors="replace"))
            self.was_expelled = reason == record.REMOVED
            self.abandon(f"the peer closed the connection: {reason}")
        elif signal == Signal.CHALLENGE:
            self._signal(now, Signal.ECHO, argument[:8])
        elif signal == Signal.ECHO:
            if address := self.path.validated(argument):
                self.move(address, now)
        elif Signal.OFFER <= signal <= Signal.PROBED:
            send = partial(self._signal, now)
            if address := self._puncher.receive(signal, argument, source, send, now):
                self.move(address, now)
        else:  # A ping, or a signal from a later release.
            self.acks.owe(now, urgent=True)

    def _signal(
        self, now: float, signal: Signal, argument: bytes, address: Address | None = None
    ) -> None:
        owed = self.acks.deadline
        self._send([], signal, argument, FLOOR, now, address)
        if address:  # It may never arrive, and the acknowledgement that it carries with it.
            self.acks.deadline = owed

    def _emit(self, chunks: list[Chunk], datagram: int, now: float) -> tuple[int, int]:
        if chunks:
            return self._send(chunks, 0, b"", datagram, now)
        padding = 0
        if datagram:
            # From 256 bytes on, padding has a header of one size, so this lands on the byte.
            sample = record.encode((*self.acks.take(now), [], Signal.PING, bytes(256)))
            padding = 256 + record_room(1, datagram) - len(sample)
        return self._send([], Signal.PING, bytes(padding), datagram or FLOOR, now)

    def _send(
        self,
        chunks: list[Chunk],
        signal: int,
        argument: bytes,
        datagram: int,
        now: float,
        address: Address | None = None,
    ) -> tuple[int, int]:
        self._number += 1
        session = self.session
        nonce = NONCE.pack(session.remote_index, self._number)
        plaintext = record.encode((*self.acks.take(now), chunks, signal, argument))
        train = split_record(nonce, session.seal(nonce, plaintext, None), datagram)
        self._owner.transmit(train, datagram, address or self.path.address)
        return self._number, len(train)
