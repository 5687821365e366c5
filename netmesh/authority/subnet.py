"""What a subnet authority, and the issuer that it delegates to, sign."""

import re
from enum import IntFlag
from typing import Annotated, ClassVar, NamedTuple, Self

from netmesh.authority.layout import U8, U32, U64, Key, Record, exceeds, window_flaw
from netmesh.base.errors import CredentialError, UsageError

GLOBAL = 0
LONGEST_CREDENTIAL = 30 * 86_400

_DIRECT, _DELEGATED = b"\x01", b"\x02"


class SubnetRights(IntFlag):
    ATTACH = 1
    ROUTE = 2
    EXPORT = 4


def parse_scope(text: str) -> int:
    """`global`, or up to four dotted levels. The first level is the top byte."""
    levels = text.strip().lower().replace("global", "0", text.strip().isalpha()).split(".")
    if len(levels) > 4 or not all(re.fullmatch("[0-9]{1,3}", n) and int(n) < 256 for n in levels):
        raise UsageError(
            f"a scope is `global`, or up to four dotted numbers from 0 to 255, not {text[:60]!r}"
        )
    return int.from_bytes(bytes(map(int, levels)).ljust(4, b"\0"))


def format_scope(scope: int) -> str:
    return ".".join(map(str, _levels(scope))) or "global"


def covers(outer: int, inner: int) -> bool:
    """A scope covers itself and its subtree."""
    return inner.to_bytes(4).startswith(_levels(outer))


def lineage(scope: int) -> list[int]:
    """Every scope that covers this one."""
    return list({scope >> shift << shift for shift in (32, 24, 16, 8, 0)})


class SubnetRecord(Record, frozen=True, kw_only=True):
    lead: ClassVar[bytes] = b"\x01"
    signer_field: ClassVar[str] = "signer"

    authority: Key
    scope: U32
    epoch: U32


class IssuerGrant(SubnetRecord, frozen=True, kw_only=True):
    label: ClassVar[str] = "subnet issuer grant"
    prefix: ClassVar[bytes] = b"net.subnet.issuer-grant.v1"
    signer_field: ClassVar[str] = "authority"

    issuer: Key
    max_rights: U8
    generation: U32
    not_before: U64
    not_after: U64

    def flaw(self) -> str | None:
        return _rights_flaw(self.max_rights) or window_flaw(self, LONGEST_CREDENTIAL)


class SubnetGrant(SubnetRecord, frozen=True, kw_only=True):
    label: ClassVar[str] = "subnet grant"
    prefix: ClassVar[bytes] = b"net.subnet.grant.v1"

    signer: Key
    subject: Key
    rights: U8
    generation: U32
    not_before: U64
    not_after: U64
    nonce: U64

    def flaw(self) -> str | None:
        return _rights_flaw(self.rights) or window_flaw(self, LONGEST_CREDENTIAL)


class SubnetCredential(NamedTuple):
    """A grant from the authority, or from an issuer within its own grant."""

    leaf: SubnetGrant
    issuer: IssuerGrant | None = None

    def encode(self) -> bytes:
        return (_DELEGATED + self.issuer.encode() if self.issuer else _DIRECT) + self.leaf.encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        tag, rest = data[:1], data[1:]
        if tag not in (_DIRECT, _DELEGATED):
            raise CredentialError("this is no subnet credential")
        issuer, rest = IssuerGrant.decode_first(rest) if tag == _DELEGATED else (None, rest)
        credential = cls(SubnetGrant.decode(rest), issuer)
        if flaw := credential.flaw():
            raise CredentialError(f"the subnet credential is unusable: {flaw}")
        return credential

    def flaw(self) -> str | None:
        leaf, issuer = self
        if issuer is None:
            return None if leaf.signer == leaf.authority else "its authority did not sign it"
        if (leaf.authority, leaf.epoch) != (issuer.authority, issuer.epoch):
            return "its issuer's grant is of another authority or topology epoch"
        if leaf.signer != issuer.issuer:
            return "it is signed by another key than the issuer's grant names"
        if not covers(issuer.scope, leaf.scope):
            return f"its scope is outside {format_scope(issuer.scope)}, which the issuer has"
        if leaf.rights & ~issuer.max_rights:
            return "it has rights that the issuer's grant lacks"
        if exceeds(leaf, issuer):
            return "it is valid at times when the issuer's grant is not"
        return None


class ControlFact(SubnetRecord, frozen=True, kw_only=True):
    signer: Key

    def flaw(self) -> str | None:
        return None if self.signer == self.authority else "its authority did not sign it"


class Descriptor(ControlFact, frozen=True, kw_only=True):
    """A subnet exists. Credentials of an earlier epoch no longer count inside it."""

    label: ClassVar[str] = "subnet descriptor"
    prefix: ClassVar[bytes] = b"net.subnet.descriptor.v1"

    revision: U64
    issued_at: U64


class GatewayAdvertisement(ControlFact, frozen=True, kw_only=True):
    label: ClassVar[str] = "gateway advertisement"
    prefix: ClassVar[bytes] = b"net.subnet.gateway-ad.v1"

    gateway: Key
    gateway_node: U64
    revision: U64
    not_before: U64
    not_after: U64


class ExportPolicy(ControlFact, frozen=True, kw_only=True):
    label: ClassVar[str] = "export policy"
    prefix: ClassVar[bytes] = b"net.subnet.export-policy.v1"

    channels: Annotated[tuple[tuple[int], ...], "B", "Q"]
    revision: U64
    not_before: U64
    not_after: U64


class SubnetFloor(ControlFact, frozen=True, kw_only=True):
    """Within the scope, credentials below a generation are dead."""

    label: ClassVar[str] = "subnet floor"
    prefix: ClassVar[bytes] = b"net.subnet.floor.v1"

    minimum_generation: U32
    revision: U64
    issued_at: U64


class SubjectFloor(ControlFact, frozen=True, kw_only=True):
    """Only a direct grant of this generation or later gives the subject these rights again."""

    label: ClassVar[str] = "subject floor"
    prefix: ClassVar[bytes] = b"net.subnet.subject-floor.v1"

    subject: Key
    rights: U8
    minimum_generation: U32
    revision: U64
    issued_at: U64

    def flaw(self) -> str | None:
        return super().flaw() or _rights_flaw(self.rights)


def _levels(scope: int) -> bytes:
    return scope.to_bytes(4).rstrip(b"\0")


def _rights_flaw(rights: int) -> str | None:
    return None if 0 < rights <= sum(SubnetRights) else "it has no rights, or unknown ones"
