"""What an id means in a member's mesh at the moment that its user approves it."""

import contextlib
from typing import TYPE_CHECKING

from netmesh.base import ids
from netmesh.base.cap_id import CapId, ToolKey
from netmesh.base.errors import CredentialError, ExitCode, NetMeshError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import JoinedPlan
from netmesh.contracts.announcement import Announcement
from netmesh.contracts.definition import definition_of
from netmesh.contracts.names import tool_id
from netmesh.store.pins import Meaning
from netmesh.store.state_dir import StateDir

if TYPE_CHECKING:
    from netmesh.cli.runner import Session
    from netmesh.cli.target import MeshPlan
    from netmesh.services.catalog_index import Capability

LOOKUP_TIMEOUT = 3.0


def look_up(invocation: Invocation, plan: JoinedPlan, cap_id: CapId) -> tuple[Meaning, str]:
    """The meaning, and why it has no key if it has none. An ambiguous id is an error."""
    try:
        return _from_mesh(invocation, plan, cap_id), ""
    except TimeoutError:
        reason = f"the mesh gave no answer in {LOOKUP_TIMEOUT:g} s"
    except NetMeshError as error:
        if error.exit_code == ExitCode.USAGE:
            raise
        reason = str(error)
    return _from_saved(plan, cap_id) or Meaning(issuer=plan.issuer), reason


def look_up_server(
    invocation: Invocation, plan: "JoinedPlan | MeshPlan", server: str
) -> dict[str, Meaning]:
    """Each of its present capabilities, by the id that a search shows."""
    from netmesh.cli.consumer import open_client
    from netmesh.cli.runner import run

    issuer = plan.issuer if isinstance(plan, JoinedPlan) else None

    async def body(session: "Session") -> dict[str, Meaning]:
        async with open_client(session) as client:
            try:
                found = await client.view.of_server(server)
            except NetMeshError as error:
                raise client.explain(server, error) from None
            return {each.cap_id: _meaning(each, issuer) for each in found}

    return run(invocation, plan, body) or {}


def _meaning(capability: "Capability", issuer: bytes | None) -> Meaning:
    return Meaning(capability.key, capability.member, issuer, definition_of(capability.tool))


def _from_saved(plan: JoinedPlan, cap_id: CapId) -> Meaning | None:
    """The saved list may be old, so it never decides who owns a name."""
    state = StateDir(plan.directory)
    listed = _saved_servers(state, plan.issuer)
    if (node_id := cap_id.node_id) is None:
        server, tool = cap_id.provider.lower(), cap_id.tool_id
        owner = state.names.get(server)
    else:
        server, _, tool = cap_id.tool_id.partition("/")
        owner = next((o for o, name in listed if (ids.node_id(o), name) == (node_id, server)), None)
    if not owner or not tool:
        return None
    return Meaning(ToolKey(owner, server, tool_id(tool)), listed.get((owner, server)), plan.issuer)


def _saved_servers(state: StateDir, issuer: bytes) -> dict[tuple[bytes, str], str]:
    """The member's name, by provider and server."""
    servers = {}
    with contextlib.suppress(NetMeshError, OSError):  # It is only a cache.
        saved = state.providers.read()
        for entry in saved.entries if saved and saved.issuer == issuer else ():
            with contextlib.suppress(CredentialError):
                owner, announcement = Announcement.verify(entry.announcement)
                servers[owner, announcement.name] = entry.member
    return servers


def _from_mesh(invocation: Invocation, plan: JoinedPlan, cap_id: CapId) -> Meaning:
    import asyncio

    from netmesh.cli.consumer import open_client
    from netmesh.cli.runner import run

    async def body(session: "Session") -> Meaning:
        async with open_client(session) as client, asyncio.timeout(LOOKUP_TIMEOUT):
            return _meaning(await client.find(str(cap_id)), plan.issuer)

    meaning = run(invocation, plan, body)
    assert meaning, "only a service ends without a result"
    return meaning
