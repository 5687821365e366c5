"""A device's end of links: redeeming them, awaiting approval, renewing, and asking for verdicts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from typing import NamedTuple

from netmesh.authority.invitation import Token
from netmesh.authority.rules import InSubnet, Reason
from netmesh.authority.subnet import SubnetCredential, SubnetRights
from netmesh.base.changes import wait_for_any
from netmesh.base.errors import ConnectError, CredentialError, NetMeshError
from netmesh.node.managed import ManagedMesh
from netmesh.node.visit import ask
from netmesh.services.door import LINK, RENEW_LEAF, Knock
from netmesh.store.authority_dir import Held
from netmesh.store.relations import RelationStore, Waiting

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE, _LONGEST_PAUSE_IF_REFUSED = 3.0, 60.0
_LOOK = 60.0
"""The wall clock may jump."""


class _Attempt(NamedTuple):
    again_at: float = -inf
    pause: float = _FIRST_PAUSE
    problem: str | None = None
    is_refused: bool = False


class _Chore(NamedTuple):
    due_in: float
    work: Callable[[], Awaitable[object]]


def subnet_rule(credential: SubnetCredential) -> InSubnet:
    """What it takes to be admitted with this credential: attaching, if that is among its rights."""
    leaf = credential.leaf
    return InSubnet(leaf.authority, leaf.scope, int(min(SubnetRights(leaf.rights))))


class LinkKeeper:
    """Every process on a state directory runs one, so renewal does not depend on `up`."""

    def __init__(self, device: ManagedMesh) -> None:
        self._device = device
        self._verifier = device.verifier
        self._store = RelationStore(device.state.authority)
        self._attempts: dict[bytes, _Attempt] = {}
        """The last one for each invitation."""
        self.readmissions = 0
        """Reconnections on which it showed a subnet credential that was in force."""

    def problem(self, offer: bytes) -> str | None:
        return self._attempts.get(offer, _Attempt()).problem

    def is_refused(self, offer: bytes) -> bool:
        return self._attempts.get(offer, _Attempt()).is_refused

    async def redeem(self, token: Token, *, switch: bool = False) -> bool:
        """Install what a standalone link gives. False if it must wait for approval."""
        if token.issuer != self._device.grant.issuer:
            raise NetMeshError("this link is from another operator than this device joined")
        waiting = Waiting(token.signed, switch)
        if not (is_installed := await self._claim(waiting)):
            self._store.wait_for(waiting)
            self._verifier.review()
        self._attempts.pop(token.invitation.offer, None)
        return is_installed

    async def catch_up(self) -> None:
        """Do what is due now."""
        for offer, chore in self._chores().items():
            if chore.due_in <= 0:
                await self._attempt(offer, chore.work)

    async def run(self) -> None:
        attachment, attachments = self._device.attachment, 0
        while True:
            changes = self._verifier.changes.next, attachment.changes.next
            if attachments != attachment.attachments:
                rules = map(subnet_rule, self._verifier.own.subnets)
                self.readmissions += attachments > 0 and None in map(
                    self._verifier.objection, rules
                )
                attachments = attachment.attachments
                # An operator that has restarted may have been given what it lacked.
                self._attempts = {k: v._replace(again_at=-inf) for k, v in self._attempts.items()}
            due_in = inf
            if attachment.is_attached:
                await self.catch_up()
                due_in = min((each.due_in for each in self._chores().values()), default=inf)
            try:
                async with asyncio.timeout(
                    None if due_in == inf else min(max(due_in, 0.01), _LOOK)
                ):
                    await wait_for_any(*changes)
            except TimeoutError:
                continue

    def _chores(self) -> dict[bytes, _Chore]:
        """By invitation."""
        chores = {}
        for held in self._verifier.wallet:
            if held.renew_at and held.state != "left":
                chores[held.offer] = _Chore(self._renewal_in(held), partial(self._renew, held))
        try:
            for each in self._store.links().waiting:
                chores[each.invitation.offer] = _Chore(0, partial(self._ask_again, each))
        except (OSError, NetMeshError) as error:
            log.warning("not asking for links that await approval: %s", error)
        now = self._device.network.clock()
        return {
            offer: _Chore(max(due_in, self._attempts.get(offer, _Attempt()).again_at - now), work)
            for offer, (due_in, work) in chores.items()
        }

    def _renewal_in(self, held: Held) -> float:
        """One that is damaged, or that a floor or an epoch has ended, may have a successor now."""
        try:
            verifier, credential = self._verifier, SubnetCredential.decode(held.credential)
        except CredentialError:
            return 0
        reason = verifier.own.subnet_objection(credential, subnet_rule(credential), verifier.now())
        is_ended = reason in (Reason.REVOKED, Reason.STALE_EPOCH)
        return 0 if is_ended else held.renew_at - verifier.now()

    async def _attempt(self, offer: bytes, work: Callable[[], Awaitable[object]]) -> None:
        last, network = self._attempts.get(offer, _Attempt()), self._device.network
        problem, is_refused, pause = None, False, last.pause
        try:
            pause = _FIRST_PAUSE if await work() else pause
        except (OSError, NetMeshError) as error:
            problem, is_refused = str(error), not isinstance(error, ConnectError)
            is_news = is_refused and problem != last.problem
            log.log(logging.WARNING if is_news else logging.INFO, "no new credential: %s", error)
        longest = _LONGEST_PAUSE_IF_REFUSED if is_refused else _LONGEST_PAUSE
        again_at = network.clock() + pause * (0.5 + network.jitter())
        self._attempts[offer] = _Attempt(again_at, min(2 * pause, longest), problem, is_refused)

    async def _ask_again(self, waiting: Waiting) -> bool:
        invitation = waiting.invitation
        if self.is_refused(invitation.offer) and self._verifier.now() >= invitation.expires_at:
            self._store.give_up(waiting)
            return True
        return await self._claim(waiting, is_repeat=True)

    async def _claim(self, link: Waiting, is_repeat: bool = False) -> bool:
        device, invitation, now = self._device, link.invitation, self._verifier.now
        self._store.require_room(invitation, now(), switch=link.switch)
        operator = device.require_discovery().directory
        delivery = (await ask(device.network, operator, LINK, Knock(now(), link.token))).delivery
        if delivery is None or (is_repeat and link not in self._store.links().waiting):
            return False
        if reason := next(iter(delivery.withheld.values()), None):
            raise NetMeshError(reason)
        device.state.member()  # It may have left meanwhile.
        self._store.install(invitation, device.identity.entity_id, delivery, int(now()))
        self._verifier.reload()
        return True

    async def _renew(self, held: Held) -> bool:
        device, now = self._device, self._verifier.now
        operator = device.require_discovery().directory
        answer = await ask(device.network, operator, RENEW_LEAF, Knock(now(), offer=held.offer))
        if answer.delivery:
            self._store.renew(held, answer.delivery.subnet, int(now()))
            self._verifier.reload()
        return answer.delivery is not None
