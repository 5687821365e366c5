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


async def capture(
    invocation: Invocation, query: Query, wait: float, session: Session
) -> list[Descriptor]:
    """Return once every tool named in `query` is in sight, or, if none is named, any.

    Nothing tells of a provider that has not started yet, so only `wait` can leave it time.
    """
    clock = asyncio.get_running_loop().time
    left = invocation.time_left()
    # Just short of --timeout, whose own message could not name what is missing.
    give_up = clock() + (max(PATIENCE, wait) if left is None else left - _MARGIN)
    earliest = min(clock() + wait, give_up)
    async with open_client(session) as client:
        listing = session.mesh.require_discovery().listing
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
            may_lack_some = listing.is_filling and not query.tools
            is_answered = (found and not missing and not may_lack_some) or is_refused
            until = earliest if is_answered else give_up
            if clock() >= until:
                break
            # A search asks a failed provider again, and its answer is a change.
            if problems:
                await asyncio.sleep(min(0.25, until - clock()))
            else:
                await client.view.changed(until - clock())
    if problems and not found:
        raise problems[0]
    for problem in problems:
        log.warning("not captured: %s", problem)
    if may_lack_some:
        log.warning("the operator has just restarted, so some providers may not be listed yet")
    if missing:
        raise DeadlineError(
            f"no provider showed this identity {', '.join(missing)} in time; nothing was written"
        )
    return found


def _refusal(problem: NetMeshError) -> bool:
    return problem.exit_code == ExitCode.POLICY_REJECTED
