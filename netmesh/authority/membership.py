"""Who belongs to a mesh.

The PSK itself never meets the network. It yields a transport key, which lets a node start a
handshake, and a root identity, whose certificate lets the node finish one. A holder of the PSK is
an owner and certifies itself. A device is handed only the transport key and a short-lived
certificate. It passes the same check, and cannot certify another identity.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import ClassVar

from netmesh.base.errors import CredentialError, UsageError
from netmesh.base.ids import KEY_SIZE
from netmesh.crypto.identity import Identity, derive_key
from netmesh.crypto.signed import SignedRecord


class Certificate(SignedRecord, frozen=True):
    domain: ClassVar[str] = "membership certificate"

    member: bytes
    name: str = ""
    not_after: int = 0
    """Unix seconds. An owner's certificate has 0, and does not expire."""

    def life(self, now: float) -> float:
        return self.not_after - now if self.not_after else inf


class Removals(SignedRecord, frozen=True):
    """Every removed member whose certificate might still be taken. The highest serial stands."""

    domain: ClassVar[str] = "list of removals"

    serial: int = 0
    members: frozenset[bytes] = frozenset()


class Root:
    """What a holder of the PSK can do."""

    def __init__(self, psk: bytes) -> None:
        if not isinstance(psk, bytes) or len(psk) != KEY_SIZE:
            raise UsageError(f"the PSK must be {KEY_SIZE} bytes; for hex, use bytes.fromhex")
        self.identity = Identity(derive_key(psk, b"netmesh membership root v1"))
        self._transport_key = derive_key(psk, b"netmesh transport key v1")

    def admit(self, certificate: Certificate) -> "Membership":
        signed = certificate.signed_by(self.identity)
        return Membership(self._transport_key, self.identity.entity_id, signed)


@dataclass(frozen=True)
class Membership:
    """What one node needs to take part in a mesh."""

    transport_key: bytes = field(repr=False)
    root: bytes
    certificate: bytes

    @classmethod
    def from_psk(cls, psk: bytes, member: bytes) -> "Membership":
        return Root(psk).admit(Certificate(member))

    @property
    def claim(self) -> Certificate:
        return Certificate.peek(self.certificate)[1]

    @property
    def trust_domain(self) -> bytes:
        """A public label of the PSK."""
        return derive_key(self.root, b"netmesh trust domain v1")[:16]


class Admission:
    """Decides who may connect, from this node's membership and the removals that it knows of."""

    def __init__(self, membership: Membership, wall_clock: Callable[[], float]) -> None:
        self.membership = membership
        self.removals = Removals()
        self.signed_removals = b""
        self.is_open = True
        self._clock = wall_clock

    def check(self, entity_id: bytes, certificate: bytes) -> float:
        """Return the seconds for which this entity is admitted, or raise CredentialError."""
        signer, claim = Certificate.verify(certificate)
        if signer != self.membership.root or claim.member != entity_id:
            raise CredentialError("the membership certificate is for another mesh or identity")
        if entity_id in self.removals.members:
            raise CredentialError("it has been removed from the mesh")
        now = self._clock()
        # A node that has not renewed may have missed any news, so it admits nobody.
        if not self.is_open or (own := self.membership.claim.life(now)) <= 0:
            raise CredentialError("this node's own membership has ended")
        if (life := claim.life(now)) <= 0:
            raise CredentialError("its membership has expired, or this machine's clock is wrong")
        return min(own, life)

    def renew(self, membership: Membership) -> bool:
        """Take a new membership. True if the PSK has changed, so that no old one counts."""
        rotated = membership.root != self.membership.root
        self.membership = membership
        if rotated:
            self.removals, self.signed_removals = Removals(), b""
        return rotated

    def learn(self, signed_removals: bytes) -> bool:
        """Adopt a list if it is newer. Raise CredentialError unless the root signed it."""
        signer, removals = Removals.verify(signed_removals)
        if signer != self.membership.root:
            raise CredentialError("the list of removals is for another mesh")
        newer = removals.serial > self.removals.serial
        if newer:
            self.removals, self.signed_removals = removals, signed_removals
        return newer
