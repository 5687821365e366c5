"""A node's channels: those that it serves, and its publishing and subscribing to any.

Any member can announce any name, and the serving node sees every message and vouches for its
publisher. So it is never chosen by an announcement. It is this node if it serves the channel, or
the one that the caller names, or else the directory: on a managed mesh, the operator.
"""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from netmesh.authority.channel import ChannelRights, parse_channel
from netmesh.authority.subnet import parse_scope
from netmesh.base import ids
from netmesh.base.bounded import BoundedDict
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.contracts.channels import Visibility
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services.channels.carrier import Carrier
from netmesh.services.channels.gateway import Gateway
from netmesh.services.channels.names import listed_name
from netmesh.services.channels.publisher import Publisher
from netmesh.services.channels.route import Route
from netmesh.services.channels.subscription import Subscription
from netmesh.store.served_channels import Served
from netmesh.wire.relay import relay_id
from netmesh.wire.status import Status

if TYPE_CHECKING:
    from prometheus_client.metrics_core import Metric

    from netmesh.node.mesh import Mesh

Key = bytes | str
Via = Peer | Key | None

MAX_SERVED, MAX_ROOTS, MAX_TARGETS = 128, 16, 256

_TIME_TO_LIST = 2.0
_MAX_PUBLISHERS = 4096


class Channels:
    def __init__(self, mesh: "Mesh") -> None:
        self.carriers: dict[str, Carrier] = {}
        self.gateway = Gateway(mesh.verifier)
        self._mesh = mesh
        self._publishers: BoundedDict[tuple[str, Via], Publisher] = BoundedDict(_MAX_PUBLISHERS)
        mesh.metric_sources.append(self._metrics)

    def serve(
        self,
        channel: str,
        *roots: Key,
        visibility: Visibility | str | None = None,
        subnet_authority: Key | None = None,
        anchors: Iterable[Key] = (),
    ) -> None:
        """Carry a channel for the holders of credentials from these roots, and anchors' browsers.

        Serving it again replaces the roots and anchors, and keeps whatever else is not given.
        """
        self.carry(self.terms(channel, roots, visibility, subnet_authority, anchors))

    def export(self, channel: str, *targets: str) -> None:
        """Set the subnets that an exported channel reaches. With none, it reaches no other."""
        self.carry(self.terms_with_exports(channel, targets))

    def unserve(self, channel: str) -> None:
        channel = self.served(channel).channel
        self.carriers.pop(channel).close()
        self._mesh.attachment.withdraw(listed_name(channel))

    async def publish(self, channel: str, data: bytes, *, via: Via = None) -> None:
        """Return once the serving node has the message. Concurrent calls keep their order."""
        publisher = self._publishers.get((channel, via))
        if publisher is None or publisher.failure:
            publisher = self._publishers[channel, via] = self.publisher(channel, via=via)
        await publisher.send(data)
        await publisher.flush()

    def publisher(self, channel: str, *, via: Via = None) -> Publisher:
        """For many messages. `via` is the serving node, as a Peer or an entity id."""
        return Publisher(self._route(channel, via), self._mesh.switchboard)

    def subscribe(self, channel: str, *, via: Via = None) -> Subscription:
        """Use as `async with channels.subscribe(name) as events: async for event in events`."""
        return Subscription(self._route(channel, via), self._mesh.switchboard)

    def served(self, channel: str) -> Served:
        if carrier := self.carriers.get(channel := parse_channel(channel)):
            return carrier.served
        raise NetMeshError(f"this node does not serve {channel!r}; see `net-mesh channel serve`")

    def terms(
        self,
        channel: str,
        roots: Iterable[Key],
        visibility: str | None,
        authority: Key | None,
        anchors: Iterable[Key] = (),
    ) -> Served:
        """What `serve` would put in force."""
        channel = parse_channel(channel)
        keys = tuple(dict.fromkeys(_key(each, "a token root") for each in roots))
        if not 0 < len(keys) <= MAX_ROOTS:
            raise UsageError(f"a channel has 1 to {MAX_ROOTS} token roots")
        vouchers = tuple(dict.fromkeys(_key(each, "an anchor") for each in anchors))
        if len(vouchers) > MAX_ROOTS:
            raise UsageError(f"a channel has at most {MAX_ROOTS} anchors")
        old = self.carriers.get(channel)
        if not old and len(self.carriers) >= MAX_SERVED:
            raise UsageError(f"a node serves at most {MAX_SERVED} channels")
        before = old.served if old else Served(channel, keys)
        kind = before.visibility if visibility is None else Visibility.parse(visibility)
        key = before.authority if authority is None else _key(authority, "a subnet authority")
        keeps_exports = (kind, key) == (before.visibility, before.authority)
        return Served(channel, keys, kind, key, before.exports if keeps_exports else (), vouchers)

    def terms_with_exports(self, channel: str, targets: Iterable[str]) -> Served:
        """What `export` would put in force."""
        served, scopes = self.served(channel), tuple(sorted(set(map(parse_scope, targets))))
        if len(scopes) > MAX_TARGETS:
            raise UsageError(f"a channel is exported to at most {MAX_TARGETS} subnets")
        if scopes and served.visibility is not Visibility.EXPORTED:
            raise NetMeshError(
                f"{served.channel!r} is {served.visibility}, so an export rule would change "
                "nothing; serve it with --visibility exported"
            )
        return replace(served, exports=scopes)

    def carry(self, served: Served) -> None:
        mesh, channel = self._mesh, served.channel
        if carrier := self.carriers.get(channel):
            carrier.change(served)
        else:
            carrier = Carrier(served, mesh.gate, self.gateway, mesh.network.clock)
            self.carriers[channel] = carrier
        mesh.verifier.roots.update([served.authority] if served.authority else ())
        if not self._is_own_directory():
            access = carrier.access(ChannelRights.PUBLISH) | carrier.access(ChannelRights.SUBSCRIBE)
            mesh.attachment.announce(listed_name(channel), access, 0)

    def _is_own_directory(self) -> bool:
        if self._mesh.discovery is None:
            return False
        own, other = self._mesh.contact, self._mesh.discovery.directory.contact
        is_there = other.address.port == own.address.port or other.relay_id == relay_id(
            self._mesh.identity.entity_id, self._mesh.attachment.endpoint
        )
        return is_there and other.node_id == own.node_id

    def _route(self, channel: str, via: Via) -> Route:
        if isinstance(via, Key):
            via = _key(via, "the serving node's entity id")
        channel = parse_channel(channel)
        return Route(channel, partial(self.serving, channel, via), self._mesh.verifier)

    async def serving(self, channel: str, via: Peer | bytes | None) -> Peer:
        """The node that serves a channel."""
        mesh = self._mesh
        if mesh.ended:
            raise mesh.ended
        if isinstance(via, Peer):
            if via.is_closed:
                raise NetMeshError(f"the connection to the node that serves {channel!r} was closed")
            return via
        discovery = mesh.require_discovery()
        if via is None and channel in self.carriers and not self._is_own_directory():
            via = mesh.identity.entity_id
        if via is None:
            return discovery.directory
        await discovery.settle()
        give_up = mesh.network.clock() + _TIME_TO_LIST
        while True:
            for each in reversed(discovery.providers):
                if each.entity_id == via and listed_name(channel) in each.services:
                    return each.peer
            if ids.node_id(via) == discovery.directory.contact.node_id:
                return discovery.directory
            if not await wait_for_event(
                discovery.listing.changes.next, give_up - mesh.network.clock()
            ):
                message = f"{via.hex()} is down, or does not serve {channel!r} to this node"
                raise RpcError(Status.UNREACHABLE, message, may_have_run=False)

    def _metrics(self) -> Iterable["Metric"]:
        from netmesh.node.channel_metrics import channel_metrics

        return channel_metrics(self.carriers, self.gateway)


def _key(key: Key, what: str) -> bytes:
    return ids.parse_hex(key if isinstance(key, str) else key.hex(), what)
