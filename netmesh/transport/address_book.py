"""The socket addresses of something that has several addresses or host names."""

import asyncio
from collections.abc import Callable, Sequence

from netmesh.base.address import HostPort
from netmesh.protocol.path import Address
from netmesh.transport.network import Network, Socket

_LOOKUP_INTERVAL = 1.0
_MAX_ADDRESSES = 16


class AddressBook:
    """A name's last addresses stay in use while a lookup is slow or failing."""

    def __init__(self, network: Network, socket: Socket, places: Sequence[HostPort]) -> None:
        self._network = network
        self._socket = socket
        self.places = places
        self._found: dict[HostPort, list[Address]] = {}
        self._names = [place for place in places if place.ip is None]
        self.obstacle = f"looking up {self._names[0].host} took too long" if self._names else ""
        """Why there are no addresses, or none for some place."""

    @property
    def has_names(self) -> bool:
        return bool(self._names)

    @property
    def addresses(self) -> list[Address]:
        return list(dict.fromkeys(each for found in self._found.values() for each in found))

    def route(self) -> None:
        """Work out the places that need no lookup."""
        for place in self.places:
            if place not in self._names:
                self._enter(place, [place.host])

    async def look_up(self, found: Callable[[], None]) -> None:
        """Look each name up again and again, until cancelled."""
        await asyncio.gather(*(self._follow(name, found) for name in self._names))

    async def _follow(self, name: HostPort, found: Callable[[], None]) -> None:
        while True:
            try:
                hosts = await self._network.resolve(name.host)
            except (OSError, UnicodeError) as error:
                self.obstacle = f"the name {name.host} does not resolve: {error}"
            else:
                before = self._found.get(name)
                self._enter(name, hosts)
                if self._found[name] != before:
                    found()
            await asyncio.sleep(_LOOKUP_INTERVAL)

    def _enter(self, place: HostPort, hosts: list[str]) -> None:
        local = self._socket.local
        addresses = self._found[place] = []
        for host in list(dict.fromkeys(hosts))[:_MAX_ADDRESSES]:
            remote = HostPort(host, place.port)
            if remote.is_wildcard:  # A node's own contact, used on its machine.
                remote = HostPort("::1" if ":" in host else "127.0.0.1", place.port)
            if local.is_loopback and not remote.is_loopback:
                self.obstacle = f"the loopback bind {local} cannot reach {place}"
            elif (address := self._socket.route(remote)) is None:
                self.obstacle = f"the bind {local} has the wrong IP version for {place}"
            else:
                addresses.append(address)
