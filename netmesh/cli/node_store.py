"""The store that `up` serves. Until it exists it is not announced, so nobody dials for it."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from netmesh.base.background import background
from netmesh.base.errors import NetMeshError
from netmesh.node.control_server import Operation
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access
from netmesh.store.content import ContentStore

log = logging.getLogger(__name__)

_LOOK_EVERY = 4.0


@contextlib.asynccontextmanager
async def own_store(
    mesh: Mesh, path: Path, access: Access, open_store: Callable[[], ContentStore]
) -> AsyncIterator[Operation]:
    """Yields the operation by which a command that has staged something has it served at once."""
    opening, is_tried = asyncio.Lock(), False

    async def serve_if_there() -> None:
        nonlocal is_tried
        async with opening:
            if is_tried or not path.exists() or mesh.unready == "stopping":
                return
            from netmesh.node.transfer import serve_store

            is_tried = True
            try:
                store = parts.enter_context(open_store())
                await parts.enter_async_context(serve_store(mesh, store, access=access))
            except (NetMeshError, OSError) as error:  # The node's other services matter more.
                log.error("the store is not served: %s", error)

    async def watch() -> None:
        while not is_tried:
            await asyncio.sleep(_LOOK_EVERY)
            await serve_if_there()

    async with contextlib.AsyncExitStack() as parts:
        await serve_if_there()
        async with background(watch()):
            yield serve_if_there
