"""The operator's end of links: credentials for the relations that an invitation carries.

Whatever it is about to issue, it first judges as any provider would. So a subject that a root has
removed gets nothing new, by a link, a renewal or a repeated join.
"""

from collections.abc import Iterator

import msgspec

from netmesh.authority.bearer import Bearer, Proof
from netmesh.authority.org import OrgCertificate
from netmesh.authority.relations import Delegations, Delivery, Relations, SubnetTerms
from netmesh.authority.rules import InSubnet, Reason
from netmesh.authority.subnet import SubnetCredential, SubnetRights, format_scope
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.crypto.identity import Identity
from netmesh.services.verifier import Verifier
from netmesh.store.ledger import Claim

_ANYONE = bytes(32)


class Dispenser:
    def __init__(self, key: Identity, delegations: Delegations, verifier: Verifier) -> None:
        """`key` is the one that signs invitations."""
        self.delegations = delegations
        self._key = key
        self._verifier = verifier
        if delegations.subnet:
            verifier.roots.add(delegations.subnet.grant.authority)

    def require_issuable(self, relations: Relations, subject: bytes | None) -> None:
        """Raise unless the subject, or else anyone, could be given all of this now."""
        if relations.subnet:
            self._subnet(relations.subnet, subject or _ANYONE, in_full=True)
        if relations.channel:
            self._channel(relations, subject or _ANYONE)

    def deliver(self, relations: Relations, claim: Claim) -> Delivery:
        """As much as the claimant is still entitled to."""
        parts: dict[str, bytes] = {}
        withheld = {}
        for name in relations.names:
            try:
                parts.update(self._parts(name, relations, claim))
            except NetMeshError as error:
                withheld[name] = str(error)
        return Delivery(**parts, withheld=withheld)

    def renew(self, relations: Relations, subject: bytes) -> Delivery:
        if relations.subnet is None:
            raise NetMeshError("this invitation gave no subnet credential")
        return Delivery(self._subnet(relations.subnet, subject, in_full=False))

    def require_unrevoked(self, certificate: OrgCertificate) -> None:
        floor = self._verifier.trust.facts.org_floors.get((certificate.org, certificate.member), 0)
        if certificate.generation < floor:
            raise NetMeshError(
                f"the org has removed this device; `org approve --generation {floor}` on a new "
                "link admits it again"
            )

    def _parts(self, name: str, relations: Relations, claim: Claim) -> Iterator[tuple[str, bytes]]:
        if name == "subnet":
            yield name, self.renew(relations, claim.entity).subnet
        elif name == "channel":
            yield name, self._channel(relations, claim.entity)
        elif name == "org":
            if claim.certificate is None:
                raise UsageError("the org has not approved this device")
            self.require_unrevoked(OrgCertificate.decode(claim.certificate))
            yield "certificate", claim.certificate
            yield "audience", claim.audience or b""

    def _channel(self, relations: Relations, subject: bytes) -> bytes:
        assert relations.channel
        now = int(self._verifier.now())
        return self.delegations.issue_channel(self._key, relations.channel, subject, now).encode()

    def _subnet(self, terms: SubnetTerms, subject: bytes, *, in_full: bool) -> bytes:
        """Unless `in_full`, a subject that has lost some rights keeps the others."""
        issuer, now = self.delegations.subnet_issuer(), int(self._verifier.now())
        credential = issuer.issue(terms, subject, now)
        lost = self._lost_rights(credential)
        if lost == terms.rights or (lost and in_full):
            where = f"subnet {format_scope(terms.scope)}"
            if self._lost_rights(issuer.issue(terms, _ANYONE, now)):
                raise NetMeshError(
                    f"the authority has revoked what the operator issues for {where}; it needs a "
                    "newer issuer grant, or a higher --subnet-generation"
                )
            raise NetMeshError(
                f"the authority has removed this device from {where}; only `subnet issue-direct` "
                "admits it again"
            )
        if lost:
            kept = msgspec.structs.replace(terms, rights=terms.rights & ~lost)
            credential = issuer.issue(kept, subject, now)
        return credential.encode()

    def _lost_rights(self, credential: SubnetCredential) -> int:
        leaf, now = credential.leaf, self._verifier.now()
        bearer = Bearer(self._verifier.trust, leaf.subject, Proof())
        return sum(
            right
            for right in SubnetRights(leaf.rights)
            if bearer.subnet_objection(credential, InSubnet(leaf.authority, leaf.scope, right), now)
            in (Reason.REVOKED, Reason.STALE_EPOCH)
        )
