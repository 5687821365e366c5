"""Invitations, and the grant that a device gets for one.

An operator has a *door*: a second handshake key on its socket, behind which there is nothing but
joining and renewing. The door's key does not depend on the PSK, so members find their way back
after the PSK changes. It lets its holder knock, and no more.
"""

import json
import re
from typing import ClassVar, NamedTuple, Self

import msgspec

from netmesh.authority.membership import Membership
from netmesh.authority.pasted import TextForm
from netmesh.authority.relations import Relations
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity, derive_key
from netmesh.crypto.signed import SignedRecord

TOKEN_PREFIX = "netmesh-join_"
OPERATOR_ENDPOINT = b"operator"

_FORM = TextForm(TOKEN_PREFIX, "join token")
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")


class Door(msgspec.Struct, frozen=True, array_like=True):
    """How to reach an operator and know it."""

    operator: bytes
    noise_key: bytes
    addresses: tuple[str, ...]
    relays: tuple[str, ...]
    key: bytes
    guest_pass: bytes

    def __repr__(self) -> str:
        return f"Door({', '.join(self.addresses)})"


def guest_identity(door_key: bytes) -> Identity:
    """The holder of the guest pass, which relays let through to the operator alone."""
    return Identity(derive_key(door_key, b"netmesh guest v1"))


class Invitation(SignedRecord, frozen=True, array_like=True):
    """Only the issuer can make its signature, so the signed bytes are the secret."""

    domain: ClassVar[str] = "invitation"

    offer: bytes
    created_at: int
    expires_at: int
    uses: int
    needs_approval: bool
    subject: bytes | None
    domain_name: str
    trust_domain: bytes
    door: Door
    relations: Relations


class Token(NamedTuple):
    issuer: bytes
    invitation: Invitation
    signed: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a token, even one that was quoted or wrapped. No error repeats it."""
        return _FORM.read(text, lambda signed: cls(*Invitation.verify(signed), signed))

    @classmethod
    def from_file(cls, data: bytes) -> Self:
        """Read a token from what an editor or a shell saved: UTF-8, UTF-16 or UTF-32."""
        return cls.parse(data.decode(json.detect_encoding(data), "replace"))

    @property
    def text(self) -> str:
        return _FORM.write(self.signed)

    def __repr__(self) -> str:
        return f"Token(offer={self.invitation.offer.hex()})"


class Grant(msgspec.Struct, frozen=True):
    """All that a member holds besides its identity. It never includes the PSK."""

    membership: Membership
    relay_pass: bytes
    issuer: bytes
    door: Door
    domain_name: str
    renew_at: int
    """Unix seconds, or 0 for never."""


def parse_member_name(text: str) -> str:
    name = text.strip().lower()
    if not _NAME.fullmatch(name):
        raise UsageError(
            "a member's name has 1 to 63 letters, digits, dots, hyphens or underscores, "
            "and starts with a letter or digit"
        )
    return name


def issuer_fingerprint(issuer: bytes) -> str:
    """Short enough to compare over the telephone."""
    return derive_key(issuer, b"netmesh issuer fingerprint v1")[:8].hex("-", 2).upper()
