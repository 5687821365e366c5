"""Asking every peer of a node for its vitals."""

import asyncio
import contextlib
from typing import NamedTuple

from netmesh.node.mesh import Mesh
from netmesh.node.status import peer_links
from netmesh.rpc.errors import RpcError
from netmesh.rpc.link import Link
from netmesh.rpc.peer import Peer
from netmesh.services.vitals import Vitals, ask_vitals

PATIENCE = 1.0
_DIAL_PATIENCE = 2.0
_MOST_DIALS = 256


class Survey(NamedTuple):
    answers: dict[Link, Vitals | None]
    silent: set[bytes]
    """The identities of providers that were dialed in vain."""


async def survey(mesh: Mesh) -> Survey:
    """Listed providers with no connection are dialed first. Each survey reaches more of many."""
    connected = {link.caller.entity_id for link in mesh.switchboard.members}
    connected.add(mesh.identity.entity_id)
    listed = mesh.discovery.providers if mesh.discovery else []
    missing = [each for each in listed if each.entity_id not in connected][:_MOST_DIALS]
    await asyncio.gather(*(_dial(each.peer) for each in missing))
    links = peer_links(mesh)
    answers = await asyncio.gather(*(ask_vitals(each, PATIENCE) for each in links))
    silent = {each.entity_id for each in missing} - {each.caller.entity_id for each in links}
    return Survey(dict(zip(links, answers, strict=True)), silent)


async def _dial(peer: Peer) -> None:
    with contextlib.suppress(RpcError, TimeoutError):
        async with asyncio.timeout(_DIAL_PATIENCE):
            await peer.link()
