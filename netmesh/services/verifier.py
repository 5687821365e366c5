"""Showing and checking credentials on connections, and acting when a verdict changes.

A node shows its own on each connection that it dials, before any call. When a fact arrives or a
credential's time ends, every call in progress is judged again.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from math import inf

import msgspec

from netmesh.authority.bearer import MAX_DELEGATIONS, MAX_SHOWN, Bearer, Proof, Trust
from netmesh.authority.rules import KnownTo, Reason, Rule, root_of
from netmesh.base import files
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.base.limits import KIB
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.link import Link
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.known_facts import KnownFacts
from netmesh.store.authority_dir import AuthorityDir, Held
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

SERVICE = "netmesh.credentials"

_MAX_PROOF = 128 * KIB
_LOOK_IN_USE, _LOOK_IDLE = 1.0, 4.0
"""Seconds between looks at the directory and the wall clock, either of which others may change."""
_NOTHING = Proof()


class Verifier:
    def __init__(
        self, switchboard: Switchboard, entity_id: bytes, delegations: list[bytes]
    ) -> None:
        self.trust = Trust(entity_id)
        self._delegations = delegations
        self.facts = KnownFacts(switchboard, self.trust.facts, self._is_of_concern, self.review)
        self.wallet: list[Held] = []
        self.proof = _NOTHING
        self.own = Bearer(self.trust, entity_id, _NOTHING)
        """This node's credentials, as it judges them itself."""
        self.changes = Changes()
        """Any verdict may have changed."""
        self.watchers: list[Callable[[], None]] = []
        """Told the same, at once."""
        self.roots: set[bytes] = set()
        """Further orgs and subnet authorities whose facts must always find room."""
        self.now = switchboard.driver.network.wall_clock
        self._switchboard = switchboard
        self._checked_grantees: set[bytes] = set()
        self._stamp: object = None
        self._listed: object = None
        self._due = inf
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        switchboard.gate.serve(SERVICE, self._answer, access=Access.PUBLIC)
        switchboard.introduce = self._introduce
        self.hold([])

    def use(self, directory: AuthorityDir) -> None:
        """Run with what this directory holds, now and as it changes."""
        if self.facts.directory and self.facts.directory.path != directory.path:
            raise UsageError(f"this node already has its authority in {self.facts.directory.path}")
        self.facts.directory = directory
        self.reload()
        self.facts.learn(())
        self._keep_watch()

    def reload(self) -> None:
        """Read the directory now. A fault in it is raised, and changes nothing."""
        directory, trust = self.facts.directory, self.trust
        assert directory
        stamp = directory.stamp()
        owner, wallet, policy = directory.owner(), directory.wallet.read(), directory.policy.read()
        listed = files.stamp(directory.state_path)  # It can be long, so it is read sparingly.
        floors, revoked = (
            ([], set()) if listed == self._listed else directory.unsigned_revocations()
        )
        if owner and owner.certificate.member != trust.entity_id:
            raise UsageError(f"the org certificate in {directory.path} is for another identity")
        trust.certificate, trust.audience, trust.skew = owner or (None, None, 0)
        ages = policy.fresh_revocations if policy else {}
        trust.freshness = {bytes.fromhex(org): age for org, age in ages.items()}
        for floor in floors:
            trust.facts.raise_org_floor(*floor)
        trust.facts.revoked_grants |= revoked
        self.hold(wallet.held if wallet else [])
        self.facts.load()
        self._stamp, self._listed = stamp, listed

    def hold(self, wallet: list[Held]) -> None:
        """Show these from now on, with the org certificate, on every connection."""

        def active(kind: str) -> tuple[bytes, ...]:
            shown = [e.credential for e in wallet if (e.kind, e.state) == (kind, "active")]
            return tuple(shown[:MAX_SHOWN])

        trust, self.wallet = self.trust, wallet
        certificate = trust.certificate.encode() if trust.certificate else b""
        proof = Proof(
            certificate,
            subnets=active("subnet"),
            channels=active("channel"),
            delegations=tuple(self._delegations[-MAX_DELEGATIONS:]),
        )
        if proof != self.proof:
            self.proof, self.own = proof, Bearer(trust, trust.entity_id, proof)
            for link in self._switchboard.members:
                if link.shows_wallet:
                    self._switchboard.start(self._show_own(link))
        trust.changed()
        self.review()

    def objection(self, rule: Rule) -> Reason | None:
        """Why this node itself does not meet a rule."""
        return self.own.objection(rule, self.now())

    async def show(self, link: Link, proof: Proof) -> Bearer:
        """Show credentials, and return those that the peer shows back. Raises RpcError."""
        if self.trust.facts.held:  # It may demand a fresh heartbeat before it takes them.
            await self.facts.compare(link)
        answer = await link.call(SERVICE, msgspec.msgpack.encode(proof))
        return Bearer(self.trust, link.caller.entity_id, _decode(answer))

    def review(self) -> None:
        """Judge everything again."""
        now = self.now()
        self._due = self.own.next_change(now)
        for link in self._switchboard.members:
            self._review(link, now)
        self._tell_watchers()

    def _review(self, link: Link, now: float) -> None:
        if bearer := link.caller.bearer:
            self._due = min(self._due, bearer.next_change(now))
            link.handlers.judge_again()
            link.caller.credential_changes.notify()

    def _tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher()
        self.changes.notify()
        self._woken.set()

    async def _introduce(self, link: Link) -> None:
        link.shows_wallet = True
        shown = _NOTHING
        while shown != self.proof:
            await self.show(link, shown := self.proof)

    async def _show_own(self, link: Link) -> None:
        with contextlib.suppress(RpcError):  # The next connection shows them.
            shown = None
            while shown != self.proof:  # Two showings at once could arrive in either order.
                await self.show(link, shown := self.proof)

    async def _answer(self, request: bytes) -> bytes:
        caller, trust, now = current_caller(), self.trust, self.now()
        bearer = Bearer(trust, caller.entity_id, _decode(request))
        org = trust.certificate and trust.certificate.org
        grantees = {each.grantee for each in bearer.grants if each.org == org}
        if not grantees <= self._checked_grantees:
            self.roots |= grantees
            await self.facts.fetch_what_was_dropped()
            self._checked_grantees |= grantees
        caller.bearer = bearer
        if link := self._switchboard.link_of(caller):
            self._review(link, now)
        self._keep_watch()
        self._woken.set()
        # A stranger is not told which org this node belongs to.
        has_dealings = org and (grantees or not bearer.objection(KnownTo(org), now))
        return msgspec.msgpack.encode(Proof(self.proof.certificate if has_dealings else b""))

    def _is_of_concern(self, root: bytes) -> bool:
        trust, own, board = self.trust, self.own, self._switchboard
        if root in self.roots or root in trust.freshness:
            return True
        if any(root == root_of(rule) for rule in board.gate.rules()):
            return True
        if any(each.leaf.authority == root for each in own.subnets):
            return True
        return trust.certificate is not None and root == trust.certificate.org

    def _keep_watch(self) -> None:
        self._task = self._task or self._switchboard.start(self._watch())

    async def _watch(self) -> None:
        problem = None
        while True:
            self._woken.clear()
            pause = _LOOK_IDLE if self._due == inf else _LOOK_IN_USE
            await wait_for_event(self._woken, max(min(self._due - self.now(), pause), 0.001))
            if self.now() >= self._due:
                self.review()
            try:
                if self.facts.directory and self.facts.directory.stamp() != self._stamp:
                    self.reload()
                problem = None
            except (OSError, NetMeshError) as error:
                if problem != (problem := str(error)):
                    log.warning("keeping the credentials that were loaded: %s", error)


def _decode(data: bytes) -> Proof:
    try:
        return msgspec.msgpack.decode(data[:_MAX_PROOF], type=Proof)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise Refused(Status.BAD_REQUEST, "the proof is malformed") from None
