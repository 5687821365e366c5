"""What a node shows a relay: a pass from its mesh's issuer, and proof that it holds the key."""

from enum import IntEnum
from typing import Annotated, ClassVar

import msgspec

from netmesh.base.errors import CredentialError
from netmesh.crypto.signed import SignedRecord

_Name = Annotated[bytes, msgspec.Meta(min_length=8, max_length=8)]


class Role(IntEnum):
    MEMBER = 0
    GUEST = 1
    OPERATOR = 2


class RelayPass(SignedRecord, frozen=True, array_like=True):
    """The issuer's key names the mesh."""

    domain: ClassVar[str] = "relay pass"

    holder: bytes
    role: Role
    not_after: int
    """Unix seconds, or 0 for never."""


class RelayProof(SignedRecord, frozen=True, array_like=True):
    domain: ClassVar[str] = "relay registration"

    relay_pass: bytes
    cookie: bytes
    incarnation: _Name
    endpoint: _Name


def check_proof(signed: bytes, cookie: bytes) -> tuple[bytes, RelayPass, RelayProof]:
    """Return the issuer, the pass and the proof, or raise CredentialError."""
    holder, proof = RelayProof.verify(signed)
    issuer, relay_pass = RelayPass.verify(proof.relay_pass)
    if proof.cookie != cookie or relay_pass.holder != holder:
        raise CredentialError("the registration is for another address or key")
    return issuer, relay_pass, proof
