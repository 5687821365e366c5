"""A root's question to a node about what it enforces, and the node's signed answer.

The answer is bound to the question, and so to its nonce. Nodes that carry either can withhold it,
but can neither forge an answer nor pass off an old one.
"""

import hashlib
from typing import Annotated, ClassVar, Literal

import msgspec

from netmesh.base.errors import CredentialError
from netmesh.crypto.signed import SignedRecord

INQUIRY_LIFE = 300
"""Seconds, either side of its issue, for which an inquiry opens a list of members."""

_U32 = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Inquiry(SignedRecord, frozen=True, kw_only=True):
    """Its signer is the org or subnet authority that it asks about."""

    domain: ClassVar[str] = "authority inquiry"

    about: Literal["org", "subnet"]
    nonce: bytes
    issued_at: int
    carriers: tuple[bytes, ...]
    """The entities that may present it."""
    wants_members: bool = False
    fact: bytes = b""
    """The id of the revocation that has just been issued."""
    subject: bytes = b""
    scope: _U32 = 0
    epoch: _U32 = 0
    rights: _U32 = 0


class Admitted(msgspec.Struct, frozen=True, array_like=True, order=True):
    authority: bytes
    scope: _U32
    subject: bytes
    rights: _U32
    generation: int
    expires_at: int


class OrgMember(msgspec.Struct, frozen=True, array_like=True):
    subject: bytes
    floor: int
    generation: int | None = None
    """Of the certificate that it shows, if it is connected."""
    objection: str | None = None


class Attestation(SignedRecord, frozen=True, kw_only=True):
    domain: ClassVar[str] = "authority attestation"

    inquiry: bytes = b""
    observed_at: int = 0
    is_stored: bool = False
    """Every fact that it holds is on its disk."""
    holds_fact: bool = False
    subject_is_admitted: bool = False
    """The subject is connected, with a credential that no floor has ended."""

    enforces_org: bool = False
    heard_at: int = 0
    floor: int = 0
    members: tuple[OrgMember, ...] = ()

    epoch: int = 0
    revision: int = 0
    floors: tuple[int, int, int] = (0, 0, 0)
    """The subject's, for each of the `SubnetRights`."""
    floors_before: tuple[int, int, int] = (0, 0, 0)
    """What they would be without the fact."""
    admitted: tuple[Admitted, ...] = ()


def inquiry_digest(signed: bytes) -> bytes:
    return hashlib.blake2s(signed).digest()


def check_attestation(signed: bytes, inquiry: bytes) -> tuple[bytes, Attestation]:
    """Its signer and what it says, if it answers this very inquiry."""
    signer, attestation = Attestation.verify(signed)
    if attestation.inquiry != inquiry_digest(inquiry):
        raise CredentialError("the attestation answers another inquiry")
    return signer, attestation
