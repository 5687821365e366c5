"""What a service can require of a caller's credentials. No rule implies another."""

from collections.abc import Iterable
from enum import StrEnum

import msgspec

from netmesh.authority.subnet import SubnetRights, format_scope, parse_scope
from netmesh.base import ids
from netmesh.base.errors import UsageError


class _Rule(msgspec.Struct, frozen=True, cache_hash=True, tag=True, array_like=True):
    pass


class InOrg(_Rule, frozen=True):
    org: bytes


class Protected(_Rule, frozen=True):
    """Acting for the provider's org, or with `granted` for another, on one capability."""

    org: bytes
    capability: bytes
    granted: bool
    discovering: bool = False


class KnownTo(_Rule, frozen=True):
    """In the org, or granted discovery by it. This is all that a directory is told to check."""

    org: bytes


class InSubnet(_Rule, frozen=True):
    """With a right in the scope, in a part of it, or in a scope that covers it."""

    authority: bytes
    scope: int
    right: int = SubnetRights.ATTACH


class OnChannel(_Rule, frozen=True):
    root: bytes
    channel: int
    right: int


class Delegated(_Rule, frozen=True):
    root: bytes


class ViaAnchor(_Rule, frozen=True):
    """A guest that this anchor vouches for. It is the only rule that a guest can meet."""

    anchor: bytes


class GenesisRole(_Rule, frozen=True):
    """Certified in a role by the Genesis authority at which the provider is enrolled."""

    role: str
    listing: bool = False
    """At a directory. One that is not enrolled cannot judge, and takes any certificate."""


CERTIFIED = GenesisRole("")
"""In any role."""


Rule = InOrg | Protected | KnownTo | InSubnet | OnChannel | Delegated | ViaAnchor | GenesisRole

Group = InOrg | InSubnet | ViaAnchor | GenesisRole
"""The rules that a user can write."""
Callers = int | bytes | Group
GROUP_FORMS = "org:ID, subnet:AUTHORITY:SCOPE, anchor:ID or genesis:ROLE"


def parse_callers(text: str, what: str) -> Callers:
    """An entity id, an origin hash, or one of GROUP_FORMS, whose `:SCOPE` is optional."""
    match [part.strip() for part in text.lower().split(":")]:
        case [_]:
            return ids.parse_principal(text, what)
        case ["org", org]:
            return InOrg(ids.parse_hex(org, f"the org of {what}"))
        case ["subnet", authority, *scope]:
            root = ids.parse_hex(authority, f"in {what}, the AUTHORITY of `subnet:AUTHORITY:SCOPE`")
            return InSubnet(root, parse_scope(":".join(scope) if scope else "global"))
        case ["anchor", anchor]:
            return ViaAnchor(ids.parse_hex(anchor, f"the anchor's entity id in {what}"))
        case ["genesis", first, *_] if first:
            role = text.partition(":")[2].strip()  # Genesis tells roles apart by case.
            return GenesisRole("role:" + (role.partition(":")[2] if first == "role" else role))
    raise UsageError(f"{what} must be an entity id, {GROUP_FORMS}")


def format_rule(rule: Group) -> str:
    match rule:
        case InOrg():
            return f"org:{rule.org.hex()}"
        case InSubnet():
            return f"subnet:{rule.authority.hex()}:{format_scope(rule.scope)}"
        case ViaAnchor():
            return f"anchor:{rule.anchor.hex()}"
        case GenesisRole():
            return f"genesis:{rule.role}"


def root_of(rule: Rule) -> bytes | None:
    """The key whose signature the rule rests on, if the rule names one."""
    return None if isinstance(rule, GenesisRole) else msgspec.structs.astuple(rule)[0]


class Reason(StrEnum):
    """Why a rule is not met, from the least telling to the most. Only the provider learns it."""

    NO_PROOF = "no_proof"
    SIGNER = "wrong_signer"
    SIGNATURE = "bad_signature"
    SUBJECT = "wrong_subject"
    SCOPE = "scope"
    CAPABILITY = "capability"
    TARGET = "target"
    RIGHT = "right"
    AUDIENCE = "audience"
    NOT_YET_VALID = "not_yet_valid"
    EXPIRED = "expired"
    STALE_REVOCATIONS = "stale_revocations"
    STALE_EPOCH = "stale_epoch"
    REVOKED = "revoked"
    PROVIDER = "provider_not_a_member"


def most_telling(reasons: Iterable[Reason]) -> Reason:
    return max(reasons, key=list(Reason).index)
