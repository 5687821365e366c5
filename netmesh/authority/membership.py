"""Who belongs to a mesh.

The PSK itself never meets the network. It yields a transport key, which lets a node start a
handshake, and a root identity, whose certificate lets the node finish one. A holder of the PSK
certifies itself. A node that is handed only the transport key and a certificate passes the same
check, and cannot certify another identity.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Self

from netmesh.base.errors import CredentialError, UsageError
from netmesh.base.ids import KEY_SIZE
from netmesh.crypto.identity import Identity, derive_key
from netmesh.crypto.signed import SignedRecord


class Certificate(SignedRecord, frozen=True):
    domain: ClassVar[str] = "membership certificate"

    member: bytes


@dataclass(frozen=True)
class Membership:
    """What one node needs to take part in a mesh."""

    transport_key: bytes = field(repr=False)
    root: bytes
    certificate: bytes

    @classmethod
    def from_psk(cls, psk: bytes, member: bytes) -> Self:
        if not isinstance(psk, bytes) or len(psk) != KEY_SIZE:
            raise UsageError(f"the PSK must be {KEY_SIZE} bytes; for hex, use bytes.fromhex")
        root = Identity(derive_key(psk, b"netmesh membership root v1"))
        transport_key = derive_key(psk, b"netmesh transport key v1")
        return cls(transport_key, root.entity_id, Certificate(member).signed_by(root))

    def check(self, entity_id: bytes, certificate: bytes) -> None:
        """Raise CredentialError unless the certificate makes this entity a member."""
        signer, claim = Certificate.verify(certificate)
        if signer != self.root or claim.member != entity_id:
            raise CredentialError("the membership certificate is for another mesh or identity")
