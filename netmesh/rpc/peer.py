"""A node that we call. A Peer outlives its connections and makes new ones by itself."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf

from netmesh.base.errors import ConnectError, NotAMember
from netmesh.base.limits import MAX_CALLS, MAX_MESSAGE, RECONNECT_TIMEOUT
from netmesh.rpc.errors import RpcError, checked_body
from netmesh.rpc.gate import checked_name
from netmesh.rpc.link import Link
from netmesh.rpc.slots import Slots
from netmesh.rpc.stream import Stream
from netmesh.rpc.switchboard import Introduce, Switchboard
from netmesh.transport.contact import Contact
from netmesh.transport.dialer import Dialer
from netmesh.wire.status import Status

_log = logging.getLogger(__name__)

_QUIET_ROUND_TRIPS = 20
_QUIET_AT_LEAST = 0.2
_QUIET_AT_MOST = 2.0
_PAUSE = 0.5
_RETRY_PAUSE = 0.05
_LONGEST_WAIT_FOR_SHOWING = 2.0


class Peer:
    def __init__(
        self, switchboard: Switchboard, contact: Contact, introduce: Introduce | None = None
    ) -> None:
        self._switchboard = switchboard
        self._introduce = introduce
        self._clock = switchboard.driver.clock
        self._dialer = Dialer(switchboard.driver, contact)
        self._dialing: asyncio.Task[None] | None = None
        self._dial_error: ConnectError | None = None
        self._failed_at = -inf
        self._link: Link | None = None
        self._changed = asyncio.Event()
        self._slots = Slots(MAX_CALLS)
        self._tally = switchboard.meters.made if switchboard.meters else None
        self._showings = 0
        self._closed = self._was_called = False

    @property
    def contact(self) -> Contact:
        return self._dialer.contact

    @property
    def path(self) -> str | None:
        """`direct`, `relay` or `relay_tcp`, or None without a connection."""
        link = self._link
        return link.path if link and not link.connection.is_closed else None

    def redirect(self, contact: Contact) -> None:
        """Use a newer contact for the same identity. Calls in progress finish where they are."""
        if contact.relay_id != self.contact.relay_id and (link := self._link):
            link.watcher = heir = Peer(self._switchboard, self.contact, self._introduce)  # to rekey
            heir._link, self._link = link, None
            heir.retire()
            self.abandon_dial()
            self.link_changed()
        self._dialer.contact = contact

    async def connect(self) -> None:
        """Make a handshake now, or raise ConnectError. Calls do this by themselves."""
        old = self._link.connection if self._link else None
        connection = await self._dialer.dial(None if old is None or old.is_closed else old)
        if link := self._switchboard.links.get(connection):
            if link is not self._link:
                await self._prepare(link)
            self._link, self._dial_error = link, None
            link.watcher = self

    async def link(self) -> Link:
        """The live connection, made if need be, or RpcError."""
        return await self._until_live(self._clock())

    async def call(
        self,
        service: str,
        request: bytes = b"",
        *,
        timeout: float | None = None,
        patience: float = RECONNECT_TIMEOUT,
    ) -> bytes:
        """Run the service's handler at most once, and return its reply or raise RpcError.

        Cancelling the call, or passing `timeout` seconds, cancels the handler. `patience` is how
        long an unsent call waits for a peer that is silent, starting or stopping.
        """
        if type(request) is not bytes or len(request) > MAX_MESSAGE:
            request = checked_body(request, "request", may_have_run=False)
        service = checked_name(service)
        slots, status = self._slots, 0
        self._was_called = True
        began = now = self._clock()
        try:
            while True:
                time_left = inf if timeout is None else timeout - (now - began)
                if slots.free and time_left > 0 and (link := self._live_link(now)):
                    slots.free -= 1
                else:
                    link, time_left = await self._wait_for_slot(began, timeout, patience)
                try:
                    call, reply = link.calls.call(service, request, time_left)
                    return await reply
                except asyncio.CancelledError:
                    link.calls.cancel(call)
                    raise
                except RpcError as error:
                    waited = self._clock() + _RETRY_PAUSE - began
                    if not error.transient or waited > patience:
                        raise
                    if timeout is not None and waited >= timeout:
                        message = f"no time is left, and {error.message}"
                        raise RpcError(Status.TIMEOUT, message, may_have_run=False) from None
                finally:
                    slots.give_back()
                await asyncio.sleep(_RETRY_PAUSE)
                now = self._clock()
        except BaseException as error:
            status = error.status if isinstance(error, RpcError) else Status.CANCELLED
            raise
        finally:
            if self._tally is not None:
                self._tally.add(status, self._clock() - began)

    @asynccontextmanager
    async def stream(self, service: str, *, timeout: float | None = None) -> AsyncIterator[Stream]:
        """Open a stream. `timeout` covers its whole life.

        Leaving the block cancels the handler, unless the last thing done was to send: then the
        stream is finished, so that what was sent is not lost.
        """
        service = checked_name(service)
        link, time_left = await self._wait_for_slot(self._clock(), timeout)
        call, stream = link.calls.open(service, time_left)
        try:
            await stream.accepted()
            yield stream
            if stream.wrote_last:
                await stream.finish()
        finally:
            link.calls.cancel(call)
            self._slots.give_back()

    @property
    def is_closed(self) -> bool:
        return self._closed or self._switchboard.is_closed

    def close(self) -> None:
        """End the connection for good. Calls in progress fail."""
        self._closed = True
        self.abandon_dial()
        if self._link:
            self._link.connection.close("the caller hung up", self._clock())
        self.link_changed()

    def retire(self) -> None:
        """Close once the calls in progress have finished."""
        if not self.is_closed:
            self._switchboard.start(self._close_when_idle())

    def rest(self) -> None:
        """Drop an idle connection that has carried only streams. The next use makes another."""
        if self._link and not self._was_called and not self._link.is_busy():
            self._link.connection.close("it is not needed now", self._clock())

    def wait_for_showing(self, showing: asyncio.Task[None]) -> None:
        """Hold new calls back briefly, so that none overtakes the credentials that it needs."""

        async def resume() -> None:
            await asyncio.wait([showing], timeout=_LONGEST_WAIT_FOR_SHOWING)
            self._showings -= 1
            self.link_changed()

        self._showings += 1
        self._switchboard.start(resume())

    def link_changed(self) -> None:
        self._changed.set()

    def abandon_dial(self) -> None:
        """Give up a handshake that cannot succeed. Whoever is waiting starts another."""
        if self._dialing:
            self._dialing.cancel()

    def redial(self) -> None:
        if self._dialing is None and not self.is_closed:
            self._dialing = self._switchboard.start(self._dial())
            self._dialing.add_done_callback(self._dialed)

    async def _prepare(self, link: Link) -> None:
        try:
            if introduce := self._introduce or self._switchboard.introduce:
                await introduce(link)
        except BaseException as error:
            link.connection.close("it was not introduced", self._clock())
            if isinstance(error, RpcError):
                raise ConnectError(f"{self.contact.address}: {error.message}") from None
            raise

    async def _wait_for_slot(
        self, began: float, timeout: float | None, patience: float = RECONNECT_TIMEOUT
    ) -> tuple[Link, float]:
        """Wait until a call may be sent. Return the link and what remains of the timeout."""
        now = self._clock()
        left = inf if timeout is None else began + timeout - now
        if not left > 0:
            raise self._too_late()
        self._switchboard.calls_waiting += 1
        try:
            async with asyncio.timeout(None if left == inf else left):
                await self._slots.take()
                try:
                    link = await self._until_live(began, patience)
                except BaseException:
                    self._slots.give_back()
                    raise
        except TimeoutError:
            raise self._too_late() from None
        finally:
            self._switchboard.calls_waiting -= 1
        return link, max(now + left - self._clock(), 0.001)

    def _too_late(self) -> RpcError:
        message = f"the deadline passed before {self.contact.address} could take the call"
        return RpcError(Status.TIMEOUT, message, may_have_run=False)

    def _live_link(self, now: float) -> Link | None:
        """The link, if the peer was heard from lately.

        A call sent to a peer that has died or restarted can never be known not to have run, so a
        quiet peer is probed first. The quiet that is allowed grows with the price of asking.
        """
        link = self._link
        if link is None or link.connection.is_closed or self._showings:
            return None
        quiet = now - link.connection.acks.heard_at
        if quiet < _QUIET_AT_LEAST:
            return link
        round_trip = link.connection.sender.recovery.rtt.smoothed
        return link if quiet < min(_QUIET_ROUND_TRIPS * round_trip, _QUIET_AT_MOST) else None

    async def _until_live(self, began: float, patience: float = RECONNECT_TIMEOUT) -> Link:
        asked_at = self._clock()  # Any answer since then will do, however slow our own loop is.
        while (link := self._live_link(asked_at)) is None:
            if self.is_closed:
                raise RpcError(Status.UNREACHABLE, "the peer is closed", may_have_run=False)
            if isinstance(self._dial_error, NotAMember) and self._failed_at > began:
                raise RpcError(Status.UNAUTHORIZED, self._dial_error, may_have_run=False)
            # A call that queued for a slot behind a healthy peer's work has not been waiting on it.
            heard_at = self._link.connection.acks.heard_at if self._link else -inf
            left = max(began, heard_at + _QUIET_AT_MOST / 2) + patience - self._clock()
            if left <= 0:
                reason = self._dial_error or f"{self.contact.address} is not answering"
                raise RpcError(Status.UNREACHABLE, str(reason), may_have_run=False)
            if self._link and not self._link.connection.is_closed:
                self._link.connection.probe()
            else:
                self.redial()
            self._changed.clear()
            try:
                async with asyncio.timeout(max(left, 0.001)):
                    await self._changed.wait()
            except TimeoutError:
                continue
        return link

    async def _dial(self) -> None:
        try:
            await self.connect()
        except ConnectError as error:
            _log.debug("%s", error)
            self._dial_error, self._failed_at = error, self._clock()
            self.link_changed()
            await asyncio.sleep(_PAUSE)

    def _dialed(self, _: asyncio.Task[None]) -> None:
        self._dialing = None
        self.link_changed()

    async def _close_when_idle(self) -> None:
        while self._link and self._link.is_busy():
            await asyncio.sleep(_PAUSE)
        self.close()
