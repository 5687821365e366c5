"""Deciding on offers, and keeping the sessions that they become.

Every check comes before the credential is spent, and that before any peer connection is made.
"""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from aiortc import RTCCertificate

from netmesh.anchor.carriers import DataChannel
from netmesh.anchor.conversation import Tally
from netmesh.anchor.gateway import Gateway
from netmesh.anchor.handshake import Agreement, Hello
from netmesh.anchor.ice import IcePort
from netmesh.anchor.limits import MAX_TABS, Limits, Rate
from netmesh.anchor.refusals import Refusal
from netmesh.anchor.sdp import Offer, candidate
from netmesh.anchor.session import Session
from netmesh.anchor.sweeper import Sweeper
from netmesh.anchor.visitor import Visitor
from netmesh.authority.browser import AnchorCard, BrowserCredential, CredentialRefused, Terms
from netmesh.base.address import HostPort
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.base.tasks import stop_tasks
from netmesh.crypto.identity import is_signed_by
from netmesh.store.browser_ledger import BrowserLedger

log = logging.getLogger(__name__)


class Reception:
    def __init__(
        self,
        gateway: Gateway,
        ice: IcePort,
        ledger: BrowserLedger,
        card: AnchorCard,
        issuers: Collection[bytes],
        limits: Limits,
    ) -> None:
        self.sessions: dict[str, Session] = {}
        self.tally, self.sweeper = Tally(), Sweeper()
        self.ice_outcomes: Counter[str] = Counter()
        self.by_credential = Rate(limits.offers_per_credential_per_minute, "offers")
        self._gateway, self._ice, self._ledger = gateway, ice, ledger
        self._card, self._issuers, self._limits = card, issuers, limits
        self._network, self._identity = gateway.mesh.network, gateway.mesh.identity
        self._certificate = RTCCertificate.generateCertificate()
        self._tasks: set[asyncio.Task[None]] = set()

    def terms_of(self, hello: Hello) -> Terms:
        """Those of a sound credential for this anchor, in an offer that its key has signed."""
        with _refusing("bad_credential"):
            credential = BrowserCredential.parse(hello.credential)
            credential.require_for(self._card, self._issuers)
        if not is_signed_by(hello.key, hello.signature, hello.transcript(credential.terms)):
            raise Refusal("bad_proof", "the offer is not signed by its key")
        return credential.terms

    async def admit(
        self, hello: Hello, terms: Terms, source: str, addresses: Sequence[HostPort]
    ) -> dict[str, object]:
        """The answer to an offer."""
        with _refusing("malformed"):
            offer = Offer.parse(hello.sdp) if hello.sdp else None
            agreement = Agreement(self._identity, hello.challenge)
        await self._ask_ledger(self._ledger.check, terms, hello.key)
        self.by_credential.take(terms.id, self._network.clock())
        session = self._reserve(terms, hello.key, source)  # From here on, `review` sees it.
        try:
            await self._ask_ledger(self._ledger.redeem, terms, hello.key)
            if session.is_over:
                raise session.refusal or Refusal("unavailable", "the anchor is too busy; try again")
        except BaseException:
            session.end()
            raise
        sdp = self._answer(session, offer, addresses) if offer else ""
        session.keys = agreement.keys(hello.transcript(terms), sdp)
        log.info("browser %s is in, with credential %s", hello.key.hex(), terms.id)
        return {
            "dialog": session.dialog,
            "sdp": sdp,
            "candidate": candidate(addresses[0]),
            "anchor": self._identity.entity_id,
            "ephemeral": agreement.ephemeral,
            "proof": session.keys.proof,
        }

    async def review(self, credential_ids: Collection[str]) -> int:
        """End those sessions of these credentials that the ledger now refuses. Return how many."""
        ended = 0
        for session in [s for s in self.sessions.values() if s.terms.id in credential_ids]:
            try:
                await self._ask_ledger(self._ledger.check, session.terms, session.key)
            except Refusal as refusal:
                session.end(refusal)
                ended += 1
        return ended

    async def close(self) -> None:
        await stop_tasks(self._tasks)

    async def _ask_ledger(
        self, question: Callable[[Terms, bytes, float], object], terms: Terms, key: bytes
    ) -> None:
        try:
            await asyncio.to_thread(question, terms, key, self._network.wall_clock())
        except CredentialRefused as error:
            raise Refusal(error.refusal, str(error)) from None
        except (NetMeshError, OSError) as error:
            log.error("refusing a browser: %s", error)
            raise Refusal("unavailable", "the anchor cannot use its ledger") from None

    def _reserve(self, terms: Terms, key: bytes, source: str) -> Session:
        live = [each for each in self.sessions.values() if not each.is_over]
        if sum(each.terms.id == terms.id for each in live) >= MAX_TABS:
            raise Refusal("too_many_tabs", f"the credential is in use in {MAX_TABS} tabs")
        if len(live) >= self._limits.max_peers:
            full = Refusal("full", "the anchor has as many browsers as it takes; try again later")
            if (displaced := _giving_way(live, terms, source)) is None:
                raise full
            displaced.end(full)
        session = Session(terms, key, source, Visitor(self._gateway, key, terms.rights), self.tally)
        self.sessions[session.dialog] = session
        task = asyncio.create_task(session.run(terms.expires_at - self._network.wall_clock()))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._forget(session))
        return session

    def _forget(self, session: Session) -> None:
        del self.sessions[session.dialog]
        self.sweeper.note_departure(len(self.sessions))

    def _answer(self, session: Session, offer: Offer, addresses: Sequence[HostPort]) -> str:
        if self._certificate.expires - datetime.now(UTC) < timedelta(days=1):
            self._certificate = RTCCertificate.generateCertificate()
        path, certificate = self._ice.open(offer.fragment), self._certificate
        receive, clock = session.conversation.receive, self._network.clock
        channel = DataChannel(receive, path, offer, certificate, clock)
        session.carry_rtc(channel, self.ice_outcomes, partial(self._ice.release, path))
        prints = {each.algorithm: each.value for each in certificate.getFingerprints()}
        return offer.answer(path.fragment, path.password, prints["sha-256"], addresses)


def _giving_way(live: Sequence[Session], terms: Terms, source: str) -> Session | None:
    """Anyone can be a game's player, so players must not keep others out.

    The newest player at the address with the most gives way to a minted credential, and to a player
    whose address would still have no more.
    """
    players = [each for each in live if each.terms.game]
    held = Counter(each.source for each in players)
    newest = max(reversed(players), key=lambda each: held[each.source], default=None)
    return newest if newest and (not terms.game or held[newest.source] > held[source] + 1) else None


@contextlib.contextmanager
def _refusing(code: str) -> Iterator[None]:
    try:
        yield
    except CredentialRefused as error:
        raise Refusal(error.refusal, str(error)) from None
    except UsageError as error:
        raise Refusal(code, str(error)) from None
