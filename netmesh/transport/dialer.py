"""Makes handshakes with one contact. Each one looks its host name up again."""

import asyncio

from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError
from netmesh.base.limits import CONNECT_TIMEOUT
from netmesh.base.tasks import stop_tasks
from netmesh.protocol.connection import Connection
from netmesh.protocol.initiator import Initiator, Outcome
from netmesh.protocol.path import Address
from netmesh.transport.contact import Contact
from netmesh.transport.driver import Driver
from netmesh.wire.datagram import MAX_HANDSHAKE

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 0.4
_LOOKUP_INTERVAL = 1.0
_MAX_ADDRESSES = 16
_WRONG_KEY_PATIENCE = 0.5


class Dialer:
    def __init__(self, driver: Driver, contact: Contact) -> None:
        self._driver = driver
        self._contact = contact
        self._addresses: list[Address] = []
        """The last that were known. They stay in use while a lookup is slow or failing."""
        self._obstacle = f"looking up {contact.address.host} took too long"
        """Why there are no addresses."""

    async def dial(self, resume: Connection | None) -> Connection:
        """Return `resume` with new keys if the peer still has it, else a new connection."""
        driver, contact = self._driver, self._contact
        if contact.address.ip is not None:
            self._route([contact.address.host])
            if not self._addresses:
                raise ConnectError(self._obstacle)
        outcome: asyncio.Future[Outcome] = driver.loop.create_future()
        initiator = driver.endpoint.initiate(
            contact.node_id, contact.noise_key, resume, outcome.set_result, driver.clock()
        )
        lookups = [] if contact.address.ip else [asyncio.create_task(self._look_up(initiator))]
        try:
            await self._repeat(initiator, outcome)
        finally:
            driver.endpoint.give_up(initiator)
            await stop_tasks(lookups)
        result = outcome.result() if outcome.done() else ConnectError(self._explain(initiator))
        if isinstance(result, ConnectError):
            raise ConnectError(f"cannot connect to {contact.address}: {result}")
        return result

    async def _repeat(self, initiator: Initiator, outcome: asyncio.Future[Outcome]) -> None:
        clock = self._driver.clock
        began, pause = clock(), _FIRST_PAUSE
        while not outcome.done():
            left = (
                began + (_WRONG_KEY_PATIENCE if initiator.wrong_key else CONNECT_TIMEOUT) - clock()
            )
            if left <= 0:
                return
            self._send(initiator)
            jittered = pause * (0.75 + self._driver.network.jitter() / 2)
            await asyncio.wait([outcome], timeout=min(jittered, max(left, 0.001)))
            pause = min(1.5 * pause, _LONGEST_PAUSE)

    def _send(self, initiator: Initiator) -> None:
        for address in self._addresses:
            self._driver.socket.send(initiator.datagram, MAX_HANDSHAKE, address)

    async def _look_up(self, initiator: Initiator) -> None:
        name = self._contact.address.host
        while True:
            try:
                self._route(await self._driver.network.resolve(name))
            except (OSError, UnicodeError) as error:
                self._obstacle = f"the name {name} does not resolve: {error}"
            else:
                self._send(initiator)
            await asyncio.sleep(_LOOKUP_INTERVAL)

    def _route(self, hosts: list[str]) -> None:
        socket, target = self._driver.socket, self._contact.address
        self._addresses = []
        for host in list(dict.fromkeys(hosts))[:_MAX_ADDRESSES]:
            remote = HostPort(host, target.port)
            if remote.is_wildcard:  # A node's own contact, used on its machine.
                remote = HostPort("::1" if ":" in host else "127.0.0.1", target.port)
            if socket.local.is_loopback and not remote.is_loopback:
                self._obstacle = f"the loopback bind {socket.local} cannot reach {target}"
            elif (address := socket.route(remote)) is None:
                self._obstacle = f"the bind {socket.local} has the wrong IP version for {target}"
            else:
                self._addresses.append(address)

    def _explain(self, initiator: Initiator) -> str:
        if initiator.wrong_key:
            return "the node there has another public key; check the node's public key"
        if not self._addresses:
            return self._obstacle
        return (
            f"no answer within {CONNECT_TIMEOUT:g} s; check that the node is running, that its "
            "UDP port is reachable, and that both ends have the same PSK"
        )
