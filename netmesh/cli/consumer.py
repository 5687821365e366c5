"""What the commands that use capabilities share: a client on the session's node."""

import contextlib
from collections.abc import AsyncIterator

from netmesh.cli.runner import Session
from netmesh.mcp.callbacks import Callbacks
from netmesh.mcp.client import Client
from netmesh.mcp.forwarder import Forwarder
from netmesh.services.catalog_view import watch_catalogs


@contextlib.asynccontextmanager
async def open_client(session: Session) -> AsyncIterator[Client]:
    discovery = session.mesh.attach(session.peer) if session.peer else session.mesh.discovery
    assert discovery, "a consumer has a target or is a member"
    origin_hash = session.mesh.identity.origin_hash if session.has_lasting_identity else None
    async with watch_catalogs(discovery, session.peer) as view:
        yield Client(
            view,
            origin_hash,
            Callbacks(session.mesh.gate),
            Forwarder(session.mesh),
            session.mesh.petition,
        )
