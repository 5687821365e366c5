"""A node that runs from a state directory, and keeps its membership alive unaided."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from math import inf
from pathlib import Path

import msgspec

from netmesh.base.address import HostPort
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import ConnectError, NetMeshError, NotAMember, UsageError
from netmesh.node.link_keeper import LinkKeeper
from netmesh.node.managed import ManagedMesh
from netmesh.node.visit import Visit, ask, visit
from netmesh.services.door import RENEW, Knock
from netmesh.store.state_dir import Standing, StateDir
from netmesh.transport.network import Network
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

_HEAD_START = 2.0
"""How long opening waits for the operator, whose news should come before any caller."""
_HEAD_START_IF_REFUSED = 6.0
_DETACHED_FOR = 1.0
"""After this long without the operator, the reason may be a removal or a new PSK."""
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0
_TRIES_TO_RENEW = 10
_RELOAD_INTERVAL = 4.0


class Device(ManagedMesh):
    def __init__(
        self,
        directory: str | Path,
        *,
        endpoint: str | None = None,
        bind: str | None = None,
        public_addr: HostPort | None = None,
        relays: Sequence[HostPort] = (),
        network: Network | None = None,
        metrics_addr: str | None = None,
    ) -> None:
        state = StateDir(directory)
        self._stored = state.member()
        assert self._stored.grant
        membership, identity = self._stored.grant.membership, state.identity(self._stored)
        if membership.claim.member != identity.entity_id:
            raise UsageError(f"the membership in {state.path} belongs to another identity")
        super().__init__(
            state,
            identity,
            membership,
            endpoint=endpoint,
            bind=bind,
            public_addr=public_addr,
            relays=relays,
            network=network,
            metrics_addr=metrics_addr,
        )
        self.renewal_problem: str | None = None

    async def _start(self, cleanup: AsyncExitStack) -> None:
        self._begin(self._stored, cleanup)
        self.links = LinkKeeper(self)
        self._run_vital(self._keep_membership())
        attachment, clock = self.attachment, self.network.clock
        began = clock()
        while not (attachment.is_attached or self.ended):
            patience = _HEAD_START_IF_REFUSED if self._is_refused else _HEAD_START
            if not await wait_for_event(attachment.changes.next, began + patience - clock()):
                break
        if self.ended:
            raise self.ended
        if attachment.is_attached:  # A first call must not go out with a leaf that has lapsed.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HEAD_START):
                    await self.links.catch_up()
        self._run_vital(self.links.run())

    @property
    def _is_refused(self) -> bool:
        failure = self.attachment.failure
        has_expired = self.grant.membership.claim.life(self.network.wall_clock()) <= 0
        return has_expired or (failure is not None and failure.status == Status.UNAUTHORIZED)

    async def _keep_membership(self) -> None:
        attachment, clock = self.attachment, self.network.clock
        detached_at, not_before, pause = clock(), -inf, _FIRST_PAUSE
        while True:
            changed, now = attachment.changes.next, clock()
            self._reload()
            # An operator that has taken the handshake is only busy, and a visit would add to that.
            is_in_touch = attachment.is_attached or self.require_discovery().directory.path
            detached_at = inf if is_in_touch else min(detached_at, now)
            renew_in = (self.grant.renew_at or inf) - self.network.wall_clock()
            wanted_at = min(now + renew_in, detached_at + _DETACHED_FOR)
            if detached_at == inf and renew_in > 0:
                not_before, pause = -inf, _FIRST_PAUSE
            due_in = max(now if self._is_refused else wanted_at, not_before) - now
            if due_in > 0:
                await wait_for_event(changed, max(min(due_in, _RELOAD_INTERVAL), 0.01))
                continue
            await self._renew()
            not_before = clock() + pause * (0.5 + self.network.jitter())
            pause = min(2 * pause, self._longest_pause)

    @property
    def _longest_pause(self) -> float:
        """A short membership must not spend the time that it has for renewing on a few pauses."""
        not_after, renew_at = self.grant.membership.claim.not_after, self.grant.renew_at
        window = not_after - renew_at if not_after and renew_at else inf
        return max(min(window / _TRIES_TO_RENEW, _LONGEST_PAUSE), _FIRST_PAUSE)

    def _reload(self) -> None:
        """Follow the other processes of this directory: a renewal, a removal or a `leave`."""
        try:
            stored = self.state.standing.read()
        except (OSError, NetMeshError) as error:
            log.debug("keeping the membership that was loaded: %s", error)
            return
        if stored and stored != self._stored:
            self._stored = stored = self.state.member()
            if stored.grant and stored.grant.issuer != self.grant.issuer:
                raise UsageError(
                    f"{self.state.path} has joined another mesh; use another --state-dir"
                )
            self._adopt(stored)

    async def _renew(self) -> None:
        try:
            answer = await self._ask_for_grant()
        except NotAMember:
            self._store(Standing("removed", since=int(self.network.wall_clock())))
            raise
        except NetMeshError as error:
            is_news = str(error) != self.renewal_problem and not isinstance(error, ConnectError)
            log.log(logging.WARNING if is_news else logging.INFO, "not renewed: %s", error)
            self.renewal_problem = str(error)
            return
        self.renewal_problem = None
        if answer.grant:
            self._adopt(msgspec.structs.replace(self.standing, grant=answer.grant))
            self._store(self.standing)

    async def _ask_for_grant(self) -> Visit:
        network = self.network
        if self.attachment.is_attached:
            return await ask(
                network, self.require_discovery().directory, RENEW, Knock(network.wall_clock())
            )
        host = self._bind and self._bind.host
        return await visit(network, self.identity, self.standing.door, RENEW, host=host)

    def _store(self, new: Standing) -> None:
        def unless_left(old: Standing | None) -> Standing | None:
            """An operator's standing is written by the operator alone."""
            return (
                new if old and old.state == "joined" and old.offer == self.standing.offer else old
            )

        with self._saving("the membership"):
            if self.state.change_standing(unless_left) is new:
                self._stored = new
