"""The listening end of handshakes.

An initiation can be replayed, so answering one changes no connection. The keys wait here, in a
bounded table, until the initiator confirms them by sealing a record.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from netmesh.base.bounded import BoundedDict
from netmesh.base.errors import CredentialError
from netmesh.crypto.noise import NoiseError
from netmesh.protocol.connection import Connection
from netmesh.protocol.drops import Drop
from netmesh.protocol.handshake import Counterpart, Credentials, Hello, Welcome
from netmesh.protocol.path import Address
from netmesh.protocol.session import Session
from netmesh.protocol.throttle import Throttle
from netmesh.wire.datagram import COOKIE, MAC_SIZE, RESPONSE, UNWELCOME, WRONG_KEY, Handshake

_MAX_UNCONFIRMED = 1024
_SMALLEST_INITIATION = 256
"""Below any real one, and above the short answers, so that those cannot amplify a flood."""


class Unconfirmed(NamedTuple):
    session: Session
    address: Address
    resume: Connection | None
    response: Handshake


class Responder:
    def __init__(
        self,
        connections: dict[bytes, Connection],
        has_room: Callable[[Counterpart], bool],
        new_index: Callable[[], int],
        drops: Counter[Drop],
    ) -> None:
        self.unconfirmed: BoundedDict[int, Unconfirmed] = BoundedDict(_MAX_UNCONFIRMED)
        self._indexes: BoundedDict[bytes, int] = BoundedDict(_MAX_UNCONFIRMED)
        """The index given to each recent initiation, so that a repeat costs no Diffie-Hellman."""
        self._has_room = has_room
        self._connections = connections
        self._new_index = new_index
        self._drops = drops
        self._throttle = Throttle()

    def answer(
        self, credentials: Credentials, initiation: Handshake, address: Address, now: float
    ) -> Handshake | None:
        cookie, message = initiation.body[:MAC_SIZE], initiation.body[MAC_SIZE:]
        if len(message) < _SMALLEST_INITIATION:
            return self._drop(Drop.MALFORMED)
        if (index := self._indexes.get(message)) is not None:
            waiting = self.unconfirmed.get(index)
            return waiting.response if waiting else self._drop(Drop.REPLAYED)
        proven = self._throttle.is_proven(cookie, address, now)
        if not self._throttle.allow(address, now, proven=proven):
            self._drop(Drop.OVERLOADED)
            if proven:
                return None
            return Handshake(COOKIE, initiation.session, self._throttle.cookie(address, now))
        try:
            return self._respond(credentials, initiation.session, message, address, now)
        except NoiseError:
            self._drop(Drop.WRONG_KEY)
            return Handshake(WRONG_KEY, initiation.session, b"")
        except CredentialError:
            self._drop(Drop.NOT_A_MEMBER)
            return Handshake(UNWELCOME, initiation.session, b"")

    def _respond(
        self, credentials: Credentials, theirs: int, message: bytes, address: Address, now: float
    ) -> Handshake | None:
        noise = credentials.begin(theirs)
        peer, hello = credentials.read(noise, message, Hello)
        resume = self._connections.get(hello.connection)
        if resume is not None and (
            resume.dialed
            or resume.entity_id != peer.entity_id
            or resume.session.peer.realm is not credentials
        ):
            resume = None
        if resume is None and not self._has_room(peer):
            return self._drop(Drop.OVERLOADED)
        ours = self._new_index()
        welcome = Welcome(credentials.binding, credentials.credential, ours, resume is not None)
        response = Handshake(RESPONSE, theirs, noise.write(msgspec.msgpack.encode(welcome)))
        session = Session(noise.traffic_keys(), peer, ours, theirs, now)
        self.unconfirmed[ours] = Unconfirmed(session, address, resume, response)
        self._indexes[message] = ours
        return response

    def _drop(self, reason: Drop) -> Handshake | None:
        self._drops[reason] += 1
        return None
