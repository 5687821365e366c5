"""Live capture for typegen. It reads catalogues, and calls no tool."""

import asyncio
import logging

from netmesh.base.errors import DeadlineError, ExitCode, NetMeshError
from netmesh.cli.consumer import open_client
from netmesh.cli.invocation import Invocation
from netmesh.cli.runner import Session
from netmesh.contracts.tool import MCP_BRIDGE, NATIVE
from netmesh.typegen.snapshot import Descriptor, Query, describe

log = logging.getLogger(__name__)

PATIENCE = 5.0
"""Seconds to wait for tools that are not there yet, unless `--timeout` is given."""
_MARGIN = 0.05


async def capture(invocation: Invocation, query: Query, session: Session) -> list[Descriptor]:
    """Return as soon as every tool named in `query` is in sight, or, if none is named, any."""
    clock = asyncio.get_running_loop().time
    left = invocation.time_left()
    # Just short of --timeout, whose own message could not name what is missing.
    give_up = clock() + (PATIENCE if left is None else left - _MARGIN)
    async with open_client(session) as client:
        while True:
            listed = await client.view.search("")
            capabilities = [c for c in listed if c.tool.compat_tier in (NATIVE, MCP_BRIDGE)]
            offered = describe((each.peer.contact.node_id, each.tool) for each in capabilities)
            found = query.select(offered)
            missing = query.missing(found)
            problems = client.problems()
            is_refused = (
                session.peer and left is None and not offered and any(map(_refusal, problems))
            )
            if (found and not missing) or is_refused or clock() >= give_up:
                break
            # A search asks a failed provider again, and its answer is a change.
            if problems:
                await asyncio.sleep(min(0.25, give_up - clock()))
            else:
                await client.view.changed(give_up - clock())
    if problems and not found:
        raise problems[0]
    for problem in problems:
        log.warning("not captured: %s", problem)
    if missing:
        raise DeadlineError(
            f"no provider showed this identity {', '.join(missing)} in time; nothing was written"
        )
    return found


def _refusal(problem: NetMeshError) -> bool:
    return problem.exit_code == ExitCode.POLICY_REJECTED
