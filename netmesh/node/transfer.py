"""The SDK's calls that serve and receive content on a node. See docs/transfer.md."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from netmesh.base.errors import UsageError
from netmesh.contracts import transfer as wire
from netmesh.contracts.content_ref import MAX_FILE_SIZE, Ref, parse_ref_or_hash
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access
from netmesh.rpc.peer import Peer
from netmesh.services.transfer.fetcher import CONCURRENCY, Fetcher
from netmesh.services.transfer.receiver import Progress, Received, Receiver
from netmesh.services.transfer.search import Search
from netmesh.store.destination import Destination

if TYPE_CHECKING:
    from netmesh.services.transfer.holder import Holder
    from netmesh.store.content import ContentStore


class ReceiveOptions(TypedDict, total=False):
    holders: Sequence[Peer]
    """Nodes to ask, besides those that announce a store to this one."""
    only: int | None
    """The node id of the one holder to use."""
    force: bool
    max_size: int
    concurrency: int
    progress: Progress | None


@contextlib.asynccontextmanager
async def serve_store(
    mesh: Mesh, store: "ContentStore", *, access: Access = Access.OWNER
) -> AsyncIterator["Holder"]:
    """Serve all that the store has and gains. A node with a directory announces it there."""
    from netmesh.services.transfer.holder import Holder

    with contextlib.closing(Holder(mesh.gate, store, access)) as holder:
        try:
            if mesh.discovery:
                await mesh.announce(wire.NAME, access)
            yield holder
        finally:
            mesh.unannounce(wire.NAME)


async def recv_blob(
    mesh: Mesh, ref: Ref | str, out: str | Path, **options: Unpack[ReceiveOptions]
) -> Received:
    """Receive a file. It appears whole or not at all, and an interrupted receive resumes."""
    return await _receive(mesh, ref, out, False, **options)


async def recv_dir(
    mesh: Mesh, ref: Ref | str, out: str | Path, **options: Unpack[ReceiveOptions]
) -> Received:
    """Receive a directory. It appears whole or not at all, and an interrupted receive resumes."""
    return await _receive(mesh, ref, out, True, **options)


async def _receive(
    mesh: Mesh,
    ref: Ref | str,
    out: str | Path,
    is_tree: bool,
    *,
    holders: Sequence[Peer] = (),
    only: int | None = None,
    force: bool = False,
    max_size: int = MAX_FILE_SIZE,
    concurrency: int = 0,
    progress: Progress | None = None,
) -> Received:
    named = parse_ref_or_hash(ref) if isinstance(ref, str) else ref
    if concurrency < 0:
        raise UsageError("the concurrency cannot be negative")
    if not holders and not mesh.discovery:
        raise UsageError("this node has no directory to find holders in; pass holders=[peer]")
    fetcher = Fetcher(
        Search(holders, mesh.discovery, only),
        named.id if isinstance(named, Ref) else named,
        min(concurrency or CONCURRENCY, wire.MAX_CONCURRENCY),
    )
    destination = Destination(out, is_tree=is_tree, force=force)
    return await Receiver(fetcher, destination, max_size, progress).receive(named)
