"""The caller's hook for governed tools, whose requests travel with a policy decision."""

import asyncio
from collections.abc import Awaitable, Callable

from netmesh.rpc.errors import Refused
from netmesh.services.catalog_index import Capability
from netmesh.wire.status import Status

Petition = Callable[[Capability, bytes], Awaitable[bytes]]
"""Obtains a decision for a request, and returns what to send in the request's place."""


class NoPermit(Refused):
    """No decision allows the call, so it was not sent."""


async def permitted(
    petition: Petition | None, capability: Capability, request: bytes, timeout: float | None = None
) -> tuple[bytes, float | None]:
    """What to send for a governed tool, and what is then left of the timeout."""
    if petition is None:
        raise NoPermit(Status.DENIED, "the tool is governed, and this caller has no Genesis trust")
    clock = asyncio.get_running_loop().time
    began = clock()
    try:
        async with asyncio.timeout(timeout):
            request = await petition(capability, request)
    except TimeoutError:
        raise NoPermit(Status.TIMEOUT, "the deadline passed before the authority decided") from None
    return request, timeout and timeout - (clock() - began)
