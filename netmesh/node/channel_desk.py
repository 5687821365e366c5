"""What `up` does about channels and its gateway. Each change is stored before it is in force."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from netmesh.authority.channel import channel_hash
from netmesh.authority.subnet import format_scope
from netmesh.base import ids
from netmesh.base.errors import NetMeshError
from netmesh.base.text import printable
from netmesh.node.channel_holder import ChannelHolder
from netmesh.node.control_server import Operation
from netmesh.node.mesh import Mesh
from netmesh.rpc.errors import RpcError
from netmesh.store.served_channels import Served, ServedChannels, served_file
from netmesh.store.state_dir import StateDir

Report = dict[str, Any]


class ChannelDesk:
    def __init__(self, mesh: Mesh, state: StateDir) -> None:
        self.channels = mesh.channels
        self._mesh = mesh
        self._file = served_file(state)
        self._holder = ChannelHolder(mesh, self.channels)
        self.settle = self._holder.settle
        self.operations: dict[str, Operation] = {
            "channel_serve": self._serve,
            "channel_unserve": self._unserve,
            "channel_status": self._status,
            "channel_publish": self._publish,
            "channel_ls": self._list,
            "channel_visibility": self._visibility,
            "gateway_export": self._export,
            "gateway_exports": self._exports,
            "gateway_stats": self._stats,
        }

    async def __aenter__(self) -> Self:
        stored = self._file.read()
        for served in stored.served if stored else ():
            self.channels.carry(served)
        self._mesh.verifier.watchers.append(self._holder.follow_wallet)
        self._holder.follow_wallet()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._mesh.verifier.watchers.remove(self._holder.follow_wallet)
        self._holder.keep_only(set())

    def served(self) -> dict[str, list[bytes]]:
        """The roots of each channel that this node serves."""
        return {name: list(each.roots) for name, each in self._terms().items()}

    def rows(self, standalone: bool | None = None) -> list[Report]:
        """The state of each channel credential, or of those of one origin."""
        return [
            self._holder.row(held)
            for held in self._mesh.verifier.wallet
            if held.kind == "channel" and standalone in (None, held.standalone)
        ]

    def _terms(self) -> dict[str, Served]:
        return {name: each.served for name, each in sorted(self.channels.carriers.items())}

    def _keep(self, served: Served) -> None:
        self._file.write(ServedChannels([*(self._terms() | {served.channel: served}).values()]))
        self.channels.carry(served)

    async def _serve(
        self,
        channel: str,
        roots: list[str],
        visibility: str | None,
        authority: str | None,
        anchors: Sequence[str] = (),
    ) -> Report:
        self._keep(served := self.channels.terms(channel, roots, visibility, authority, anchors))
        return {
            "canonical_hash": _hash(served),
            "channel": served.channel,
            "served": True,
            "token_roots": [each.hex() for each in served.roots],
            "visibility": served.visibility,
            **_anchors(served),
        }

    async def _unserve(self, channel: str) -> Report:
        gone = self.channels.served(channel)
        self._file.write(ServedChannels([each for each in self._terms().values() if each != gone]))
        self.channels.unserve(channel)
        return {"canonical_hash": _hash(gone), "channel": gone.channel, "served": False}

    async def _status(self) -> Report:
        served = [
            {
                "channel": name,
                "roots": [root.hex() for root in each.roots],
                "visibility": each.visibility,
                "subscribers": len(self.channels.carriers[name].subscribers),
                "published": self.channels.carriers[name].published,
                **_anchors(each),
            }
            for name, each in self._terms().items()
        ]
        joined = next(iter(self.rows(standalone=False)), None)
        return {"joined": joined, "served": served, "standalone": self.rows(standalone=True)}

    async def _publish(self, channel: str, data: str, via: str | None) -> Report:
        publisher = self.channels.publisher(channel, via=via)
        try:
            receipt = await publisher.send_confirmed(bytes.fromhex(data))
        except RpcError as error:
            effect = "may have been" if error.may_have_run else "was not"
            refusal = NetMeshError(f"{printable(error.message)}; the message {effect} published")
            refusal.exit_code = error.exit_code
            raise refusal from None
        self._holder.published_at[channel] = int(self._mesh.verifier.now())
        return {
            "attempted": receipt.attempted,
            "delivered": receipt.delivered,
            "failed": receipt.attempted - receipt.delivered,
            "channel": channel,
            "gate": "passed",
        }

    async def _list(self) -> list[Report]:
        return [{"channel": name, "visibility": s.visibility} for name, s in self._terms().items()]

    async def _visibility(self, channel: str) -> Report:
        if (served := self._terms().get(channel)) is None:
            return {}
        return {
            "visibility": served.visibility,
            "wire_hash": f"0x{channel_hash(channel) & 0xFFFF:04x}",
            "canonical_hash": _hash(served),
            "subnet_authority": served.authority and served.authority.hex(),
        }

    async def _export(self, channel: str, targets: list[str]) -> Report:
        hashes = {_hash(each): name for name, each in self._terms().items()}
        name = channel if channel in self.channels.carriers else hashes.get(channel, channel)
        self._keep(served := self.channels.terms_with_exports(name, targets))
        return self._rule(served)

    async def _exports(self) -> list[Report]:
        return [self._rule(each) for each in self._terms().values() if each.exports]

    def _rule(self, served: Served) -> Report:
        return {
            "channel": served.channel,
            "channel_hash": _hash(served),
            "target_count": len(served.exports),
            "targets": _scopes(served.exports),
            "exports_from": _scopes(self.channels.gateway.exportable(served)),
        }

    async def _stats(self) -> Report:
        gateway, terms, mesh = self.channels.gateway, self._terms().values(), self._mesh
        authorities = {each.authority for each in terms if each.authority}
        others = (link.caller for link in mesh.switchboard.members)
        bearers = [each.bearer for each in others if each.entity_id != mesh.identity.entity_id]
        own = {s for key in authorities for s in gateway.scopes(mesh.verifier.own, key)}
        peers = {s for key in authorities for each in bearers for s in gateway.scopes(each, key)}
        return {
            "gateway_installed": bool(authorities),
            "local_subnet": next(iter(_scopes(own)), None),
            "forwarded": gateway.forwarded,
            "dropped": gateway.dropped.total(),
            "dropped_by_reason": dict(gateway.dropped),
            "peer_subnet_count": len(peers),
            "peer_subnets": _scopes(peers),
            "export_rules": sum(bool(each.exports) for each in terms),
        }


def _anchors(served: Served) -> Report:
    return {"anchors": [each.hex() for each in served.anchors]} if served.anchors else {}


def _hash(served: Served) -> str:
    return ids.format_id(channel_hash(served.channel))


def _scopes(scopes: Iterable[int]) -> list[str]:
    return [format_scope(each) for each in sorted(scopes)]
