"""Tells a root what this node enforces for it, and whom it admits.

An inquiry changes nothing: facts arrive as they always do, and this reports on them. It is answered
only about the root that signed it, and only to a carrier that it names.
"""

import contextlib
from collections.abc import Iterator

import msgspec

from netmesh.authority.attestation import (
    INQUIRY_LIFE,
    Admitted,
    Attestation,
    Inquiry,
    OrgMember,
    inquiry_digest,
)
from netmesh.authority.bearer import Bearer
from netmesh.authority.facts import Facts, decode_fact
from netmesh.authority.rules import InOrg, InSubnet, root_of
from netmesh.authority.subnet import SubjectFloor, SubnetRights, covers
from netmesh.base.errors import CredentialError
from netmesh.base.limits import KIB
from netmesh.crypto.identity import Identity
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.verifier import Verifier
from netmesh.wire.status import Status

SERVICE = "netmesh.attest"


def open_inquiry(signed: bytes, carrier: bytes) -> tuple[bytes, Inquiry]:
    with contextlib.suppress(CredentialError):
        root, inquiry = Inquiry.verify(signed[:KIB])
        if carrier in inquiry.carriers:
            return root, inquiry
    raise Refused(Status.ADMISSION_DENIED, "denied")


class Attestor:
    def __init__(self, switchboard: Switchboard, verifier: Verifier, identity: Identity) -> None:
        self._switchboard = switchboard
        self._verifier = verifier
        self._facts = verifier.trust.facts
        self._identity = identity
        switchboard.gate.serve(SERVICE, self._answer, access=Access.PUBLIC)

    def attest(self, signed: bytes, carrier: bytes) -> bytes:
        root, inquiry = open_inquiry(signed, carrier)
        now = int(self._verifier.now())
        if inquiry.wants_members and abs(now - inquiry.issued_at) > INQUIRY_LIFE:
            raise Refused(Status.ADMISSION_DENIED, "the inquiry is too old, or a clock is wrong")
        about = self._about_org if inquiry.about == "org" else self._about_subnet
        return msgspec.structs.replace(
            about(root, inquiry),
            inquiry=inquiry_digest(signed),
            observed_at=now,
            is_stored=self._is_stored(),
            holds_fact=inquiry.fact in self._facts.held,
        ).signed_by(self._identity)

    def admitted(self) -> list[Admitted]:
        """The subnet credentials of this node and its peers, with the rights that they have now."""
        found, now = set(), self._verifier.now()
        for bearer in self._bearers():
            for held in bearer.subnets:
                leaf = held.leaf
                rules = (InSubnet(leaf.authority, leaf.scope, r) for r in SubnetRights(leaf.rights))
                if rights := sum(
                    r.right for r in rules if not bearer.subnet_objection(held, r, now)
                ):
                    terms = rights, leaf.generation, leaf.not_after
                    found.add(Admitted(leaf.authority, leaf.scope, leaf.subject, *terms))
        return sorted(found)

    def enforces(self, org: bytes) -> bool:
        own = self._verifier.trust.certificate
        return org in (own and own.org, *map(root_of, self._switchboard.gate.rules()))

    def org_members(self, org: bytes) -> list[OrgMember]:
        """Those that have a floor, and those that show a certificate."""
        floors = self._facts.org_floors
        found = {who: OrgMember(who, floor) for (of, who), floor in floors.items() if of == org}
        for bearer in self._bearers():
            if (held := bearer.certificate) and held.org == org:
                objection = bearer.objection(InOrg(org), self._verifier.now())
                floor = floors.get((org, who := held.member), 0)
                if who not in found or found[who].generation is None or objection is None:
                    found[who] = OrgMember(who, floor, held.generation, objection)
        return [found[who] for who in sorted(found)]

    async def _answer(self, request: bytes) -> bytes:
        return self.attest(request, current_caller().entity_id)

    def _bearers(self) -> Iterator[Bearer]:
        yield self._verifier.own
        yield from filter(None, (link.caller.bearer for link in self._switchboard.members))

    def _is_stored(self) -> bool:
        try:
            self._verifier.facts.stock.save()
        except OSError:
            return False
        return self._verifier.directory is not None

    def _about_org(self, org: bytes, inquiry: Inquiry) -> Attestation:
        shown = (each for each in self._bearers() if each.entity_id == inquiry.subject)
        now = self._verifier.now()
        return Attestation(
            subject_is_admitted=any(not each.objection(InOrg(org), now) for each in shown),
            enforces_org=self.enforces(org),
            heard_at=self._facts.heard_from.get(org, 0),
            floor=self._facts.org_floors.get((org, inquiry.subject), 0),
            members=tuple(self.org_members(org)) if inquiry.wants_members else (),
        )

    def _about_subnet(self, authority: bytes, inquiry: Inquiry) -> Attestation:
        scope, subject = inquiry.scope, inquiry.subject
        inside = [e for e in self.admitted() if e.authority == authority and covers(scope, e.scope)]
        if inquiry.wants_members:
            return Attestation(admitted=tuple(inside))
        before, revision = Facts(), 0
        for name, data in self._facts.held.items():
            is_candidate = authority in data and subject in data
            fact = decode_fact(data, was_verified=True) if subject and is_candidate else None
            if isinstance(fact, SubjectFloor) and (fact.authority, fact.subject) == (
                authority,
                subject,
            ):
                revision = max(revision, fact.revision if covers(fact.scope, scope) else 0)
                if name != inquiry.fact:
                    before.add(fact, data)

        def floors(facts: Facts) -> tuple[int, int, int]:
            attach, route, export = (
                facts.subnet_floor(authority, scope, inquiry.epoch, subject, right)
                for right in SubnetRights
            )
            return attach, route, export

        return Attestation(
            subject_is_admitted=any(
                e.subject == subject and e.rights & inquiry.rights for e in inside
            ),
            epoch=self._facts.epoch(authority, scope),
            revision=revision,
            floors=floors(self._facts),
            floors_before=floors(before),
        )
