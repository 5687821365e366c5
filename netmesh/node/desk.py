"""What an operator's commands do and report: invitations, members and the PSK."""

import time
from contextlib import closing
from typing import Any

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.node.control_server import Operation
from netmesh.node.enrollment import Enrollment, is_operators
from netmesh.node.offers import describe_new_token, describe_offer
from netmesh.node.operator import MemberStatus, Operator, Removal, find_member
from netmesh.store.state_dir import StateDir

Report = dict[str, Any]


class Desk:
    """The operations of a running operator. Arguments and results are JSON data."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._ledger = operator.ledger
        self.operations: dict[str, Operation] = {
            "invite": self.invite,
            "offers": self.offers,
            "revoke": self.revoke,
            "decide": self.decide,
            "members": self.members,
            "remove": self.remove,
            "rotate_psk": self.rotate_psk,
        }

    async def invite(
        self, life: int, uses: int, needs_approval: bool, subject: str | None, address: str | None
    ) -> Report:
        token = self._operator.invite(
            life,
            uses=uses,
            needs_approval=needs_approval,
            subject=bytes.fromhex(subject) if subject else None,
            address=HostPort.parse(address) if address else None,
        )
        return describe_new_token(token)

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
