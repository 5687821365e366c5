"""Finding a node that holds a chunk, among those that are named and those that announce a store."""

import asyncio
from collections.abc import Sequence

from netmesh.base import ids
from netmesh.base.errors import ConnectError, NetMeshError, SdkError
from netmesh.base.tasks import stop_tasks
from netmesh.contracts import transfer as wire
from netmesh.contracts.content_ref import CHUNK_SIZE
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services.discovery import Discovery
from netmesh.wire.status import Status

_ASKED_AT_ONCE = 32
_PROBE_TIMEOUT = 10.0
_REASONS_SHOWN = 4
_PASSING = (Status.UNREACHABLE, Status.TIMEOUT, Status.BACKPRESSURE, Status.CANCELLED)

Failures = dict[Peer, RpcError]


class NotHeld(SdkError):
    """No holder that admits this node has the content, whole and undamaged."""


def may_pass(error: RpcError) -> bool:
    """Whether the same holder may do better later."""
    return error.status in _PASSING


class Search:
    """`only` is the node id of the one holder that may be used."""

    def __init__(
        self, named: Sequence[Peer], discovery: Discovery | None, only: int | None = None
    ) -> None:
        self._named = named
        self._discovery = discovery
        self._only = only

    def candidates(self) -> list[Peer]:
        listed = self._discovery.providers if self._discovery else ()
        peers = [*self._named, *(each.peer for each in listed if wire.NAME in each.services)]
        return [p for p in dict.fromkeys(peers) if self._only in (None, p.contact.node_id)]

    async def find(self, hash: bytes, failures: Failures) -> tuple[Peer, int] | None:
        """The first to say that it has the chunk, and the size that it gives.

        Those in `failures` are not asked, and those that fail are added to it.
        """
        asking: dict[Peer, asyncio.Task[int | RpcError]] = {}
        news: list[asyncio.Task[object]] = []
        if self._discovery:
            self._discovery.watch()
        try:
            while True:
                for peer in self.candidates():
                    if peer not in failures and peer not in asking and len(asking) < _ASKED_AT_ONCE:
                        asking[peer] = asyncio.create_task(_probe(peer, hash))
                if not asking and self._knows_all():
                    return None
                if self._discovery and all(task.done() for task in news):
                    news = [asyncio.create_task(self._discovery.listing.changes.next.wait())]
                await asyncio.wait([*asking.values(), *news], return_when=asyncio.FIRST_COMPLETED)
                for peer in [peer for peer, task in asking.items() if task.done()]:
                    if isinstance(answer := asking.pop(peer).result(), int):
                        return peer, answer
                    failures[peer] = answer
        finally:
            await stop_tasks([*asking.values(), *news])

    def explain(self, failures: Failures) -> NetMeshError:
        """Why `find` found nobody."""
        if not failures:
            if self._discovery:
                self._discovery.require_directory()
            who = "no node" if self._only is None else f"no node {ids.format_id(self._only)}"
            return NotHeld(
                f"{who} serves a store to this identity; its holder opens one with "
                "`transfer serve --allow` or `up --store-allow`"
            )
        # The most telling first: most nodes simply do not have it.
        ranked = sorted(failures.items(), key=lambda each: each[1].status == wire.NOT_HELD)
        reasons = "; ".join(
            f"{ids.format_id(peer.contact.node_id)}: {error.message[:300]}"
            for peer, error in ranked[:_REASONS_SHOWN]
        )
        kind = ConnectError if any(map(may_pass, failures.values())) else NotHeld
        error = kind(f"no holder can supply the content ({reasons})")
        if len({each.exit_code for each in failures.values()}) == 1 and kind is NotHeld:
            error.exit_code = ranked[0][1].exit_code
        return error

    def _knows_all(self) -> bool:
        if not self._discovery or self._discovery.directory.is_closed:
            return True
        listing = self._discovery.listing
        return bool(listing.failure) or (listing.is_current and not listing.is_filling)


async def _probe(peer: Peer, hash: bytes) -> int | RpcError:
    try:
        reply = await peer.call(wire.PROBE, hash, timeout=_PROBE_TIMEOUT)
    except RpcError as error:
        return error
    if len(reply) != 4 or (size := int.from_bytes(reply, "little")) > CHUNK_SIZE:
        return RpcError(Status.INTERNAL, "its reply is malformed")
    return size
