"""A node's registration at one relay: over UDP if that works, else over TCP, kept up unaided."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from math import inf
from typing import Protocol

from netmesh.base.address import HostPort
from netmesh.base.background import background
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import UsageError
from netmesh.base.tasks import stop_tasks
from netmesh.protocol.mtu import FLOOR
from netmesh.protocol.path import Address, Via
from netmesh.transport.address_book import AddressBook
from netmesh.transport.network import Network, Receive, Socket
from netmesh.transport.pipes import LocalPipe, Pipe, PipeUser
from netmesh.wire import relay as wire
from netmesh.wire.relay import COOKIE_SIZE, HEADER_SIZE, ID_SIZE, Refusal

log = logging.getLogger(__name__)

KEEPALIVE = 4.0
_SHORTEST_GAP = 0.25
_SEARCH_AFTER = 1.0
"""Silence on a working wire after which the others are tried."""
_LOST_AFTER = 2.5
_TCP_AFTER = 0.25
_TCP_PATIENCE = 3.0
_LONGEST_PAUSE, _LONGEST_PAUSE_IF_NEVER_SEEN = 1.5, 15.0
_ROUNDS_PER_UDP_TRIAL = 4
_FULL_SIZE = FLOOR + HEADER_SIZE
"""A wire is taken only if it carries this much, both ways."""

_REASONS: dict[int, str] = {
    Refusal.BAD_PROOF: "it did not accept the registration",
    Refusal.EXPIRED: "this membership has expired, or the relay's clock is wrong",
    Refusal.WRONG_MESH: "it does not serve this mesh; see its --allow-issuer",
    Refusal.FULL: "it is full",
}


class LinkOwner(Protocol):
    network: Network
    socket: Socket
    deliver: Receive
    relays: "dict[str, RelayLink]"

    def note_change(self) -> None: ...


class RelayLink:
    def __init__(
        self,
        owner: LinkOwner,
        places: Sequence[HostPort],
        prove: Callable[[bytes], bytes],
        local: PipeUser | None = None,
    ) -> None:
        """`places` are one relay's addresses. `prove` signs a registration over a cookie."""
        self.place = places[0]
        self.name = str(self.place)
        self.transport: str | None = None
        """`udp`, `tcp` or `local` while registered."""
        self.reflected: HostPort | None = None
        """This node's UDP address, as the relay sees it."""
        self.refusal: str | None = None
        self.sources: list[Address] = []
        self._owner = owner
        self._clock = owner.network.clock
        self._book = AddressBook(owner.network, owner.socket, () if local else places)
        self._prove = prove
        self._local = local
        self._nonce = os.urandom(8)
        self._wire: Address | Pipe | None = None
        self._registering: Address | Pipe | None = None
        self._registering_since = self._pipe_opened_at = -inf
        self._instance = b""
        """Tells one running relay from another, whatever names and addresses each has."""
        self._pipe: Pipe | None = None
        self._dials: dict[Address, asyncio.Task[None]] = {}
        self._has_worked = self._welcomed = False
        self._wake = asyncio.Event()

    @property
    def problem(self) -> str | None:
        if self.transport:
            return None
        return self.refusal or (None if self.sources else self._book.obstacle) or "no answer"

    def send(self, train: bytes | bytearray, size: int, peer: bytes) -> None:
        if self._wire is not None:
            wrapped = wire.wrap(bytes([wire.SEND]) + peer, train, size)
            self._put(wrapped, size + HEADER_SIZE, self._wire)

    def hurry(self) -> None:
        """Something is stuck, so check the registration now."""
        self._wake.set()

    async def run(self) -> None:
        try:
            for number in count(1):
                if self.transport == "tcp" and number % _ROUNDS_PER_UDP_TRIAL == 0:
                    self._ping_by_udp()
                await self._confirm()
                await stop_tasks(self._dials.values())
                self._wake.clear()
                await asyncio.sleep(_SHORTEST_GAP)
                await wait_for_event(self._wake, KEEPALIVE - _SHORTEST_GAP)
        finally:
            await stop_tasks(self._dials.values())

    def close(self) -> None:
        if self._wire is not None:
            self._control(wire.BYE, b"\0", self._wire)
        self._use(None)
        if self._pipe:
            self._pipe.close()

    def receive(self, train: bytes, size: int, source: Address | Pipe) -> None:
        """Take datagrams that have one header."""
        kind, name, body = train[0], train[1:HEADER_SIZE], train[HEADER_SIZE:_FULL_SIZE]
        if not body:
            return
        if kind == wire.DELIVER:
            self._owner.deliver(wire.unwrap(train, size), size - HEADER_SIZE, Via(name, self.name))
        elif kind == wire.REFUSAL and body[0] == Refusal.UNREGISTERED:
            self.hurry()
        elif name != self._nonce:
            return
        elif kind == wire.CHALLENGE:
            self._register(body[:COOKIE_SIZE], body[COOKIE_SIZE : COOKIE_SIZE + ID_SIZE], source)
        elif kind == wire.WELCOME and source in (self._registering, self._wire):
            self._welcome(body, source)
        elif kind == wire.REFUSAL:
            reason = _REASONS.get(body[0], "it refused")
            if reason != self.refusal:
                log.warning("not registered at the relay %s: %s", self.name, reason)
            self.refusal = reason
            self._use(None)

    def opened(self, pipe: Pipe) -> None:
        if self._pipe or (self.transport == "udp" and self._welcomed):
            pipe.close()
        else:
            self._pipe, self._pipe_opened_at = pipe, self._clock()
            self._ping(pipe)

    def received(self, train: bytes, size: int, pipe: Pipe) -> None:
        for run in wire.runs(train, size):
            self.receive(run, size, pipe)

    def lost(self, pipe: Pipe) -> None:
        if pipe is self._pipe:
            self._pipe = None
        if pipe is self._wire:
            self._use(None)
            self.hurry()

    async def _confirm(self) -> None:
        """Return once the relay has confirmed the registration, on whichever wire works."""
        self._welcomed = False
        if self._wire is not None:
            await self._repeat(self._ping_current, _SEARCH_AFTER)
        if not self._welcomed:
            self._book.route()
            async with background(self._book.look_up(self._ping_by_udp)):
                await self._repeat(self._search, inf)

    async def _repeat(self, attempt: Callable[[float], None], limit: float) -> None:
        began, pause = self._clock(), 0.1
        while not self._welcomed and (waited := self._clock() - began) < limit:
            attempt(waited)
            await asyncio.sleep(min(pause, _SHORTEST_GAP))
            if not self._welcomed and pause > _SHORTEST_GAP:
                self._wake.clear()
                await wait_for_event(self._wake, pause - _SHORTEST_GAP)
            hopeful = self._has_worked or waited < 60
            pause = min(1.5 * pause, _LONGEST_PAUSE if hopeful else _LONGEST_PAUSE_IF_NEVER_SEEN)

    def _ping_current(self, _: float) -> None:
        if self._wire is not None:
            self._ping(self._wire)

    def _search(self, waited: float) -> None:
        if self._wire is not None and waited >= _LOST_AFTER - _SEARCH_AFTER:
            self._use(None)
        self._ping_by_udp()
        is_overdue = self._clock() > self._pipe_opened_at + _TCP_PATIENCE
        if self._pipe and self._pipe is not self._wire and is_overdue:
            self._pipe.close()
            self._pipe = None
        if self._pipe:
            self._ping(self._pipe)
        elif self._local:
            LocalPipe.join(self, self._local)
        elif waited >= _TCP_AFTER or self._has_worked:
            for address in self.sources:
                if address not in self._dials:
                    self._dials[address] = task = asyncio.create_task(self._dial(address))
                    task.add_done_callback(partial(self._dialed, address))

    async def _dial(self, address: Address) -> None:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_TCP_PATIENCE):
                await self._owner.network.dial(self._owner.socket.describe(address), self)

    def _dialed(self, address: Address, _: object) -> None:
        del self._dials[address]

    def _ping_by_udp(self) -> None:
        self.sources = self._book.addresses
        for address in self.sources:
            self._ping(address, _FULL_SIZE)

    def _ping(self, to: Address | Pipe, size: int = wire.SMALLEST_PING) -> None:
        self._control(wire.PING, bytes(size - HEADER_SIZE), to)

    def _register(self, cookie: bytes, instance: bytes, source: Address | Pipe) -> None:
        """One wire and one link at a time, since a second registration replaces the first."""
        now = self._clock()
        self._instance = instance
        twins = (each for each in self._owner.relays.values() if each is not self)
        if twin := next((each for each in twins if each._holds(instance, now)), None):
            self.refusal, self._has_worked = f"it is the same relay as {twin.name}", False
            self._use(None)
        elif source == self._registering or now > self._registering_since + _SEARCH_AFTER:
            self._registering, self._registering_since = source, now
            self._control(wire.REGISTER, cookie + self._prove(cookie), source)

    def _holds(self, instance: bytes, now: float) -> bool:
        is_registering = now <= self._registering_since + _SEARCH_AFTER
        return self._instance == instance and (self._wire is not None or is_registering)

    def _welcome(self, body: bytes, source: Address | Pipe) -> None:
        self._welcomed = self._has_worked = True
        self._wake.set()
        self.refusal = None
        try:
            reflected = HostPort.parse(body.decode(errors="replace"))
        except UsageError:
            reflected = None
        self._use(source, reflected)

    def _use(self, chosen: Address | Pipe | None, reflected: HostPort | None = None) -> None:
        if (chosen, reflected) == (self._wire, self.reflected):
            return
        if self._pipe and self._pipe is not chosen and (chosen or self._pipe is self._wire):
            self._pipe.close()
            self._pipe = None
        self._wire, self.reflected = chosen, reflected
        by_pipe = "local" if self._local else "tcp"
        self.transport = None if chosen is None else "udp" if type(chosen) is tuple else by_pipe
        log.info("the relay %s: %s", self.name, self.transport or "not registered")
        self._owner.note_change()

    def _control(self, kind: int, body: bytes, to: Address | Pipe) -> None:
        self._put(bytes([kind]) + self._nonce + body, _FULL_SIZE, to)

    def _put(self, train: bytes, size: int, to: Address | Pipe) -> None:
        if isinstance(to, tuple):
            self._owner.socket.send(train, size, to)
        else:
            to.send(train, size)
