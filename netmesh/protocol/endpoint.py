"""Everything that shares one socket: sorts datagrams to handshakes and connections.

A driver calls `receive` with what arrives, `expire` at `timers.deadline`, and `flush` after either
and whenever it is woken. Bad datagrams are counted and dropped; they never raise.
"""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Protocol

from cryptography.exceptions import InvalidTag

from netmesh.base.errors import ConnectError
from netmesh.protocol.assembler import Assembler
from netmesh.protocol.connection import Application, Connection, Transmit
from netmesh.protocol.drops import Drop
from netmesh.protocol.handshake import Counterpart, Credentials
from netmesh.protocol.initiator import Initiator, Outcome
from netmesh.protocol.path import Address
from netmesh.protocol.puncher import Candidates
from netmesh.protocol.responder import Responder, Unconfirmed
from netmesh.protocol.session import Session
from netmesh.protocol.timers import Timers
from netmesh.wire import datagram as wire
from netmesh.wire.datagram import DATA, HEADER_SIZE, NONCE_START, Handshake

_SESSIONS_KEPT = 3
"""Records under older keys may still be on their way."""
MAX_CONNECTIONS = 16_384
MAX_PER_IDENTITY = 4096


class Host(Protocol):
    """What runs an endpoint."""

    def request_flush(self) -> None: ...

    def flush(self) -> None: ...


class Endpoint:
    def __init__(
        self,
        credentials: Credentials,
        host: Host,
        transmit: Transmit,
        candidates: Candidates,
        accept: Callable[[Connection], Application],
    ) -> None:
        self.transmit = transmit
        self.candidates = candidates
        self.realms = [credentials]
        """A handshake may be answered under any of these. The first is the mesh's own."""
        self.connections: dict[bytes, Connection] = {}
        self.drops: Counter[Drop] = Counter()
        self.handshakes = 0
        self.timers: Timers[Connection] = Timers()
        self.awake: dict[Connection, None] = {}
        self._accept = accept
        self._request_flush = host.request_flush
        self._flush_now = host.flush
        self._shares: Counter[bytes] = Counter()
        self._closed_totals: Counter[str] = Counter()
        self._sessions: dict[int, tuple[Session, Connection]] = {}
        self._indexes: dict[Connection, list[int]] = {}
        self._initiators: dict[int, Initiator] = {}
        self._responder = Responder(self.connections, self._has_room, self._new_index, self.drops)
        self._assembler = Assembler()

    def initiate(
        self,
        node_id: int,
        noise_key: bytes,
        resume: Connection | None,
        finish: Callable[[Outcome], None],
        now: float,
    ) -> Initiator:
        """Start a handshake, for a new connection or to give `resume` new keys."""
        index = self._new_index()
        initiator = Initiator(self.realms[0], index, node_id, noise_key, resume, finish, now)
        self._initiators[index] = initiator
        return initiator

    def give_up(self, initiator: Initiator) -> None:
        self._initiators.pop(initiator.index, None)

    def receive(self, train: bytes, size: int, address: Address, now: float) -> None:
        """Take datagrams from one address, end to end, each of `size` bytes but the last."""
        if len(train) <= size:
            self._receive_datagram(train, address, now)
        elif size > HEADER_SIZE and train[0] == DATA and (sealed := wire.join_record(train, size)):
            self._receive_record(train[NONCE_START:HEADER_SIZE], sealed, address, now)
        else:
            for start in range(0, len(train), size):
                self._receive_datagram(train[start : start + size], address, now)

    def flush(self, now: float) -> None:
        awake, self.awake = self.awake, {}
        for connection in awake:
            if not connection.is_closed:
                self.timers.fire_by(connection, connection.flush(now))

    def expire(self, now: float) -> None:
        for connection in self.timers.take_due(now):
            self.awake[connection] = None
            connection.expire(now)

    def expel(self, unwelcome: Callable[[bytes], bool], reason: str, now: float) -> None:
        """End the mesh connections of these entities, and the handshakes that would make more."""

        def leaves(peer: Counterpart) -> bool:
            return peer.realm is self.realms[0] and unwelcome(peer.entity_id)

        unconfirmed = self._responder.unconfirmed
        for index in [i for i, waiting in unconfirmed.items() if leaves(waiting.session.peer)]:
            del unconfirmed[index]
        for connection in [c for c in self.connections.values() if leaves(c.session.peer)]:
            connection.close(reason, now)

    def wake(self, connection: Connection) -> None:
        self.awake[connection] = None
        self._request_flush()

    def hurry(self, connection: Connection) -> None:
        self.awake[connection] = None
        self._flush_now()

    @property
    def totals(self) -> Counter[str]:
        """`Connection.totals`, summed over every connection that there has been."""
        totals = self._closed_totals.copy()
        for connection in self.connections.values():
            totals.update(connection.totals)
        return totals

    def forget(self, connection: Connection) -> None:
        self._closed_totals.update(connection.totals)
        self.timers.cancel(connection)
        del self.connections[self._key(connection)]
        self._shares[connection.entity_id] -= 1
        if not self._shares[connection.entity_id]:
            del self._shares[connection.entity_id]
        for index in self._indexes.pop(connection):
            del self._sessions[index]

    def _receive_datagram(self, datagram: bytes, address: Address, now: float) -> None:
        if len(datagram) <= HEADER_SIZE:
            self.drops[Drop.MALFORMED] += 1
            return
        kind, position, count, index, _ = wire.DATA_HEADER.unpack_from(datagram)
        if kind != DATA:
            self._receive_handshake(datagram, address, now)
        elif not position < count <= wire.MAX_PIECES:
            self.drops[Drop.MALFORMED] += 1
        elif index not in self._sessions and index not in self._responder.unconfirmed:
            self.drops[Drop.UNKNOWN_SESSION] += 1
        else:
            nonce, piece = datagram[NONCE_START:HEADER_SIZE], datagram[HEADER_SIZE:]
            sealed = piece if count == 1 else self._assembler.add(nonce, position, count, piece)
            if sealed:
                self._receive_record(nonce, sealed, address, now)

    def _receive_record(self, nonce: bytes, sealed: bytes, address: Address, now: float) -> None:
        index, number = wire.NONCE.unpack(nonce)
        keys = self._sessions.get(index) or self._responder.unconfirmed.get(index)
        if keys is None:
            self.drops[Drop.UNKNOWN_SESSION] += 1
            return
        try:
            plaintext = keys[0].open(nonce, sealed, None)
        except InvalidTag:
            self.drops[Drop.FORGED] += 1
            return
        connection = self._confirm(keys, number, now) if isinstance(keys, Unconfirmed) else keys[1]
        if connection is None:
            self.drops[Drop.UNKNOWN_SESSION] += 1
        elif connection.receive(number, plaintext, address, now):
            self.awake[connection] = None
        else:
            self.drops[Drop.REPLAYED] += 1

    def _confirm(self, waiting: Unconfirmed, number: int, now: float) -> Connection | None:
        """The initiator has used its keys, so its initiation was no replay."""
        session, connection = waiting.session, waiting.resume
        del self._responder.unconfirmed[session.local_index]
        if session.is_stale(now, 0) or session.is_expired(now, 0):
            return None
        if connection is None:
            return self._open(session, waiting.address, now, dialed=False)
        if connection.is_closed:
            return None
        if number > connection.acks.window.largest:  # Otherwise later keys have overtaken these.
            self._rekey(connection, session)
        return connection

    def _receive_handshake(self, datagram: bytes, address: Address, now: float) -> None:
        if datagram[0] >> 4 != wire.VERSION:
            self.drops[Drop.UNKNOWN_VERSION] += 1
        elif not wire.INITIATION <= datagram[0] <= wire.UNWELCOME:
            self.drops[Drop.MALFORMED] += 1
        else:
            for realm in self.realms:
                if handshake := Handshake.unpack(datagram, realm.mac_key):
                    return self._take_handshake(realm, handshake, address, now)
            self.drops[Drop.WRONG_PSK] += 1
        return None

    def _take_handshake(
        self, realm: Credentials, handshake: Handshake, address: Address, now: float
    ) -> None:
        if handshake.kind == wire.INITIATION:
            if answer := self._responder.answer(realm, handshake, address, now):
                self.transmit(answer.pack(realm.mac_key), wire.MAX_HANDSHAKE, address)
        elif (
            initiator := self._initiators.get(handshake.session)
        ) is None or initiator.credentials is not realm:
            self.drops[Drop.UNKNOWN_SESSION] += 1
        elif handshake.kind == wire.RESPONSE:
            self.give_up(initiator)
            initiator.finish(self._complete(initiator, handshake, address, now))
        elif initiator.take_hint(handshake):
            self.transmit(initiator.datagram, wire.MAX_HANDSHAKE, address)

    def _complete(
        self, initiator: Initiator, response: Handshake, address: Address, now: float
    ) -> Outcome:
        try:
            session, resumed = initiator.complete(response)
        except ConnectError as error:
            return error
        connection = initiator.resume
        if connection is not None and resumed:
            if connection.is_closed:
                return ConnectError("the connection ended during the handshake")
            self._rekey(connection, session)
            connection.move(address, now)
        else:
            if connection is not None:
                connection.abandon("the peer has restarted or lost the connection")
            connection = self._open(session, address, now, dialed=True)
        connection.probe()
        return connection

    def _open(self, session: Session, address: Address, now: float, *, dialed: bool) -> Connection:
        connection = Connection(self, session, address, now, dialed=dialed)
        self._shares[connection.entity_id] += 1
        self.connections[self._key(connection)] = connection
        self._indexes[connection] = []
        self._rekey(connection, session)
        connection.attach(self._accept(connection))
        return connection

    def _rekey(self, connection: Connection, session: Session) -> None:
        self.handshakes += 1
        self._sessions[session.local_index] = (session, connection)
        indexes = self._indexes[connection]
        indexes.append(session.local_index)
        if len(indexes) > _SESSIONS_KEPT:
            del self._sessions[indexes.pop(0)]
        connection.rekey(session)

    def _has_room(self, peer: Counterpart) -> bool:
        share = self._shares[peer.entity_id]
        return len(self.connections) < MAX_CONNECTIONS and share < MAX_PER_IDENTITY

    @staticmethod
    def _key(connection: Connection) -> bytes:
        """An endpoint that dials itself holds both ends. Only a listener's end can be resumed."""
        return b"dialed" + connection.id if connection.dialed else connection.id

    def _new_index(self) -> int:
        tables = (self._sessions, self._initiators, self._responder.unconfirmed)
        while True:
            index = secrets.randbits(32)
            if not any(index in table for table in tables):
                return index
