"""What both ends of a handshake say, and how each checks the other.

Noise proves a static key. A signed binding ties that key to an Ed25519 identity, and a credential,
which this package passes on unread, ties the identity to the mesh.
"""

from collections.abc import Callable
from typing import Annotated, ClassVar, NamedTuple, TypeVar

import msgspec

from netmesh.base.errors import CredentialError
from netmesh.crypto.identity import Identity, derive_key
from netmesh.crypto.noise import NoiseHandshake
from netmesh.crypto.signed import SignedRecord
from netmesh.wire.datagram import MAC_SIZE, VERSION

NO_COOKIE = bytes(MAC_SIZE)


class KeyBinding(SignedRecord, frozen=True):
    domain: ClassVar[str] = "key binding"

    noise_key: bytes


class _Greeting(msgspec.Struct, array_like=True):
    """Later releases may append fields."""

    binding: bytes
    credential: bytes


class Hello(_Greeting):
    connection: bytes
    """The connection that the new keys are for, or 32 zero bytes to start one."""


class Welcome(_Greeting):
    index: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    resumed: bool
    """False if the responder does not know the connection, and so starts another."""


_G = TypeVar("_G", bound=_Greeting)


class Counterpart(NamedTuple):
    """The other end, as a handshake has shown it."""

    entity_id: bytes
    credential: bytes
    life: float
    realm: "Credentials"
    """What it was checked against."""


class Credentials:
    """What an endpoint shows in a handshake, and what it demands."""

    def __init__(
        self,
        identity: Identity,
        transport_key: bytes,
        credential: bytes,
        check: Callable[[bytes, bytes], float],
    ) -> None:
        """`check(entity_id, credential)` says for how many seconds a peer is welcome.

        It raises CredentialError for one that is not.
        """
        self.binding = KeyBinding(identity.noise_key).signed_by(identity)
        self._secret = identity.noise_secret
        self._check = check
        self.replace(transport_key, credential)

    def replace(self, transport_key: bytes, credential: bytes) -> None:
        """Use these from the next handshake on."""
        self.mac_key = derive_key(transport_key, b"netmesh handshake mac v1")
        self.credential = credential
        self._transport_key = transport_key

    def begin(self, initiator_index: int, responder_key: bytes | None = None) -> NoiseHandshake:
        prologue = b"netmesh %d %d" % (VERSION, initiator_index)
        return NoiseHandshake(self._secret, self._transport_key, prologue, responder_key)

    def read(self, noise: NoiseHandshake, message: bytes, kind: type[_G]) -> tuple[Counterpart, _G]:
        """Return the peer and its greeting, or raise NoiseError or CredentialError."""
        try:
            greeting = msgspec.msgpack.decode(noise.read(message), type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise CredentialError("the greeting is malformed") from error
        entity_id, binding = KeyBinding.verify(greeting.binding)
        if binding.noise_key != noise.remote_key:
            raise CredentialError("the identity does not own the key that made the handshake")
        life = self._check(entity_id, greeting.credential)
        return Counterpart(entity_id, greeting.credential, life, self), greeting
