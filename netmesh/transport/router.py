"""Every way in and out of a node: its UDP socket, and the relays at which it is registered."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.protocol.path import Address, Via
from netmesh.transport.network import Network, Receive
from netmesh.wire import relay as wire

if TYPE_CHECKING:
    from netmesh.transport.relay_link import RelayLink

MAX_CANDIDATES = 16
_MAX_LOCAL = 8
_MAX_OFFER = 900


class Router:
    def __init__(self, network: Network, bind: HostPort | None, deliver: Receive) -> None:
        self.network = network
        self.deliver = deliver
        self.socket = network.open(bind, self._receive)
        self.relays: dict[str, RelayLink] = {}
        self.to_relay_server: Receive | None = None
        """Set if this node is a relay too."""
        self.advertised: list[HostPort] = []
        """Addresses that are known to lead here, such as a forwarded port."""
        self.trusts_loopback = self.socket.local.is_loopback
        """Whether the mesh is on this machine, so that a peer's loopback address may be real."""
        self.watchers: list[Callable[[], None]] = []
        """Called when a relay comes or goes, or this node's addresses change."""

    def send(self, train: bytes | bytearray, size: int, address: Address) -> None:
        if type(address) is not Via:
            self.socket.send(train, size, address)
        elif link := self.relays.get(address.relay):
            link.send(train, size, address.peer)

    def note_change(self) -> None:
        for watcher in list(self.watchers):
            watcher()

    def describe(self, address: Address) -> HostPort:
        """Where datagrams for this address go first."""
        if type(address) is Via:
            return HostPort.parse(address.relay)
        return self.socket.describe(address)

    def path_kind(self, address: Address) -> str:
        if type(address) is not Via:
            return "direct"
        link = self.relays.get(address.relay)
        return "relay_tcp" if link and link.transport == "tcp" else "relay"

    @property
    def local_addresses(self) -> list[HostPort]:
        local = self.socket.local
        if not local.is_wildcard:
            return [local]
        hosts = (HostPort(host, local.port) for host in self.network.local_hosts())
        return [each for each in hosts if _is_routable(each) and self._can_send(each)][:_MAX_LOCAL]

    @property
    def own_addresses(self) -> list[HostPort]:
        """Where a peer might reach this node directly, the likeliest first."""
        reflected = (link.reflected for link in self.relays.values() if link.reflected)
        found = [*self.advertised, *reflected, *self.local_addresses]
        return list(dict.fromkeys(found))[:MAX_CANDIDATES]

    def plausible(self, claimed: Iterable[str]) -> list[HostPort]:
        """Those of a peer's addresses that could be a node's. A peer's word starts no lookup."""
        kept = []
        for text in list(claimed)[:MAX_CANDIDATES]:
            try:
                place = HostPort.parse(text)
            except UsageError:
                continue
            if _is_routable(place) or (self.trusts_loopback and place.ip and place.is_loopback):
                kept.append(place)
        return kept

    def offered(self) -> bytes:
        text = " ".join(map(str, self.own_addresses)) + " "
        return text[:_MAX_OFFER].rpartition(" ")[0].encode()

    def usable(self, offered: bytes) -> list[Address]:
        places = self.plausible(offered[:_MAX_OFFER].decode(errors="replace").split())
        routes = (self.socket.route(place) for place in places if self._can_send(place))
        return [address for address in routes if address]

    def _can_send(self, place: HostPort) -> bool:
        local = self.socket.local
        same_family = local.host == "::" or (":" in place.host) == (":" in local.host)
        return same_family and (place.is_loopback or not local.is_loopback)

    def _receive(self, train: bytes, size: int, address: Address) -> None:
        if not self.relays or not train or max(train[::size]) < wire.SEND:
            self.deliver(train, size, address)
            return
        for run in wire.runs(train, size):
            if wire.SEND <= run[0] < wire.DELIVER and self.to_relay_server:
                self.to_relay_server(run, size, address)
            elif wire.DELIVER <= run[0] <= wire.REFUSAL and (links := self._links_at(address)):
                if run[0] == wire.DELIVER and len(links) > 1:  # One relay under several names.
                    links = [max(links, key=lambda link: link.transport is not None)]
                for link in links:
                    link.receive(run, size, address)
            else:
                self.deliver(run, size, address)

    def _links_at(self, address: Address) -> "list[RelayLink]":
        return [link for link in self.relays.values() if address in link.sources]


def _is_routable(place: HostPort) -> bool:
    ip = place.ip
    if ip is None or not place.port or getattr(ip, "ipv4_mapped", None):
        return False
    special = ip.is_loopback or ip.is_link_local or ip.is_multicast or ip.is_unspecified
    return not (special or ip.is_reserved)
