"""The dialing end of a handshake. Its owner resends `datagram` until there is an outcome."""

from collections.abc import Callable

import msgspec

from netmesh.base import ids
from netmesh.base.errors import ConnectError, CredentialError
from netmesh.crypto.noise import NoiseError
from netmesh.protocol.connection import Connection
from netmesh.protocol.handshake import NO_COOKIE, Credentials, Hello, Welcome
from netmesh.protocol.session import Session
from netmesh.wire.datagram import COOKIE, INITIATION, MAC_SIZE, UNWELCOME, Handshake

Outcome = Connection | ConnectError


class Initiator:
    def __init__(
        self,
        credentials: Credentials,
        index: int,
        node_id: int,
        noise_key: bytes,
        resume: Connection | None,
        finish: Callable[[Outcome], None],
        now: float,
    ) -> None:
        self.index = index
        self.resume = resume
        self.finish = finish
        self.rebuff: int | None = None
        """A member answered WRONG_KEY or UNWELCOME. Another address may yet answer otherwise."""
        self.credentials = credentials
        self._node_id = node_id
        self._began = now
        self._cookie = NO_COOKIE
        self._noise = credentials.begin(index, noise_key)
        hello = Hello(
            credentials.binding, credentials.credential, resume.id if resume else bytes(32)
        )
        try:
            self._message = self._noise.write(msgspec.msgpack.encode(hello))
        except NoiseError:
            raise ConnectError("the peer's public key is not a usable key; check it") from None

    @property
    def datagram(self) -> bytes:
        initiation = Handshake(INITIATION, self.index, self._cookie + self._message)
        return initiation.pack(self.credentials.mac_key)

    def take_hint(self, answer: Handshake) -> bool:
        """Note an answer that is not a response. True if the datagram has changed."""
        if answer.kind != COOKIE:
            self.rebuff = UNWELCOME if self.rebuff == UNWELCOME else answer.kind
        elif len(answer.body) == MAC_SIZE and answer.body != self._cookie:
            first, self._cookie = self._cookie == NO_COOKIE, answer.body
            return first
        return False

    def complete(self, response: Handshake) -> tuple[Session, bool]:
        """Return the session, and whether the responder resumed the connection."""
        try:
            peer, welcome = self.credentials.read(self._noise, response.body, Welcome)
        except NoiseError:
            raise ConnectError("the answer to the handshake did not authenticate") from None
        except CredentialError as error:
            raise ConnectError(f"the peer is not a member of this mesh: {error}") from None
        if (node_id := ids.node_id(peer.entity_id)) != self._node_id:
            raise ConnectError(
                f"the node with this public key has node id {ids.format_id(node_id)}, "
                f"not {ids.format_id(self._node_id)}; check the node id"
            )
        session = Session(self._noise.traffic_keys(), peer, self.index, welcome.index, self._began)
        return session, welcome.resumed
