"""Taking a node out of service without cutting the calls that it is answering."""

import asyncio
from collections.abc import Callable

from netmesh.node.mesh import Mesh
from netmesh.services import known_facts, removals
from netmesh.services.vitals import handlers_at_work

_STEP = 0.01


async def drain(mesh: Mesh, deadline: Callable[[], float]) -> int:
    """Stop announcing and admitting, then wait for the calls. Return how many are left.

    `deadline` gives a time of the event loop, and may move. Streams are not waited for: those of
    the directory and the catalogues never end by themselves.
    """
    mesh.unready = "stopping"
    for name in list(mesh.attachment.services):
        mesh.unannounce(name)
    mesh.gate.close(but=[removals.SERVICE, known_facts.SERVICE])  # These end calls even now.
    loop = asyncio.get_running_loop()
    while (left := calls_running(mesh)) and loop.time() < deadline():
        await asyncio.sleep(_STEP)
    return left


def calls_running(mesh: Mesh) -> int:
    return sum(each.calls_running for each in handlers_at_work(mesh.switchboard))
