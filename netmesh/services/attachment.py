"""An endpoint's standing attachment to a directory, which carries what it announces."""

import asyncio
import hmac
import logging
import os
from collections import deque
from collections.abc import Awaitable, Callable, Container
from dataclasses import replace
from typing import NamedTuple

import msgspec

from netmesh.authority.rules import InOrg, KnownTo, Protected
from netmesh.base.background import background
from netmesh.base.changes import Changes
from netmesh.base.errors import NetMeshError
from netmesh.contracts import announcement as wire
from netmesh.contracts.announcement import Announcement, Listed, Presence
from netmesh.crypto.identity import Identity
from netmesh.rpc.access import Access
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.rpc.stream import Stream
from netmesh.transport.router import Router
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

RETRY_PAUSE = 0.5
REFUSALS = (Status.BAD_REQUEST, Status.BACKPRESSURE)


class Clash(NetMeshError):
    """Two copies of one state directory are running."""


class _Service(NamedTuple):
    access: Access
    revision: int
    openly: bool = True


class Attachment:
    def __init__(self, identity: Identity) -> None:
        self.incarnation = os.urandom(8)
        self.endpoint = self.incarnation
        """A lasting name may be set before `run`, so that callers find the endpoint again."""
        self.is_attached = False
        self.attachments = 0
        self.failure: RpcError | None = None
        self.changes = Changes()
        self.services: dict[str, _Service] = {}
        self._identity = identity
        self._wanted = self._accepted = self._waiters = 0
        self._listed: Container[str] = ()
        """The names that the directory last accepted."""
        self._outdated = asyncio.Event()

    def announce(self, name: str, access: Access, revision: int, *, openly: bool = False) -> None:
        """Unless `openly`, a name that is for an org alone is kept from the directory."""
        self.services[name] = _Service(access, revision, openly)
        self._touch()

    def withdraw(self, name: str) -> None:
        if self.services.pop(name, None):
            self._touch()

    def give_up(self) -> None:
        """The node is out of the mesh, so nobody should wait for it to attach."""
        self.is_attached = False
        self.failure = RpcError(Status.UNAUTHORIZED, "this node is out of the mesh")
        self.changes.notify()

    async def until_attached(self) -> None:
        while not self.is_attached:
            await self.changes.next.wait()

    async def listed(self) -> None:
        """Wait until the directory has all that is announced, or is found unreachable.

        Raises RpcError if it refuses.
        """
        wanted = self._wanted
        self._waiters += 1
        try:
            while self._accepted < wanted and not self.failure:
                await self.changes.next.wait()
        finally:
            self._waiters -= 1
        if self._accepted < wanted and self.failure and self.failure.status in REFUSALS:
            raise self.failure

    async def run(
        self, directory: Peer, router: Router, prepare: Callable[[Peer], Awaitable[None]]
    ) -> None:
        """Stay attached. `prepare` runs before each attachment. Raises Clash."""
        router.watchers.append(self._outdated.set)
        began = router.network.clock()
        while not directory.is_closed:
            try:
                await prepare(directory)
                async with directory.stream(wire.ANNOUNCE) as stream:
                    sent: deque[int] = deque()
                    async with background(self._send(stream, router, sent, began)):
                        async for _ in stream:
                            self._note_accepted(sent.popleft() if sent else 0)
            except RpcError as error:
                if error.status == wire.CLASH:
                    raise Clash(error.message) from None
                repeated = self.failure and self.failure.message == error.message
                level = logging.WARNING if error.status in REFUSALS else logging.INFO
                log.log(logging.DEBUG if repeated else level, "not attached: %s", error.message)
                self.failure = error
                if error.status in REFUSALS and not self._waiters:
                    self._drop_newest()
            self.is_attached = False
            self.changes.notify()
            await asyncio.sleep(RETRY_PAUSE * (0.5 + router.network.jitter()))

    def _touch(self) -> None:
        self._wanted += 1
        if self.failure and self.failure.status in REFUSALS:
            self.failure = None
        self._outdated.set()

    def _drop_newest(self) -> None:
        """Nobody is there to be told of the refusal, and it must not cost the other names."""
        if name := next((n for n in reversed(self.services) if n not in self._listed), None):
            log.warning("%r is not announced, since the directory refuses it", name)
            self.withdraw(name)

    def _note_accepted(self, accepted: int) -> None:
        if accepted == self._wanted:
            self._listed = set(self.services)
        self.attachments += not self.is_attached
        self.is_attached, self.failure, self._accepted = True, None, accepted
        self.changes.notify()

    async def _send(self, stream: Stream, router: Router, sent: deque[int], began: float) -> None:
        last, age = None, router.network.clock() - began
        while True:
            self._outdated.clear()
            presence = msgspec.msgpack.encode(self._presence(router, age))
            if (presence, self._wanted) != last:
                last = presence, self._wanted
                sent.append(self._wanted)
                await stream.send(presence)
                while sent:  # What changes meanwhile goes in one update.
                    await self.changes.next.wait()
            await self._outdated.wait()

    def _presence(self, router: Router, age: float) -> Presence:
        identity = self._identity
        addresses = tuple(map(str, router.own_addresses)) if self.services else ()
        listed = []
        for name, (access, revision, _) in self._as_told().items():
            announcement = Announcement(
                identity.noise_key, self.endpoint, addresses, name, revision
            )
            signed = announcement.signed_by(identity)
            listed.append(Listed(signed, access.public, [*access.allowed], [*access.rules]))
        return Presence(self.endpoint, self.incarnation, listed, age)

    def _as_told(self) -> dict[str, _Service]:
        """A directory may be no member of an org, so it is told no name that is for one alone."""
        told, hidden, orgs = {}, [], Access.OWNER
        for name, (access, revision, openly) in self.services.items():
            of_orgs = {r for r in access.rules if isinstance(r, InOrg | Protected) and not openly}
            rest = replace(access, rules=access.rules - of_orgs)
            if rest.public or rest.allowed or rest.rules or not of_orgs:
                told[name] = _Service(rest, revision)
            if of_orgs:
                hidden.append((name, revision))
                orgs |= Access(rules=frozenset(KnownTo(rule.org) for rule in of_orgs))
        if hidden:
            digest = hmac.digest(self._identity.seed, b"revision" + repr(hidden).encode(), "sha256")
            named = told.get(wire.PROTECTED, _Service(orgs, 0))
            told[wire.PROTECTED] = _Service(orgs | named.access, int.from_bytes(digest[:7]))
        return told
