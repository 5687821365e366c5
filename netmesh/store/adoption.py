"""Making a node a member of an org, in its authority directory.

Everything is checked before anything is written, and the certificate is written last. So a
refusal changes nothing, and a crash leaves no member without its revocations.
"""

import os
from collections.abc import Sequence

import msgspec

from netmesh.authority.facts import Fact, Facts, encode_fact, fact_id
from netmesh.authority.org import Audience, Floors, GrantKind, OrgCertificate, RevokedGrants
from netmesh.base import files
from netmesh.base.errors import SdkError, UsageError
from netmesh.base.ids import KEY_SIZE
from netmesh.store.authority_dir import (
    AuthorityDir,
    Floor,
    Ownership,
    RevocationState,
    RevokedGrant,
)
from netmesh.store.org_files import audience_file

MAX_SKEW = 300


def adopt(
    directory: AuthorityDir,
    entity_id: bytes,
    certificate: OrgCertificate,
    audience: Audience | None = None,
    floors: Floors | None = None,
    skew: int = 0,
    *,
    now: float | None = None,
) -> None:
    """Install or renew a membership. With `now`, a certificate that is out of date is refused.

    Without `audience`, the node keeps the one that it has, or gets one that nobody shares.
    """
    org = certificate.org
    if not 0 <= skew <= MAX_SKEW:
        raise UsageError(f"the skew must be at most {MAX_SKEW} seconds")
    if audience and (audience.is_owners, audience.scope) != (True, org):
        raise UsageError("the audience file is not the owner audience of the certificate's org")
    if certificate.member != entity_id:
        raise SdkError(f"the certificate is for another entity: {certificate.member.hex()}")
    if floors and floors.org != org:
        raise SdkError(
            "the floors are from another org than the certificate; give that org's, or none"
        )
    if now is not None and now >= certificate.not_after + skew:
        raise SdkError(
            "the certificate has expired by this machine's clock; ask the org for a new one"
        )
    if now is not None and now < certificate.not_before - MAX_SKEW:
        raise SdkError("the certificate is not yet valid; check this machine's clock")
    _require_above(certificate, dict(floors.floors).get(entity_id, 0) if floors else 0)
    directory.path.mkdir(0o700, parents=True, exist_ok=True)
    with files.lock(directory.ownership.path):
        owner = directory.owner()
        if owner and owner.certificate.org != org:
            raise SdkError(
                f"{directory.path} belongs to the org {owner.certificate.org.hex()}, and a node "
                "has one; `net-mesh org leave` gives that one up"
            )
        _require_above(certificate, stored_facts(directory).org_floors.get((org, entity_id), 0))
        keep_facts(directory, [floors] if floors else [])
        if audience is None and not (owner and owner.audience):
            audience = new_audience(org)
        if audience:
            files.write(directory.audience_path, audience_file(audience))
        directory.ownership.write(Ownership(org.hex(), certificate.encode().hex(), skew))


def new_audience(org: bytes) -> Audience:
    return Audience(True, org, os.urandom(KEY_SIZE), os.urandom(KEY_SIZE))


def stored_facts(directory: AuthorityDir) -> Facts:
    """What a node that started on the directory now would know."""
    facts = Facts()
    floors, facts.revoked_grants = directory.unsigned_revocations()
    for floor in floors:
        facts.raise_org_floor(*floor)
    for fact, data in directory.fact_files().read_new():
        if facts.is_news(fact, fact_id(data)):
            facts.add(fact, data)
    return facts


def keep_facts(directory: AuthorityDir, facts: Sequence[Fact]) -> None:
    """Store signed facts, and list an org's in `revocation-state.json` as the Rust CLI does."""
    directory.path.mkdir(0o700, parents=True, exist_ok=True)
    with files.lock(directory.state_path):
        state = directory.revocation_state()
        floors = {(each.org, each.member): each.floor for each in state.floors}
        grants = {(each.org, each.kind, each.grant_id): each for each in state.revoked_grants}
        directory.fact_files().keep(map(encode_fact, facts))
        for fact in facts:
            org = fact.signed_with.hex()
            for member, floor in fact.floors if isinstance(fact, Floors) else ():
                floors[org, member.hex()] = max(floor, floors.get((org, member.hex()), 0))
            for kind, name, end in fact.grants if isinstance(fact, RevokedGrants) else ():
                is_capability = kind == GrantKind.CAPABILITY
                row = RevokedGrant(
                    org, "capability" if is_capability else "dispatcher", name.hex(), end
                )
                grants[org, row.kind, row.grant_id] = row
        state = RevocationState(
            2 if grants else 1,
            [Floor(*key, floor) for key, floor in sorted(floors.items()) if floor],
            [grants[key] for key in sorted(grants)],
        )
        files.write(directory.state_path, msgspec.json.encode(state) + b"\n")


def _require_above(certificate: OrgCertificate, floor: int) -> None:
    if certificate.generation < floor:
        raise SdkError(
            f"the certificate is revoked: its generation is {certificate.generation}, and the "
            f"member's floor is {floor}"
        )
