"""What the commands that use capabilities share: a client on the session's peer."""

import contextlib
from collections.abc import AsyncIterator

from netmesh.cli.runner import Session
from netmesh.mcp.client import Client
from netmesh.services.catalog_view import peers_of, watch_catalogs


@contextlib.asynccontextmanager
async def open_client(session: Session) -> AsyncIterator[Client]:
    discovery = session.mesh.attach(session.peer) if session.peer else session.mesh.discovery
    assert discovery, "a consumer has a target or is a member"
    async with watch_catalogs(peers_of(discovery)) as view:
        yield Client(view, session.mesh.identity.origin_hash)
