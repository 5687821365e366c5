"""What a service can require of a caller's credentials. No rule implies another."""

from collections.abc import Iterable
from enum import StrEnum

import msgspec

from netmesh.authority.subnet import SubnetRights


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


Rule = InOrg | Protected | KnownTo | InSubnet | OnChannel


def root_of(rule: Rule) -> bytes:
    """The key whose signature the rule rests on."""
    root: bytes = msgspec.structs.astuple(rule)[0]
    return root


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
