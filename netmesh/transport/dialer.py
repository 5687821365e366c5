"""Makes handshakes with one contact, along every path at once. Each looks host names up again."""

import asyncio
from functools import partial

from netmesh.base.errors import ConnectError, NotAMember
from netmesh.base.limits import CONNECT_TIMEOUT
from netmesh.base.tasks import stop_tasks
from netmesh.protocol.connection import Connection
from netmesh.protocol.initiator import Initiator, Outcome
from netmesh.protocol.path import Address, Via
from netmesh.transport.address_book import AddressBook
from netmesh.transport.contact import Contact
from netmesh.transport.driver import Driver
from netmesh.wire.datagram import MAX_HANDSHAKE, UNWELCOME

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 0.4
_REBUFF_PATIENCE = 0.5


class Dialer:
    def __init__(self, driver: Driver, contact: Contact) -> None:
        self.contact = contact
        """May be replaced by a newer one for the same node."""
        self._driver = driver
        self._router = driver.router
        self._book: AddressBook | None = None

    async def dial(self, resume: Connection | None) -> Connection:
        """Return `resume` with new keys if the peer still has it, else a new connection."""
        driver, contact, book = self._driver, self.contact, self._current_book()
        if not (book.addresses or book.has_names or contact.relay_id):
            raise ConnectError(book.obstacle)
        outcome: asyncio.Future[Outcome] = driver.loop.create_future()
        initiator = driver.endpoint.initiate(
            contact.node_id, contact.noise_key, resume, outcome.set_result, driver.clock()
        )
        send = partial(self._send, initiator)
        lookups = [asyncio.create_task(book.look_up(send))] if book.has_names else []
        self._router.watchers.append(send)
        try:
            await self._repeat(initiator, outcome)
        finally:
            self._router.watchers.remove(send)
            driver.endpoint.give_up(initiator)
            await stop_tasks(lookups)
        result = outcome.result() if outcome.done() else self._explain(initiator)
        if isinstance(result, ConnectError):
            raise type(result)(f"cannot connect to {contact.address}: {result}")
        if result is not resume:
            result.session.stagger(driver.network.jitter())
        return result

    def _current_book(self) -> AddressBook:
        places = self.contact.places
        if self._book is None or self._book.places != places:
            self._book = AddressBook(self._driver.network, self._router.socket, places)
        self._book.route()
        return self._book

    async def _repeat(self, initiator: Initiator, outcome: asyncio.Future[Outcome]) -> None:
        clock = self._driver.clock
        began, pause = clock(), _FIRST_PAUSE
        while not outcome.done():
            left = began + self._patience(initiator) - clock()
            if left <= 0:
                return
            if pause == _FIRST_PAUSE and initiator.resume:  # A path that works is kept.
                self._router.send(initiator.datagram, MAX_HANDSHAKE, initiator.resume.path.address)
            else:
                self._send(initiator)
            if pause > _FIRST_PAUSE and self.contact.relay_id:
                for link in self._router.relays.values():
                    link.hurry()
            jittered = pause * (0.75 + self._driver.network.jitter() / 2)
            await asyncio.wait([outcome], timeout=min(jittered, max(left, 0.001)))
            pause = min(1.5 * pause, _LONGEST_PAUSE)

    def _patience(self, initiator: Initiator) -> float:
        return _REBUFF_PATIENCE if self._is_rebuffed(initiator) else CONNECT_TIMEOUT

    def _is_rebuffed(self, initiator: Initiator) -> bool:
        """A private address that a peer announced may be another node's on this network."""
        return initiator.rebuff == UNWELCOME or bool(initiator.rebuff and not self.contact.relay_id)

    def _send(self, initiator: Initiator) -> None:
        addresses: list[Address] = self._current_book().addresses
        if name := self.contact.relay_id:
            addresses += [Via(name, relay) for relay in self._router.relays]
        if initiator.resume:
            addresses.append(initiator.resume.path.address)
        datagram = initiator.datagram
        for address in dict.fromkeys(addresses):
            self._router.send(datagram, MAX_HANDSHAKE, address)

    def _explain(self, initiator: Initiator) -> ConnectError:
        book, relays = self._current_book(), self._router.relays.values()
        if initiator.rebuff == UNWELCOME:
            return NotAMember(
                "it does not accept this node's membership, which may have been removed or "
                "have expired; if not, check the clocks of both machines"
            )
        if self._is_rebuffed(initiator):
            return ConnectError(
                "the node there has another public key; check the node's public key"
            )
        silence = f"no answer within {CONNECT_TIMEOUT:g} s"
        if self.contact.relay_id and relays:
            tried = (f"{link.name}: {link.problem or 'it is not there'}" for link in relays)
            return ConnectError(
                f"{silence}, directly or by relay ({'; '.join(tried)}); check that it is running"
            )
        if not book.addresses:
            return ConnectError(book.obstacle)
        return ConnectError(
            f"{silence}; check that the node is running, that its UDP port is reachable, and that "
            "both ends have the same PSK"
        )
