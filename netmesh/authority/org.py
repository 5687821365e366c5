"""What an organization's root key signs. Its id is that key."""

from enum import IntEnum, IntFlag
from typing import Annotated, ClassVar, NamedTuple

from blake3 import blake3

from netmesh.authority.layout import U8, U32, U64, Key, Record, window_flaw

DAY = 86_400
LONGEST_CERTIFICATE = 730 * DAY
LONGEST_GRANT = 30 * DAY
NO_KEY = bytes(32)


class GrantRights(IntFlag):
    DISCOVER = 1
    INVOKE = 2


class Reach(IntEnum):
    """Of a dispatcher grant."""

    EXACT = 1
    ANY = 2


class Target(IntEnum):
    NODE = 1
    ORG = 2


class GrantKind(IntEnum):
    CAPABILITY = 1
    DISPATCHER = 2


class Audience(NamedTuple):
    """A secret that lets its holders discover protected services."""

    is_owners: bool
    scope: bytes
    """The org, or else the id of the grant that it belongs to."""
    handle: bytes
    key: bytes

    def __repr__(self) -> str:
        return f"Audience(handle={self.handle.hex()})"


def capability_id(tag: str) -> bytes:
    return _derive("net-org-capability-v1", tag.encode(errors="surrogatepass"))


def service_tag(service: str) -> str:
    return f"nrpc:{service}"


def commitment(audience_key: bytes) -> bytes:
    return _derive("net-org-audience-commit-v1", audience_key)


class OrgRecord(Record, frozen=True, kw_only=True):
    signer_field: ClassVar[str] = "org"


class OrgCertificate(OrgRecord, frozen=True, kw_only=True):
    label: ClassVar[str] = "org certificate"
    prefix: ClassVar[bytes] = b"net-org-cert-v1"

    org: Key
    member: Key
    not_before: U64
    not_after: U64
    generation: U32
    nonce: U64

    def flaw(self) -> str | None:
        return window_flaw(self, LONGEST_CERTIFICATE)


class DispatcherGrant(OrgRecord, frozen=True, kw_only=True):
    """An entity may act for the org, on one capability or on any."""

    label: ClassVar[str] = "dispatcher grant"
    prefix: ClassVar[bytes] = b"net-org-dispatcher-grant-v1"

    org: Key
    dispatcher: Key
    reach: U8
    capability: Key
    not_before: U64
    not_after: U64
    nonce: U64

    @property
    def grant_id(self) -> bytes:
        return _derive("net-org-dispatcher-grant-id-v1", self.encode())

    def covers(self, capability: bytes) -> bool:
        return self.reach == Reach.ANY or self.capability == capability

    def flaw(self) -> str | None:
        if self.reach != Reach.EXACT and (self.reach, self.capability) != (Reach.ANY, NO_KEY):
            return "its capability is neither one nor any"
        return window_flaw(self, LONGEST_GRANT)


class CapabilityGrant(OrgRecord, frozen=True, kw_only=True):
    """Another org may invoke or discover one capability, on one node or on any of the issuer's."""

    label: ClassVar[str] = "capability grant"
    prefix: ClassVar[bytes] = b"net-org-capability-grant-v1"

    grant_id: Key
    org: Key
    grantee: Key
    capability: Key
    rights: U32
    target_kind: U8
    target: Key
    has_audience: U8 = 0
    audience_handle: Key = NO_KEY
    audience_commitment: Key = NO_KEY
    not_before: U64
    not_after: U64
    nonce: U64

    def reaches(self, provider: bytes) -> bool:
        """For a provider that is known to be of the issuing org."""
        return self.target_kind == Target.ORG or self.target == provider

    def flaw(self) -> str | None:
        if not 0 < self.rights <= GrantRights.DISCOVER | GrantRights.INVOKE:
            return "its rights must be to invoke, to discover, or both"
        if self.has_audience != self.rights & GrantRights.DISCOVER:
            return "it must have an audience if and only if it grants discovery"
        if self.target_kind != Target.NODE and (self.target_kind, self.target) != (
            Target.ORG,
            self.org,
        ):
            return "its target must be one node, or any node of the issuing org"
        return window_flaw(self, LONGEST_GRANT)


class Floors(OrgRecord, frozen=True, kw_only=True):
    """Each member's certificates below a generation are dead. With no rows, it is a heartbeat."""

    label: ClassVar[str] = "bundle of floors"
    prefix: ClassVar[bytes] = b"net-org-floors-v1"

    org: Key
    issued_at: U64
    floors: Annotated[tuple[tuple[bytes, int], ...], "I", "32sI"]


class RevokedGrants(OrgRecord, frozen=True, kw_only=True):
    label: ClassVar[str] = "bundle of revoked grants"
    prefix: ClassVar[bytes] = b"net-org-grant-revocation-v1"

    org: Key
    issued_at: U64
    grants: Annotated[tuple[tuple[int, bytes, int], ...], "I", "B32sQ"]
    """Each one's `GrantKind`, id and end."""


def _derive(context: str, material: bytes) -> bytes:
    return blake3(material, derive_key_context=context).digest()
