"""The one check of credentials: what a peer has shown, judged against a rule at a time.

Credentials name an entity, and count only on a connection whose handshake proved that entity. So
nothing that is shown can be replayed by another party. Signatures are verified once, when shown.
A verdict is kept until a new fact arrives or some credential's time begins or ends.
"""

import hmac
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Annotated, Protocol, TypeVar

import msgspec

from netmesh.authority import subnet
from netmesh.authority.channel import ChannelCredential
from netmesh.authority.delegation import DelegationChain
from netmesh.authority.facts import Facts
from netmesh.authority.guest import Guest
from netmesh.authority.layout import Timed
from netmesh.authority.org import (
    Audience,
    CapabilityGrant,
    DispatcherGrant,
    GrantKind,
    GrantRights,
    OrgCertificate,
    commitment,
)
from netmesh.authority.rules import (
    Delegated,
    GenesisRole,
    InOrg,
    InSubnet,
    KnownTo,
    OnChannel,
    Protected,
    Reason,
    Rule,
    ViaAnchor,
    most_telling,
)
from netmesh.authority.subnet import SubnetCredential
from netmesh.base.errors import CredentialError

T = TypeVar("T")

MAX_SHOWN = 64
"""Credentials of each kind."""
MAX_DELEGATIONS = 8
MAX_GENESIS_CERTIFICATE = 16384
_MAX_VERDICTS = 4096
_Some = Annotated[tuple[bytes, ...], msgspec.Meta(max_length=MAX_SHOWN)]


class Proof(msgspec.Struct, frozen=True, omit_defaults=True):
    """Encoded credentials. Each proof on a connection replaces the one before."""

    certificate: bytes = b""
    dispatcher: bytes = b""
    grants: _Some = ()
    audience_proof: bytes = b""
    audience_keys: _Some = ()
    """Of grants. They go only to a provider that has proved to be the grant's target."""
    subnets: _Some = ()
    channels: _Some = ()
    delegations: Annotated[tuple[bytes, ...], msgspec.Meta(max_length=MAX_DELEGATIONS)] = ()
    genesis: Annotated[bytes, msgspec.Meta(max_length=MAX_GENESIS_CERTIFICATE)] = b""
    guest: Guest | None = None
    """From now on the connection is this guest's, and nothing else that was shown counts."""

    def __repr__(self) -> str:
        return "Proof(...)"


def audience_proof(audience: Audience, caller: bytes, provider: bytes) -> bytes:
    return hmac.digest(audience.key, b"netmesh audience proof v1" + caller + provider, "sha256")


class GenesisJudge(Protocol):
    """Judges the certificates of one Genesis authority by the newest list that it was given."""

    def objection(
        self, certificate: bytes, entity_id: bytes, role: str, now: float
    ) -> Reason | None: ...

    def next_change(self, certificate: bytes, now: float) -> float:
        """The first time after `now` at which time alone may change an answer, or infinity."""


@dataclass
class Trust:
    """What one node judges by. Call `changed` after setting any of it."""

    entity_id: bytes
    facts: Facts = field(default_factory=Facts)
    certificate: OrgCertificate | None = None
    audience: Audience | None = None
    skew: int = 0
    """Seconds of leeway on an org's credentials."""
    freshness: dict[bytes, int] = field(default_factory=dict)
    """For some orgs, the greatest age of the newest bundle at which their members still pass."""
    delegation_floors: dict[bytes, int] = field(default_factory=dict)
    genesis: GenesisJudge | None = None

    def changed(self) -> None:
        self.facts.revision += 1


class Bearer:
    def __init__(self, trust: Trust, entity_id: bytes, proof: Proof) -> None:
        self.entity_id = entity_id
        self._trust, self._facts = trust, trust.facts
        self._lack = Reason.NO_PROOF
        [self.certificate, *_] = *self._own(OrgCertificate.decode, [proof.certificate]), None
        [self.dispatcher, *_] = *self._own(DispatcherGrant.decode, [proof.dispatcher]), None
        self.grants = self._own(CapabilityGrant.decode, proof.grants)
        self.subnets = self._own(SubnetCredential.decode, proof.subnets)
        self.channels = self._own(ChannelCredential.decode, proof.channels)
        self.delegations = self._own(DelegationChain.decode, proof.delegations)
        self.genesis = proof.genesis
        self._audience_proof = proof.audience_proof
        self._commitments = set(map(commitment, proof.audience_keys))
        self._verdicts: dict[Rule, Reason | None] = {}
        self._revision, self._until = -1, -inf
        self._has_changed, self._has_forgotten = True, False

    def objection(self, rule: Rule, now: float) -> Reason | None:
        """None if the rule is met."""
        if now >= self._until or self._revision != self._facts.revision:
            self._judge_again(now)
        try:
            return self._verdicts[rule]
        except KeyError:
            if len(self._verdicts) >= _MAX_VERDICTS:
                self._verdicts, self._has_forgotten = {}, True
            verdict = self._verdicts[rule] = self._judge(rule, now)
            return verdict

    def take_change(self, now: float) -> bool:
        """Whether it is new, or an answer of `objection` has changed, since this was last asked."""
        if now >= self._until or self._revision != self._facts.revision:
            self._judge_again(now)
        has_changed, self._has_changed = self._has_changed, False
        return has_changed or self._has_forgotten

    def _judge_again(self, now: float) -> None:
        self._revision, self._until = self._facts.revision, self.next_change(now)
        old, self._verdicts = self._verdicts, {r: self._judge(r, now) for r in self._verdicts}
        self._has_changed |= old != self._verdicts

    def next_change(self, now: float) -> float:
        """When time alone may next change a verdict."""
        trust = self._trust
        of_orgs = (self.certificate, self.dispatcher, trust.certificate, *self.grants)
        windows: list[tuple[Timed, int]] = [(each, trust.skew) for each in of_orgs if each]
        windows += [(each.leaf, 0) for each in self.subnets]
        windows += [(each.leaf, 0) for each in self.channels]
        windows += [(each.leaf, 0) for each in self.delegations]
        times: list[float] = [
            t for each, s in windows for t in (each.not_before - s, each.not_after + s)
        ]
        if self.certificate:
            times.append(self._fresh_until(self.certificate.org))
        if self.genesis and trust.genesis:
            times.append(trust.genesis.next_change(self.genesis, now))
        return min((t for t in times if t > now), default=inf)

    def _own(self, decode: Callable[[bytes], T], shown: Iterable[bytes]) -> list[T]:
        """The sound ones that are about this entity. One that is not spoils no other."""
        sound = []
        for data in filter(None, shown):
            try:
                credential = decode(data)
            except CredentialError:
                self._lack = Reason.SIGNATURE
                continue
            if _subject(credential) in (self.entity_id, None):
                sound.append(credential)
            else:
                self._lack = Reason.SUBJECT
        return sound

    def _judge(self, rule: Rule, now: float) -> Reason | None:
        match rule:
            case InOrg():
                return self._membership(self.certificate, rule.org, now)
            case Protected():
                return self._protected(rule, now)
            case KnownTo():
                offers = (self._grant(g, rule.org, GrantRights.DISCOVER, now) for g in self.grants)
                return self._any([self._membership(self.certificate, rule.org, now), *offers])
            case InSubnet():
                return self._any(self.subnet_objection(each, rule, now) for each in self.subnets)
            case OnChannel():
                return self._any(_channel(each, rule, now) for each in self.channels)
            case Delegated():
                return self._any(self._delegation(each, rule, now) for each in self.delegations)
            case GenesisRole():
                if not self.genesis:
                    return Reason.NO_PROOF
                if not (judge := self._trust.genesis):
                    return None if rule.listing else Reason.SIGNER
                return judge.objection(self.genesis, self.entity_id, rule.role, now)
            case ViaAnchor():
                return Reason.NO_PROOF

    def _any(self, verdicts: Iterable[Reason | None]) -> Reason | None:
        """None if one passes, or else the reason of the one that came nearest."""
        found = [self._lack, *verdicts]
        return None if None in found else most_telling(filter(None, found))

    def _membership(self, held: OrgCertificate | None, org: bytes, now: float) -> Reason | None:
        if held is None:
            return self._lack
        if held.org != org:
            return Reason.SIGNER
        if held.generation < self._facts.org_floors.get((org, held.member), 0):
            return Reason.REVOKED
        is_stale = held.member != self._trust.entity_id and now >= self._fresh_until(org)
        return _time(held, now, self._trust.skew) or (
            Reason.STALE_REVOCATIONS if is_stale else None
        )

    def _fresh_until(self, org: bytes) -> float:
        return self._facts.heard_from.get(org, 0) + self._trust.freshness.get(org, inf)

    def dispatch_objection(self, capability: bytes, now: float) -> Reason | None:
        """Why it may not act for its own org on a capability."""
        certificate, dispatcher = self.certificate, self.dispatcher
        if not certificate or not dispatcher:
            return self._lack
        if dispatcher.org != certificate.org:
            return Reason.SIGNER
        if not dispatcher.covers(capability):
            return Reason.CAPABILITY
        if (
            dispatcher.org,
            GrantKind.DISPATCHER,
            dispatcher.grant_id,
        ) in self._facts.revoked_grants:
            return Reason.REVOKED
        reason = self._membership(certificate, dispatcher.org, now)
        return reason or _time(dispatcher, now, self._trust.skew)

    def _protected(self, rule: Protected, now: float) -> Reason | None:
        trust = self._trust
        if self.certificate and (self.certificate.org == rule.org) == rule.granted:
            return Reason.SIGNER
        if reason := self.dispatch_objection(rule.capability, now):
            return reason
        if self._membership(trust.certificate, rule.org, now):
            return Reason.PROVIDER
        if rule.granted:
            return self._any(self._grant_for(each, rule, now) for each in self.grants)
        if not rule.discovering:
            return None
        expected = trust.audience and audience_proof(
            trust.audience, self.entity_id, trust.entity_id
        )
        knows = expected and hmac.compare_digest(expected, self._audience_proof)
        return None if knows else Reason.AUDIENCE

    def _grant_for(self, grant: CapabilityGrant, rule: Protected, now: float) -> Reason | None:
        if grant.capability != rule.capability:
            return Reason.CAPABILITY
        if not grant.reaches(self._trust.entity_id):
            return Reason.TARGET
        right = GrantRights.DISCOVER if rule.discovering else GrantRights.INVOKE
        unknown = rule.discovering and grant.audience_commitment not in self._commitments
        return self._grant(grant, rule.org, right, now) or (Reason.AUDIENCE if unknown else None)

    def _grant(self, grant: CapabilityGrant, org: bytes, right: int, now: float) -> Reason | None:
        if grant.org != org:
            return Reason.SIGNER
        if self.certificate and grant.grantee != self.certificate.org:
            return Reason.SUBJECT
        if not grant.rights & right:
            return Reason.RIGHT
        if (org, GrantKind.CAPABILITY, grant.grant_id) in self._facts.revoked_grants:
            return Reason.REVOKED
        reason = self._membership(self.certificate, grant.grantee, now)
        return reason or _time(grant, now, self._trust.skew)

    def _delegation(self, chain: DelegationChain, rule: Delegated, now: float) -> Reason | None:
        if chain.root != rule.root:
            return Reason.SIGNER
        is_revoked = chain.is_revoked(self._trust.delegation_floors)
        return Reason.REVOKED if is_revoked else _time(chain.leaf, now, 0)

    def subnet_objection(self, held: SubnetCredential, rule: InSubnet, now: float) -> Reason | None:
        """Why this one credential does not meet the rule."""
        (leaf, issuer), facts, authority = held, self._facts, rule.authority
        if leaf.authority != authority:
            return Reason.SIGNER
        if not (subnet.covers(leaf.scope, rule.scope) or subnet.covers(rule.scope, leaf.scope)):
            return Reason.SCOPE
        if not leaf.rights & rule.right:
            return Reason.RIGHT
        scope = max(leaf.scope, rule.scope)  # the narrower
        if leaf.epoch < facts.epoch(authority, scope):
            return Reason.STALE_EPOCH
        own_floor = facts.subnet_floor(authority, scope, leaf.epoch, leaf.subject, rule.right)
        if leaf.generation < max(own_floor, facts.subnet_floor(authority, scope, leaf.epoch)):
            return Reason.REVOKED
        # An issuer renews unasked and chooses generations, so in no epoch may it undo a removal.
        if issuer and (
            facts.subnet_floor(authority, scope, 0, leaf.subject, rule.right)
            or issuer.generation < facts.subnet_floor(authority, issuer.scope, leaf.epoch)
        ):
            return Reason.REVOKED
        return _time(leaf, now, 0)


def _channel(held: ChannelCredential, rule: OnChannel, now: float) -> Reason | None:
    if held.leaf.channel != rule.channel:
        return Reason.SCOPE
    if held.root != rule.root:
        return Reason.SIGNER
    return _time(held.leaf, now, 0) if held.leaf.rights & rule.right else Reason.RIGHT


def _time(credential: Timed, now: float, skew: int) -> Reason | None:
    if now < credential.not_before - skew:
        return Reason.NOT_YET_VALID
    return Reason.EXPIRED if now >= credential.not_after + skew else None


def _subject(credential: object) -> bytes | None:
    match credential:
        case OrgCertificate():
            return credential.member
        case DispatcherGrant():
            return credential.dispatcher
        case SubnetCredential() | ChannelCredential() | DelegationChain():
            return credential.leaf.subject
    return None
