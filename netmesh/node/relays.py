"""The relays at which a node stays registered."""

import asyncio
from collections.abc import Iterable

from netmesh.authority.invitation import OPERATOR_ENDPOINT, Door
from netmesh.authority.passes import RelayProof
from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.crypto.identity import Identity
from netmesh.rpc.switchboard import Switchboard
from netmesh.transport.contact import Contact
from netmesh.transport.pipes import PipeUser
from netmesh.transport.relay_link import RelayLink
from netmesh.wire.relay import relay_id

Places = tuple[HostPort, ...]


def operator_contact(door: Door) -> Contact:
    first, *others = map(HostPort.parse, door.addresses)
    name = relay_id(door.operator, OPERATOR_ENDPOINT)
    return Contact(first, ids.node_id(door.operator), door.noise_key, tuple(others), name)


class Relays:
    """An operator is a relay too, so a mesh whose operator is reachable needs no other."""

    def __init__(
        self,
        switchboard: Switchboard,
        holder: Identity,
        incarnation: bytes,
        endpoint: bytes,
        own_server: PipeUser | None = None,
    ) -> None:
        self._switchboard = switchboard
        self._router = switchboard.driver.router
        self._holder = holder
        self._names = incarnation, endpoint
        self._own_server = own_server
        self._relay_pass = b""
        self._tasks: dict[Places, asyncio.Task[None]] = {}

    def use(self, door: Door, relay_pass: bytes, further: Iterable[HostPort] = ()) -> None:
        self._relay_pass = relay_pass
        operator = operator_contact(door).places
        named = [*map(HostPort.parse, door.relays), *further]
        wanted = [*((each,) for each in dict.fromkeys(named) if each not in operator), operator]
        self.leave(but=wanted)
        for places in wanted:
            if places not in self._tasks:
                local = self._own_server if places is operator else None
                link = RelayLink(self._router, places, self._prove, local)
                self._router.relays[link.name] = link
                self._tasks[places] = self._switchboard.start(link.run())

    def leave(self, but: Iterable[Places] = ()) -> None:
        for places in self._tasks.keys() - set(but):
            self._tasks.pop(places).cancel()
            self._router.relays.pop(str(places[0])).close()

    def _prove(self, cookie: bytes) -> bytes:
        return RelayProof(self._relay_pass, cookie, *self._names).signed_by(self._holder)
