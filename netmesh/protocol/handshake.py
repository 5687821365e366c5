"""What both ends of a handshake say, and how each checks the other.

Noise proves a static key. A signed binding ties that key to an Ed25519 identity, and a credential,
which this package passes on unread, ties the identity to the mesh.
"""

from collections.abc import Callable
from typing import Annotated, ClassVar, TypeVar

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


class Credentials:
    """What an endpoint shows in a handshake, and what it demands."""

    def __init__(
        self,
        identity: Identity,
        transport_key: bytes,
        credential: bytes,
        check: Callable[[bytes, bytes], None],
    ) -> None:
        """`check(entity_id, credential)` raises CredentialError for a peer that is not welcome."""
        self.mac_key = derive_key(transport_key, b"netmesh handshake mac v1")
        self.binding = KeyBinding(identity.noise_key).signed_by(identity)
        self.credential = credential
        self._secret = identity.noise_secret
        self._transport_key = transport_key
        self._check = check

    def begin(self, initiator_index: int, responder_key: bytes | None = None) -> NoiseHandshake:
        prologue = b"netmesh %d %d" % (VERSION, initiator_index)
        return NoiseHandshake(self._secret, self._transport_key, prologue, responder_key)

    def read(self, noise: NoiseHandshake, message: bytes, kind: type[_G]) -> tuple[bytes, _G]:
        """Return the peer's entity id and greeting, or raise NoiseError or CredentialError."""
        try:
            greeting = msgspec.msgpack.decode(noise.read(message), type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise CredentialError("the greeting is malformed") from error
        entity_id, binding = KeyBinding.verify(greeting.binding)
        if binding.noise_key != noise.remote_key:
            raise CredentialError("the identity does not own the key that made the handshake")
        self._check(entity_id, greeting.credential)
        return entity_id, greeting
