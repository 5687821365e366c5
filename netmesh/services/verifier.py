"""Showing and checking credentials on connections, and acting when a verdict changes.

A node shows its own on each connection that it dials, before any call. When a fact arrives or a
credential's time ends, every call in progress is judged again.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from math import inf

import msgspec

from netmesh.authority.bearer import MAX_DELEGATIONS, MAX_SHOWN, Bearer, Proof, Trust
from netmesh.authority.guest import Guest
from netmesh.authority.rules import KnownTo, Reason, Rule, root_of
from netmesh.base import files
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.base.limits import KIB
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.link import Link
from netmesh.rpc.peer import Peer
from netmesh.rpc.switchboard import Introduce, Switchboard
from netmesh.services.known_facts import KnownFacts
from netmesh.store.authority_dir import AuthorityDir, GenesisEnrollment, Held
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
        self.directory: AuthorityDir | None = None
        self.wallet: list[Held] = []
        self.enrollment: GenesisEnrollment | None = None
        self.before_judging_genesis: Callable[[], Awaitable[None]] | None = None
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
        self._fetched_roots: set[bytes] = set()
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
        if self.directory and self.directory.path != directory.path:
            raise UsageError(f"this node already has its authority in {self.directory.path}")
        self.directory, self.facts.stock.files = directory, directory.fact_files()
        self.reload()
        self.facts.stock.save()
        self._keep_watch()

    def reload(self) -> None:
        """Read the directory now. A fault is raised, but holds up no revocation in another file."""
        directory = self.directory
        assert directory
        stamp = directory.stamp()
        with contextlib.ExitStack() as steps:  # Each runs, whichever fails.
            steps.callback(self._load_enrollment, directory)
            steps.callback(self._load_credentials, directory)
            steps.callback(self._load_listed_revocations, directory)
            self.facts.load()
        self._stamp = stamp

    def _load_listed_revocations(self, directory: AuthorityDir) -> None:
        listed = files.stamp(directory.state_path)  # It can be long, so it is read sparingly.
        if listed != self._listed:
            floors, revoked = directory.unsigned_revocations()
            for floor in floors:
                self.trust.facts.raise_org_floor(*floor)
            self.trust.facts.revoked_grants |= revoked
            self._listed = listed
            self.trust.changed()
            self.review()

    def _load_credentials(self, directory: AuthorityDir) -> None:
        trust = self.trust
        owner, wallet, policy = directory.owner(), directory.wallet.read(), directory.policy.read()
        if owner and owner.certificate.member != trust.entity_id:
            raise UsageError(f"the org certificate in {directory.path} is for another identity")
        trust.certificate, trust.audience, trust.skew = owner or (None, None, 0)
        ages = policy.fresh_revocations if policy else {}
        trust.freshness = {bytes.fromhex(org): age for org, age in ages.items()}
        self.hold(wallet.held if wallet else [])

    def _load_enrollment(self, directory: AuthorityDir) -> None:
        enrollment = directory.genesis.read()
        if enrollment and enrollment.node != self.trust.entity_id:
            raise UsageError(f"the enrollment in {directory.genesis.path} is another identity's")
        if enrollment != self.enrollment:
            self.enrollment = enrollment
            self.hold(self.wallet)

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
            genesis=self.enrollment.certificate.encode() if self.enrollment else b"",
        )
        if proof != self.proof:
            self.proof, self.own = proof, Bearer(trust, trust.entity_id, proof)
            for link in self._switchboard.members:
                if link.shows_wallet:
                    self.show_again(link, self.show_own)
        trust.changed()
        self.review()

    def vouching(self, guest: Guest) -> Introduce:
        """For a Peer whose every call is the guest's, and has none of this node's rights."""

        async def introduce(link: Link) -> None:
            link.is_member = False
            await link.insist(SERVICE, msgspec.msgpack.encode(Proof(guest=guest)))

        return introduce

    def objection(self, rule: Rule) -> Reason | None:
        """Why this node itself does not meet a rule."""
        return self.own.objection(rule, self.now())

    async def show(self, link: Link, proof: Proof) -> Bearer:
        """Show credentials, and return those that the peer shows back. Raises RpcError."""
        if self.trust.facts.held:  # It may demand a fresh heartbeat before it takes them.
            await self.facts.compare(link)
        answer = await link.insist(SERVICE, msgspec.msgpack.encode(proof))
        return Bearer(self.trust, link.caller.entity_id, _decode(answer))

    async def show_own(self, link: Link, shown: Proof | None = None) -> None:
        """Leave the peer with this node's present credentials. Raises RpcError."""
        while shown != self.proof:  # Two showings at once could arrive in either order.
            await self.show(link, shown := self.proof)

    def show_again(self, link: Link, introduce: Introduce) -> None:
        """For when what a connection was shown has changed."""

        async def show() -> None:
            with contextlib.suppress(RpcError):  # The next connection begins with it.
                await introduce(link)

        showing = self._switchboard.start(show())
        if isinstance(link.watcher, Peer):
            link.watcher.wait_for_showing(showing)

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
            if bearer.take_change(now):
                link.handlers.judge_again()
                link.caller.credential_changes.notify()

    def _tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher()
        self.changes.notify()
        self._woken.set()

    async def _introduce(self, link: Link) -> None:
        link.shows_wallet = True
        await self.show_own(link, _NOTHING)

    async def _answer(self, request: bytes) -> bytes:
        caller, trust, now = current_caller(), self.trust, self.now()
        if (proof := _decode(request)).guest:
            return self._seat_guest(caller, proof.guest)
        if proof.genesis and self.before_judging_genesis:
            await self.before_judging_genesis()
            now = self.now()
        bearer = Bearer(trust, caller.entity_id, proof)
        org = trust.certificate and trust.certificate.org
        grantees = {each.grantee for each in bearer.grants if each.org == org}
        self.roots |= grantees
        if self.facts.stock.has_dropped:
            await self._fetch_for(bearer)
        caller.bearer = bearer
        if link := self._switchboard.link_of(caller):
            self._review(link, now)
        self._keep_watch()
        self._woken.set()
        # A stranger is not told which org this node belongs to.
        has_dealings = org and (grantees or not bearer.objection(KnownTo(org), now))
        return msgspec.msgpack.encode(Proof(self.proof.certificate if has_dealings else b""))

    def _seat_guest(self, anchor: Caller, guest: Guest) -> bytes:
        link = self._switchboard.link_of(anchor)
        if link is None or anchor.bearer:  # Its calls in progress would outlive their judging.
            raise Refused(Status.BAD_REQUEST, "a guest needs a connection of its own")
        self._switchboard.hand_to_guest(link, guest)
        return b""

    async def _fetch_for(self, bearer: Bearer) -> None:
        """The roots of its credentials may have been strangers when their facts came by."""
        roots = {each.leaf.authority for each in bearer.subnets}
        roots |= {each.org for each in bearer.grants}
        roots |= {bearer.certificate.org} if bearer.certificate else set()
        if roots := set(filter(self._is_of_concern, roots - self._fetched_roots)):
            await self.facts.fetch_what_was_dropped()
            self._fetched_roots |= roots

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
                if self.directory and self.directory.stamp() != self._stamp:
                    self.reload()
                self.facts.stock.save()
                problem = None
            except (OSError, NetMeshError) as error:
                if problem != (problem := str(error)):
                    log.warning("keeping the credentials and facts that are in force: %s", error)


def _decode(data: bytes) -> Proof:
    try:
        return msgspec.msgpack.decode(data[:_MAX_PROOF], type=Proof)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise Refused(Status.BAD_REQUEST, "the proof is malformed") from None
