"""The operator's end of joining and renewing. Whoever has seen an invitation can call here."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from typing import Annotated

import msgspec

from netmesh.authority.invitation import Grant, Invitation, parse_member_name
from netmesh.authority.issuer import Issuer
from netmesh.authority.membership import Admission, Certificate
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
from netmesh.store.ledger import REMOVED, Ledger
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

JOIN, RENEW, TIME = (f"netmesh.door.{name}" for name in ("join", "renew", "time"))
REFUSED = 0x8300
"""A refusal's status is this plus the exit code that it deserves."""
MAX_SKEW = 300
MAX_GUESTS = 1024
_VISIT = 20.0


class Knock(msgspec.Struct):
    now: Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
    """The device's clock."""
    invitation: bytes = b""
    name: str = ""
    exact_name: bool = False


class Answer(msgspec.Struct):
    now: float
    grant: Grant | None
    """None while the device waits for approval."""


def door_credentials(identity: Identity, door_key: bytes) -> Credentials:
    """Any identity may connect. The dialer knows the operator by its pinned key."""
    return Credentials(identity, door_key, b"", lambda *_: inf)


class DoorService:
    def __init__(
        self,
        switchboard: Switchboard,
        issuer: Issuer,
        ledger: Ledger,
        admission: Admission,
        life: int,
        *,
        enrolling: bool,
    ) -> None:
        """`life` is that of a membership, in seconds. Unless `enrolling`, only members get in."""
        self._issuer = issuer
        self._ledger = ledger
        self._admission = admission
        self._life = life
        self._enrolling = enrolling
        self._driver = switchboard.driver
        self._now = switchboard.driver.network.wall_clock
        self._guests: dict[Link, None] = {}
        gate = Gate(issuer.operator.entity_id, max_request=16 * KIB)
        for name, act in ((JOIN, self._join), (RENEW, self._renew), (TIME, lambda *_: None)):
            gate.serve(name, self._handler(act), access=Access.PUBLIC)
        # Members in good standing renew inside, where a crowd at the door cannot hold them up.
        switchboard.gate.serve(RENEW, self._handler(self._renew), access=Access.PUBLIC)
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

    def _handler(
        self, act: Callable[[bytes, Knock], Grant | None]
    ) -> Callable[[bytes], Awaitable[bytes]]:
        return partial(self._answer, act)

    async def _answer(self, act: Callable[[bytes, Knock], Grant | None], request: bytes) -> bytes:
        entity = current_caller().entity_id
        try:
            if entity in self._admission.removals.members:  # even if a restored ledger forgot it
                raise NotAMember(REMOVED)
            grant = act(entity, msgspec.msgpack.decode(request, type=Knock))
        except (msgspec.DecodeError, UnicodeError, RecursionError, CredentialError):
            raise RpcError(Status.BAD_REQUEST, "the request is malformed") from None
        except NetMeshError as error:
            level = logging.ERROR if isinstance(error, SdkError) else logging.INFO
            log.log(level, "refused %r: %s", current_caller(), error)
            raise RpcError(REFUSED + error.exit_code, error) from None
        return msgspec.msgpack.encode(Answer(self._now(), grant))

    def _join(self, entity: bytes, knock: Knock) -> Grant | None:
        signer, invitation = Invitation.verify(knock.invitation)
        if signer != self._issuer.key.entity_id:
            raise NetMeshError("this invitation is from another issuer")
        if not self._enrolling:
            raise NetMeshError("the operator is not enrolling; it must run `up --enroll`")
        if entity == self._issuer.operator.entity_id:
            raise NetMeshError("this is the operator's own identity, which needs no invitation")
        now = self._agreed_time(knock)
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
        return self._grant(entity, member.name, now) if member else None

    def _renew(self, entity: bytes, knock: Knock) -> Grant:
        if entity == self._issuer.operator.entity_id:
            return self._issuer.own_grant()
        now = int(self._now())
        member = self._ledger.renew(entity, now + self._life)
        self._agreed_time(knock)
        return self._grant(entity, member.name, now)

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
