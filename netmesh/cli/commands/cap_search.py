"""`net-mesh cap search`: what this identity may call."""

import logging
from typing import Annotated, Any

from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import TargetOptions, argument, option
from netmesh.cli.target import plan_client

log = logging.getLogger(__name__)

_SUMMARY_LENGTH = 100


def search(
    invocation: Invocation,
    target: TargetOptions,
    query: Annotated[
        str, argument("[QUERY]", "Words to find in names and descriptions. Default: all.")
    ] = "",
    limit: Annotated[
        int | None, option("--limit", "N", "List at most this many. Default: all.", min=1)
    ] = None,
    offset: Annotated[int, option("--offset", "N", "Skip this many matches.", min=0)] = 0,
) -> object:
    """List the capabilities that this identity may call, best match first."""
    plan = plan_joined(invocation, target) or plan_client(invocation, target)
    if target.inspect_target:
        return plan
    from netmesh.cli.consumer import open_client
    from netmesh.cli.runner import Session, run
    from netmesh.mcp.client import provider_names, search_row

    async def body(session: Session) -> list[dict[str, Any]]:
        async with open_client(session) as client:
            found = await client.view.search(query)
            rows = [search_row(c) | provider_names(c) for c in found[offset:][:limit]]
            if not found:
                client.view.require_directory()
            for problem in client.problems():
                log.warning("not searched: %s", problem)
            return rows

    rows = run(invocation, plan, body) or []
    invocation.output.show(rows, human=[_brief(row) for row in rows])
    return None


def _brief(row: dict[str, Any]) -> dict[str, str]:
    words = " ".join((row["description"] or "").split())
    if len(words) > _SUMMARY_LENGTH:
        words = words[: _SUMMARY_LENGTH - 3] + "..."
    return {
        "cap_id": row["cap_id"],
        "service": row["service"],
        "member": row["member"] or "-",
        "credentials": row["credential_status"],
        "description": words,
    }
