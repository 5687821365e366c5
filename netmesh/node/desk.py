"""What an operator's commands do and report: invitations, members and the PSK."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from netmesh.authority.channel import ChannelRights
from netmesh.authority.org import OrgCertificate
from netmesh.authority.relations import ChannelTerms, Relations, SubnetTerms
from netmesh.authority.subnet import covers, parse_scope
from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.node.control_server import Operation
from netmesh.node.enrollment import Enrollment, is_operators
from netmesh.node.offers import describe_claim, describe_new_token, describe_offer
from netmesh.node.operator import MemberStatus, Operator, Removal, find_member
from netmesh.store.ledger import ISSUED
from netmesh.store.state_dir import StateDir

Report = dict[str, Any]


class Desk:
    """The operations of a running operator. Arguments and results are JSON data."""

    def __init__(
        self, operator: Operator, served: Callable[[], Mapping[str, Sequence[bytes]]]
    ) -> None:
        """`served` gives the roots under which the operator serves each channel."""
        self._served = served
        self._operator = operator
        self._ledger = operator.ledger
        self.operations: dict[str, Operation] = {
            "invite": self.invite,
            "offers": self.offers,
            "revoke": self.revoke,
            "decide": self.decide,
            "approve_org": self.approve_org,
            "issued": self.issued,
            "members": self.members,
            "remove": self.remove,
            "rotate_psk": self.rotate_psk,
        }

    async def invite(
        self,
        life: int,
        *,
        uses: int = 1,
        needs_approval: bool = False,
        subject: str | None = None,
        address: str | None = None,
        mesh: bool = True,
        subnet: tuple[int, int] | None = None,
        channel: tuple[str, int] | None = None,
        org: str | None = None,
    ) -> Report:
        """`subnet` is a scope and rights, and `channel` a name and rights."""
        relations = Relations(
            mesh,
            self._subnet_terms(*subnet) if subnet else None,
            bytes.fromhex(org) if org else None,
            self._channel_terms(*channel) if channel else None,
        )
        token = self._operator.invite(
            life,
            uses=uses,
            needs_approval=needs_approval,
            subject=bytes.fromhex(subject) if subject else None,
            address=HostPort.parse(address) if address else None,
            relations=relations,
        )
        grants = self._operator.dispenser.delegations.channels
        return describe_new_token(token, grants[channel[0]].not_after if channel else None)

    def _subnet_terms(self, scope: int, rights: int) -> SubnetTerms:
        grant = self._operator.dispenser.delegations.subnet_issuer().grant
        return SubnetTerms(grant.authority, scope, rights, grant.epoch)

    def _channel_terms(self, name: str, rights: int) -> ChannelTerms:
        root = self._operator.dispenser.delegations.channel_grant(name).issuer
        if rights & ChannelRights.SUBSCRIBE and root not in self._served().get(name, ()):
            raise NetMeshError(
                f"nobody could subscribe to {name} with this link; first run "
                f"`net-mesh channel serve {name} --token-root {root.hex()}`"
            )
        return ChannelTerms(root, name, rights)

    async def offers(self, offer: str | None) -> Report:
        found = [self._ledger.offer(bytes.fromhex(offer))] if offer else self._ledger.offers()
        now = self._operator.network.wall_clock()
        return {"offers": [describe_offer(each, now) for each in found]}

    async def revoke(self, offer: str) -> Report:
        self._ledger.revoke(bytes.fromhex(offer))
        return {"offer_id": offer, "state": "revoked"}

    async def decide(self, offer: str, subject: str, approve: bool) -> Report:
        self._ledger.decide(bytes.fromhex(offer), bytes.fromhex(subject), approve=approve)
        return {"offer_id": offer, "state": "approved" if approve else "denied"}

    async def approve_org(self, offer: str, certificate: str, audience: str | None) -> Report:
        signed, name = OrgCertificate.decode(bytes.fromhex(certificate)), bytes.fromhex(offer)
        if self._ledger.offer(name, signed.member).relations.org != signed.org:
            raise UsageError("the certificate is not from the org of this invitation")
        self._operator.dispenser.require_unrevoked(signed)
        secret = bytes.fromhex(audience) if audience else None
        self._ledger.decide(
            name, signed.member, approve=True, certificate=signed.encode(), audience=secret
        )
        return {
            "state": "approved",
            "offer_id": offer,
            "org": signed.org.hex(),
            "member": signed.member.hex(),
            "generation": signed.generation,
            "not_after": signed.not_after,
            "audience": secret is not None,
        }

    async def issued(self, kind: str, target: str) -> list[Report]:
        """The credentials that links gave out in a scope and its subtree, or for an org in hex."""
        offers = self._ledger.offers()
        if kind == "subnet":
            scope = parse_scope(target)
            offers = [e for e in offers if (s := e.relations.subnet) and covers(scope, s.scope)]
        else:
            offers = [e for e in offers if e.relations.org == ids.parse_hex(target, "the org")]
        return [
            describe_claim(offer, claim)
            for offer in offers
            for claim in offer.claims
            if claim.state == ISSUED
        ]

    async def members(self) -> list[Report]:
        return [_member(each) for each in self._operator.members()]

    async def remove(self, who: str, wait: float) -> Report:
        return _removal(await self._operator.remove(who, wait), operator="running")

    async def rotate_psk(self) -> Report:
        operator = self._operator
        before = operator.grant.membership.trust_domain
        operator.rotate_psk()
        return {
            "state": "rotated",
            "trust_domain": operator.grant.membership.trust_domain.hex(),
            "previous_trust_domain": before.hex(),
            "psk_file": str(operator.state.psk_path),
        }


class StoppedDesk:
    """The same reports from the ledger alone. The caller holds the directory's lock."""

    def __init__(self, state: StateDir) -> None:
        if not is_operators(state):
            raise UsageError(f"{state.path} is not an operator's; name one with --state-dir")
        self._enrollment = Enrollment(state)
        self._issuer = self._enrollment.issuer()

    def members(self) -> list[Report]:
        with closing(self._enrollment.open_ledger(self._issuer)) as ledger:
            return [_member(MemberStatus(each, False, False), None) for each in ledger.members()]

    def remove(self, who: str) -> Report:
        before, now = self._enrollment.before, int(time.time())
        operator = before.door.operator if before else self._issuer.entity_id
        with closing(self._enrollment.open_ledger(self._issuer)) as ledger:
            member = find_member(ledger.members(), who, operator)
            offers = ledger.remove(member.entity, now)
            others = [MemberStatus(m, False, False) for m in ledger.members() if not m.removed_at]
        member = member._replace(removed_at=member.removed_at or now)
        return _removal(Removal(member, offers, others), operator="stopped")


def _member(status: MemberStatus, is_live: bool | None = True) -> Report:
    member = status.member
    return {
        "name": member.name,
        "entity_id": member.entity.hex(),
        "node_id": ids.format_id(ids.node_id(member.entity)),
        "state": "removed" if member.removed_at else "member",
        "online": is_live and status.is_online,
        "up_to_date": is_live and status.has_removals,
        "joined_at": member.joined_at,
        "expires_at": member.not_after,
        "removed_at": member.removed_at,
        "offer_id": member.offer.hex(),
    }


def _removal(removal: Removal, operator: str) -> Report:
    member, others = removal.member, removal.others
    applied = sum(each.has_removals for each in others)
    return {
        "state": "removed",
        "name": member.name,
        "entity_id": member.entity.hex(),
        "removed_at": member.removed_at,
        "membership_expires_at": member.not_after,
        "operator": operator,
        "applied": applied,
        "pending": len(others) - applied,
        "complete": operator == "running" and applied == len(others),
        "applied_by": [each.member.name for each in others if each.has_removals],
        "pending_on": [each.member.name for each in others if not each.has_removals],
        "revoked_offers": [offer.hex() for offer in removal.revoked_offers],
        "same_invitation": [
            each.member.name for each in others if each.member.offer in removal.revoked_offers
        ],
    }
