"""The operator's end of joining and renewing. Whoever has seen an invitation can call here.

Standalone links, subnet renewals and verdicts are for members, and are served only inside.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from typing import Annotated

import msgspec

from netmesh.authority.bearer import MAX_SHOWN
from netmesh.authority.invitation import Grant, Invitation, parse_member_name
from netmesh.authority.issuer import Issuer
from netmesh.authority.membership import Admission, Certificate
from netmesh.authority.relations import CLOCK_LEEWAY, Delivery
from netmesh.authority.rules import InOrg, InSubnet
from netmesh.base.errors import CredentialError, NetMeshError, NotAMember, SdkError
from netmesh.base.limits import KIB
from netmesh.crypto.identity import Identity
from netmesh.protocol.handshake import Credentials
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.link import Link
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.dispenser import Dispenser
from netmesh.services.operations.audit import Audit
from netmesh.store.ledger import ISSUED, REMOVED, Ledger
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

JOIN, RENEW, TIME = (f"netmesh.door.{name}" for name in ("join", "renew", "time"))
LINK, RENEW_LEAF, VERDICT = (f"netmesh.door.{name}" for name in ("link", "leaf", "verdict"))
REFUSED = 0x8300
"""A refusal's status is this plus the exit code that it deserves."""
MAX_SKEW = CLOCK_LEEWAY
MAX_GUESTS = 1024
_VISIT = 20.0


class Knock(msgspec.Struct):
    now: Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
    """The device's clock."""
    invitation: bytes = b""
    name: str = ""
    exact_name: bool = False
    offer: bytes = b""
    rules: Annotated[tuple[InOrg | InSubnet, ...], msgspec.Meta(max_length=2 * MAX_SHOWN)] = ()


class Answer(msgspec.Struct):
    now: float
    grant: Grant | None = None
    delivery: Delivery | None = None
    """Both are None while the device waits for approval."""
    met: tuple[bool, ...] = ()
    """Whether the credentials shown on this connection meet each of the knock's rules."""


Act = Callable[[bytes, Knock], Answer]


def door_credentials(identity: Identity, door_key: bytes) -> Credentials:
    """Any identity may connect. The dialer knows the operator by its pinned key."""
    return Credentials(identity, door_key, b"", lambda *_: inf)


class DoorService:
    def __init__(
        self,
        switchboard: Switchboard,
        issuer: Issuer,
        ledger: Ledger,
        dispenser: Dispenser,
        admission: Admission,
        audit: Audit,
        life: int,
        *,
        enrolling: bool,
    ) -> None:
        """`life` is that of a membership, in seconds. Unless `enrolling`, only members get in."""
        self._issuer = issuer
        self._ledger = ledger
        self._dispenser = dispenser
        self._admission = admission
        self._audit = audit
        self._life = life
        self._enrolling = enrolling
        self._driver = switchboard.driver
        self._now = switchboard.driver.network.wall_clock
        self._guests: dict[Link, None] = {}
        gate = Gate(issuer.operator.entity_id, max_request=16 * KIB)
        for name, act in ((JOIN, self._join), (RENEW, self._renew), (TIME, self._judge)):
            gate.serve(name, self._handler(act), access=Access.PUBLIC)
        # Members in good standing renew inside, where a crowd at the door cannot hold them up.
        inside = {
            RENEW: self._renew,
            LINK: self._link,
            RENEW_LEAF: self._leaf,
            VERDICT: self._judge,
        }
        for name, deed in inside.items():
            switchboard.gate.serve(name, self._handler(deed), access=Access.PUBLIC)
        switchboard.add_realm(door_credentials(issuer.operator, issuer.door_key), gate)
        switchboard.greeters.append(self._greet)

    def _greet(self, link: Link) -> None:
        if not link.is_member:
            self._guests[link] = None
            self._driver.loop.call_later(_VISIT, self._see_off, link)
            if len(self._guests) > MAX_GUESTS:
                self._see_off(next(iter(self._guests)))

    def _see_off(self, link: Link) -> None:
        self._guests.pop(link, None)
        link.connection.close("the visit is over", self._driver.clock())

    def _handler(self, act: Act) -> Callable[[bytes], Awaitable[bytes]]:
        return partial(self._answer, act)

    async def _answer(self, act: Act, request: bytes) -> bytes:
        entity = current_caller().entity_id
        try:
            if entity in self._admission.removals.members:  # even if a restored ledger forgot it
                raise NotAMember(REMOVED)
            answer = act(entity, msgspec.msgpack.decode(request, type=Knock))
        except (msgspec.DecodeError, UnicodeError, RecursionError, CredentialError):
            raise RpcError(Status.BAD_REQUEST, "the request is malformed") from None
        except NetMeshError as error:
            level = logging.ERROR if isinstance(error, SdkError) else logging.INFO
            log.log(level, "refused %r: %s", current_caller(), error)
            if act in (self._join, self._link):
                self._audit.refused({"kind": "join"}, entity, error, [], False)
            raise RpcError(REFUSED + error.exit_code, error) from None
        return msgspec.msgpack.encode(answer)

    def _invitation(self, entity: bytes, knock: Knock) -> Invitation:
        """One that cannot be honoured in full is refused before it is spent."""
        signer, invitation = Invitation.verify(knock.invitation)
        if signer != self._issuer.key.entity_id:
            raise NetMeshError("this invitation is from another issuer")
        if not self._enrolling:
            raise NetMeshError("the operator is not enrolling; it must run `up --enroll`")
        if entity == self._issuer.operator.entity_id:
            raise NetMeshError("this is the operator's own identity, which needs no invitation")
        is_plain = invitation.relations.names == ["mesh"]
        if not (is_plain or self._was_issued(invitation.offer, entity)):
            self._dispenser.require_issuable(invitation.relations, entity)
        return invitation

    def _was_issued(self, offer: bytes, entity: bytes) -> bool:
        return any(claim.state == ISSUED for claim in self._ledger.offer(offer, entity).claims)

    def _join(self, entity: bytes, knock: Knock) -> Answer:
        invitation, now = self._invitation(entity, knock), self._agreed_time(knock)
        name = parse_member_name(knock.name)
        member = self._ledger.redeem(
            invitation.offer,
            entity,
            name,
            exact=knock.exact_name,
            now=now,
            not_after=now + self._life,
        )
        log.info("%s: %s", "admitted" if member else "waiting for approval", entity.hex())
        if member is None:
            return Answer(self._now())
        grant = self._grant(entity, member.name, now)
        return Answer(self._now(), grant, self._delivery(invitation, entity))

    def _link(self, entity: bytes, knock: Knock) -> Answer:
        invitation, now = self._invitation(entity, knock), self._agreed_time(knock)
        if not self._ledger.redeem_link(invitation.offer, entity, now):
            return Answer(self._now())
        log.info("delivered %s: %s", invitation.relations.names[0], entity.hex())
        return Answer(self._now(), delivery=self._delivery(invitation, entity))

    def _delivery(self, invitation: Invitation, entity: bytes) -> Delivery:
        if invitation.relations.names == ["mesh"]:
            return Delivery()
        offer = self._ledger.offer(invitation.offer, entity)
        return self._dispenser.deliver(offer.relations, offer.claims[0])

    def _leaf(self, entity: bytes, knock: Knock) -> Answer:
        offer = self._ledger.offer(knock.offer, entity)
        if not any(claim.state == ISSUED for claim in offer.claims):
            raise NetMeshError("the operator has issued this device nothing for that invitation")
        self._agreed_time(knock)
        return Answer(self._now(), delivery=self._dispenser.renew(offer.relations, entity))

    def _judge(self, _: bytes, knock: Knock) -> Answer:
        met = (current_caller().objection(rule) is None for rule in knock.rules)
        return Answer(self._now(), met=tuple(met))

    def _renew(self, entity: bytes, knock: Knock) -> Answer:
        if entity == self._issuer.operator.entity_id:
            return Answer(self._now(), self._issuer.own_grant())
        now = int(self._now())
        member = self._ledger.renew(entity, now + self._life)
        self._agreed_time(knock)
        return Answer(self._now(), self._grant(entity, member.name, now))

    def _grant(self, entity: bytes, name: str, now: int) -> Grant:
        # Renewing early leaves two thirds of the life for the operator to be down in.
        certificate = Certificate(entity, name, now + self._life)
        return self._issuer.grant(certificate, now + max(self._life // 3, 1))

    def _agreed_time(self, knock: Knock) -> int:
        skew = knock.now - self._now()
        if abs(skew) > MAX_SKEW:
            side = "ahead of" if skew > 0 else "behind"
            raise NetMeshError(
                f"this machine's clock is {abs(skew):,.0f} s {side} "
                f"the operator's, and at most {MAX_SKEW} s is allowed; set both clocks right"
            )
        return int(self._now())
