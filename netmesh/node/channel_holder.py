"""The subscriptions that `up` keeps for its wallet, so that its status says what really works."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any

from netmesh.authority.channel import ChannelCredential, ChannelRights
from netmesh.authority.rights import format_rights
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import CredentialError, NetMeshError
from netmesh.node.channels import Channels
from netmesh.node.mesh import Mesh
from netmesh.rpc.errors import RpcError
from netmesh.services.channels.route import lack
from netmesh.services.channels.subscription import ChannelGap, Subscription
from netmesh.store.authority_dir import Held

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 8.0
_TRIES_TO_SETTLE = 3
"""A new credential may reach the serving node just after the first request that needs it."""


@dataclass
class _Standing:
    subscription: Subscription
    task: asyncio.Task[None] | None = None
    failures: int = 0
    received: int = 0
    gaps: int = 0


class ChannelHolder:
    def __init__(self, mesh: Mesh, channels: Channels) -> None:
        self.published_at: dict[str, int] = {}
        self._mesh = mesh
        self._channels = channels
        self._standing: dict[str, _Standing] = {}
        self._followed = Changes()

    def follow_wallet(self) -> None:
        verifier = self._mesh.verifier
        wanted = {
            held.name
            for held in verifier.wallet
            if held.kind == "channel" and not lack(verifier, held.name, ChannelRights.SUBSCRIBE)
        }
        self.keep_only(wanted)
        for name in wanted - self._standing.keys():
            self._standing[name] = standing = _Standing(self._channels.subscribe(name))
            standing.task = self._mesh.switchboard.start(self._hold(standing))

    def keep_only(self, names: set[str]) -> None:
        for name in self._standing.keys() - names:
            if task := self._standing.pop(name).task:
                task.cancel()

    async def settle(self, timeout: float) -> None:
        """Wait until each subscription is admitted or refused, or the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    changed = self._followed.next
                    if all(map(_is_settled, self._standing.values())):
                        return
                    await changed.wait()

    def row(self, held: Held) -> dict[str, Any]:
        row: dict[str, Any] = {"channel": held.name, "state": held.state}
        try:
            credential = ChannelCredential.decode(held.credential)
        except CredentialError as error:
            return row | {"detail": str(error)}
        rights, standing = ChannelRights(credential.leaf.rights), self._standing.get(held.name)
        row |= {
            "expires_at": credential.leaf.not_after,
            "resubscribes": max(standing.subscription.admissions - 1, 0) if standing else 0,
            "rights": format_rights(rights),
            "root": credential.root.hex(),
        }
        verifier = self._mesh.verifier
        if held.state == "active" and verifier.now() >= credential.leaf.not_after:
            row["state"] = "expired"
        if standing:
            subscription = standing.subscription
            row |= {"subscribed": subscription.is_admitted}
            row |= {"received": standing.received, "gaps": standing.gaps}
            if not subscription.is_admitted:
                row["subscribe_detail"] = _describe(subscription.problem)
        elif rights & ChannelRights.SUBSCRIBE:
            detail = lack(verifier, held.name, ChannelRights.SUBSCRIBE)
            row |= {"subscribed": False, "subscribe_detail": detail}
        if rights & ChannelRights.PUBLISH:
            detail = lack(verifier, held.name, ChannelRights.PUBLISH)
            row |= {"publish_installed": held.state == "active", "publish_ready": not detail}
            row |= {"publish_detail": detail} if detail else {}
        if held.name in self.published_at:
            row["published_at"] = self.published_at[held.name]
        return row

    async def _hold(self, standing: _Standing) -> None:
        mesh, pause = self._mesh, _FIRST_PAUSE
        while not mesh.ended:
            try:
                async with standing.subscription as events:
                    standing.failures, pause = 0, _FIRST_PAUSE
                    self._followed.notify()
                    async for event in events:
                        standing.gaps += (is_gap := isinstance(event, ChannelGap))
                        standing.received += not is_gap
            except NetMeshError:
                standing.failures += 1
                self._followed.notify()
            if await wait_for_event(
                mesh.verifier.changes.next, pause * (0.5 + mesh.network.jitter())
            ):
                await asyncio.sleep(_FIRST_PAUSE)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _is_settled(standing: _Standing) -> bool:
    return standing.subscription.is_admitted or standing.failures >= _TRIES_TO_SETTLE


def _describe(problem: Exception | None) -> str:
    return problem.message if isinstance(problem, RpcError) else str(problem or "not answered yet")
