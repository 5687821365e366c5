"""An enrolled node's background work: it renews, polls for revocations and uploads evidence.

A node that only calls never polls, and one without governed tools opens no database.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import NetMeshError
from netmesh.contracts.tool import Tool
from netmesh.genesis.mesh import enrollment, evidence
from netmesh.genesis.mesh.governor import Governor
from netmesh.genesis.mesh.home import Home
from netmesh.genesis.mesh.judge import Judge, Lists
from netmesh.genesis.mesh.ledger import Ledger
from netmesh.genesis.mesh.petitioner import Petitioner
from netmesh.genesis.mesh.revocations import Revocations
from netmesh.node.core import Node
from netmesh.services.catalog_index import Capability
from netmesh.services.governance import Handler
from netmesh.store.authority_dir import GenesisEnrollment

log = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_HEARTBEAT, _HEARTBEAT = 3.0, 120.0
"""The authority counts a node as online for 300 s."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_GATHER = 0.05
_NOT_UPLOADED = "evidence is not uploaded"
_PETITIONS_AT_ONCE = 8


class Agent:
    def __init__(self, node: Node) -> None:
        verifier = node.verifier
        assert verifier.directory
        assert verifier.enrollment
        self._node, self._verifier, self._start = node, verifier, node.switchboard.start
        self._home = Home(verifier.directory)
        self._signer = self._home.signer(node.identity)
        self._enrollment: GenesisEnrollment = verifier.enrollment
        self._client = self._home.client(self._enrollment)
        self._judge = Judge()
        self._revocations: Revocations | None = Revocations(self._home)
        """None while the directory's enrollment is removed."""
        self._petitioner = Petitioner(self._signer)
        # Apart, so that no number of calls can delay a revocation.
        self._chores = ThreadPoolExecutor(4, "netmesh-genesis")
        self._petitions = ThreadPoolExecutor(_PETITIONS_AT_ONCE, "netmesh-decision")
        self._ledger: Ledger | None = None
        self._governor: Governor | None = None
        self._problems: dict[str, str] = {}
        self._polling: asyncio.Task[None] | None = None
        self._poll_now, self._polled = asyncio.Event(), Changes()
        self._has_polled = self._has_polled_attestations = False
        self._changed = Changes()
        verifier.trust.genesis = self._judge
        verifier.watchers.append(self._follow_enrollment)
        self._start(self._keep_certificate())
        if self._home.evidence.exists():  # An earlier run may have left some.
            self._start(self._keep_uploading(asyncio.Event(), once=True))

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        self._petitions.shutdown(cancel_futures=True)
        self._chores.shutdown(cancel_futures=True)
        if self._governor:
            self._governor.close()
        if self._ledger:
            if _NOT_UPLOADED not in self._problems:
                with contextlib.suppress(NetMeshError, OSError):  # It stays queued.
                    evidence.upload_some(self._ledger, self._client)
            self._ledger.close()
        self._client.close()

    def guard(self, tool: Tool, handler: Handler) -> Handler:
        if self._governor is None:
            self._governor = Governor(
                self._node, self._signer, self._judge, self._open_ledger(), self._await_attestations
            )
            self._poll_now.set()
            self._start(self._keep_uploading(self._governor.has_evidence, once=False))
        return partial(self._governor.run, tool, handler)

    async def petition(self, capability: Capability, request: bytes) -> bytes:
        ask = partial(self._petitioner.permit, self._client, self._enrollment, capability, request)
        return await asyncio.get_running_loop().run_in_executor(self._petitions, ask)

    async def follow_revocations(self) -> None:
        """Poll from now on. Return once the first poll is over, however it went."""
        self._polling = self._polling or self._start(self._keep_polling())
        if not self._has_polled:
            await self._polled.next.wait()

    async def _await_attestations(self) -> None:
        while not self._has_polled_attestations:
            await self._polled.next.wait()

    async def renew_if_due(self) -> None:
        def renew() -> bool:
            enrollment.renew_if_due(self._home, self._signer)
            return True

        if await self._attempt("the certificate is not renewed", renew):
            with contextlib.suppress(NetMeshError, OSError):  # The verifier tries again, and logs.
                self._verifier.reload()

    def _follow_enrollment(self) -> None:
        new = self._verifier.enrollment
        if self._revocations and (new is None or new.root_key != self._enrollment.root_key):
            self._judge.lists = self._revocations = None  # They say nothing any more.
            self._verifier.trust.changed()
            asyncio.get_running_loop().call_soon(self._verifier.review)
        if new and (new != self._enrollment or self._revocations is None):
            self._revocations = self._revocations or Revocations(self._home)
            self._client.close()
            self._enrollment, self._client = new, self._home.client(new)
            self._changed.notify()
            self._poll_now.set()

    async def _keep_certificate(self) -> None:
        pause, beat_in, network = _FIRST_PAUSE, _FIRST_HEARTBEAT, self._node.network
        while True:
            if self._enrollment.renew_at <= self._verifier.now():
                await self.renew_if_due()
            if (due_in := self._enrollment.renew_at - self._verifier.now()) > 0:
                if not await wait_for_event(self._changed.next, min(due_in, beat_in)):
                    await self._attempt("the authority takes no heartbeat", self._heartbeat)
                    beat_in = _HEARTBEAT
                pause = _FIRST_PAUSE
            else:
                await wait_for_event(self._changed.next, pause * (0.5 + network.jitter()))
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _heartbeat(self) -> None:
        body = {"status": "healthy"}
        self._signer.ask(self._client, self._enrollment, "/heartbeat", body).require()

    async def _keep_polling(self) -> None:
        clock, pause = self._node.network.clock, _FIRST_PAUSE
        while True:
            self._poll_now.clear()
            began, governor, wait = clock(), self._governor, self._enrollment.poll_interval
            if lists := await self._fetch_lists(attestations=bool(governor)):
                pause = _FIRST_PAUSE
                if self._judge.learn(lists, self._verifier.now()):
                    self._verifier.trust.changed()
                    self._verifier.review()
                    if governor:
                        governor.review()
            else:
                wait, pause = min(wait, pause), min(2 * pause, _LONGEST_PAUSE)
            self._has_polled, self._has_polled_attestations = True, bool(governor)
            self._polled.notify()
            await wait_for_event(self._poll_now, began + wait - clock())

    async def _fetch_lists(self, *, attestations: bool) -> Lists | None:
        if (source := self._revocations) is None:
            return None
        fetch = partial(source.fetch, self._client, self._enrollment, attestations=attestations)
        lists = await self._attempt("no revocation list was fetched", fetch)
        self._report("the list's sequence is not saved", source.unsaved)
        return lists if source is self._revocations else None

    async def _keep_uploading(self, woken: asyncio.Event, *, once: bool) -> None:
        pause = _FIRST_PAUSE
        while not (once and self._governor):
            woken.clear()
            sent = await self._attempt(_NOT_UPLOADED, self._uploader())
            if sent is None:
                await asyncio.sleep(pause)
            elif not sent:
                if once:
                    return
                await wait_for_event(woken, _HEARTBEAT)
                await asyncio.sleep(_GATHER)
            pause = min(2 * pause, _LONGEST_PAUSE) if sent is None else _FIRST_PAUSE

    def _uploader(self) -> Callable[[], bool]:
        return partial(evidence.upload_some, self._open_ledger(), self._client)

    def _open_ledger(self) -> Ledger:
        self._ledger = self._ledger or Ledger(self._home)
        return self._ledger

    async def _attempt(self, failure: str, work: Callable[[], T]) -> T | None:
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._chores, work)
        except (NetMeshError, OSError) as error:
            self._report(failure, error)
            return None
        self._report(failure, None)
        return result

    def _report(self, failure: str, error: Exception | None) -> None:
        """Once for each new cause."""
        if error is None:
            self._problems.pop(failure, None)
        elif self._problems.get(failure) != str(error):
            self._problems[failure] = str(error)
            log.warning("%s: %s", failure, error)
