"""Rights on a channel: a root grants them to an issuer, which passes them to a device."""

import re
from enum import IntFlag
from typing import ClassVar, NamedTuple, Self

from xxhash import xxh3_64_intdigest

from netmesh.authority.layout import U8, U32, U64, Key, Record, exceeds
from netmesh.base.errors import CredentialError, UsageError


class ChannelRights(IntFlag):
    PUBLISH = 1
    SUBSCRIBE = 2
    DELEGATE = 8


def parse_channel(text: str) -> str:
    name = text.strip()
    if not re.fullmatch(r"[a-z0-9._/-]{1,255}", name) or {"", ".", ".."} & {*name.split("/")}:
        raise UsageError(
            "a channel's name has 1 to 255 lower-case letters, digits, dots, hyphens, underscores "
            f"or slashes, and no empty, `.` or `..` part; {text[:60]!r} does not"
        )
    return name


def channel_hash(name: str) -> int:
    return xxh3_64_intdigest(name.encode())


class ChannelToken(Record, frozen=True, kw_only=True):
    label: ClassVar[str] = "channel grant"
    signer_field: ClassVar[str] = "issuer"

    issuer: Key
    subject: Key
    rights: U32
    channel: U64
    generation: U32
    not_before: U64
    not_after: U64
    depth: U8
    """How many more times it may be passed on."""
    nonce: U64

    def flaw(self) -> str | None:
        if not self.rights or self.rights & ~sum(ChannelRights):
            return "it has no rights, or unknown ones"
        return "it ends before it begins" if self.not_after <= self.not_before else None


class ChannelCredential(NamedTuple):
    """A token from the root, or from an issuer within its own token."""

    leaf: ChannelToken
    issuer: ChannelToken | None = None

    @property
    def root(self) -> bytes:
        return (self.issuer or self.leaf).issuer

    def encode(self) -> bytes:
        return (self.issuer.encode() if self.issuer else b"") + self.leaf.encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        first, rest = ChannelToken.decode_first(data)
        credential = cls(ChannelToken.decode(rest), first) if rest else cls(first)
        if flaw := credential.flaw():
            raise CredentialError(f"the channel credential is unusable: {flaw}")
        return credential

    def flaw(self) -> str | None:
        leaf, issuer = self
        if issuer is None:
            return None
        if leaf.issuer != issuer.subject or leaf.channel != issuer.channel:
            return "its issuer's grant is for another key or channel"
        if not issuer.rights & ChannelRights.DELEGATE or leaf.depth >= issuer.depth:
            return "its issuer may not pass the grant on"
        if leaf.rights & ~issuer.rights:
            return "it has rights that the issuer's grant lacks"
        if exceeds(leaf, issuer):
            return "it is valid at times when the issuer's grant is not"
        return None
