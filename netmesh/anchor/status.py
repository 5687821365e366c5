"""What an anchor tells the members of its mesh about itself. It needs no `anchor` extra."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import msgspec

from netmesh.base.errors import SdkError
from netmesh.base.limits import KIB
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access
from netmesh.rpc.peer import Peer

NAME = "netmesh.anchor"
STATUS = "netmesh.anchor.status"

_LONGEST = 16 * KIB


class AnchorStatus(msgspec.Struct, frozen=True):
    contact: dict[str, Any]
    """Where browsers reach it."""
    counters: dict[str, int]


@contextlib.asynccontextmanager
async def serve_status(
    mesh: Mesh,
    contact: Callable[[], Mapping[str, object]],
    counters: Callable[[], Mapping[str, int]],
) -> AsyncIterator[None]:
    """Answer any member. A node with a directory announces itself there."""

    async def status(_: bytes) -> bytes:
        return msgspec.json.encode(AnchorStatus({**contact()}, {**counters()}))

    mesh.serve(STATUS, status, access=Access.PUBLIC)
    try:
        if mesh.discovery:
            await mesh.announce(NAME, Access.PUBLIC)
        yield
    finally:
        mesh.unannounce(NAME)
        mesh.withdraw(STATUS)


async def ask_status(anchor: Peer, timeout: float) -> AnchorStatus:
    reply = await anchor.call(STATUS, b"", timeout=timeout)
    with contextlib.suppress(ValueError, RecursionError):
        if len(reply) <= _LONGEST:
            return msgspec.json.decode(reply, type=AnchorStatus)
    raise SdkError("its answer is not an anchor's status")
