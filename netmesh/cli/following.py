"""Following numbered rows, page by page, through restarts of the node that has them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from netmesh.base.errors import ExitCode, NetMeshError
from netmesh.cli.output import notice

Row = dict[str, Any]
AskPage = Callable[..., Awaitable[Any]]
"""Takes `since`, `run` and `wait`, and returns a page of `netmesh.services.tail_desk`."""

_WAIT = 5.0
_RETRY_PAUSE = 0.25
_PASSING = (ExitCode.CONNECTION, ExitCode.TIMEOUT)


async def follow(
    ask: AskPage, show: Callable[[Row], None], since: int | None, *, forever: bool = True
) -> None:
    """Show the rows after `since`, or all that are kept. Only a first failure to ask is final."""
    page = await ask(since=since or 0, run=None, wait=0)
    end = page["last"]
    if since is None:
        page["missed"] = 0
    while True:
        if page["renumbered"]:
            notice(f"the node has lost the rows up to {since}, and is using their numbers again")
        if page["missed"]:
            notice(
                f"gap: {page['missed']} row(s) between {since or 0} and {page['cursor']} are gone"
            )
        for row in page["rows"]:
            show(row)
        since = page["cursor"]
        if not forever and since >= end:
            return
        page = await _next_page(ask, page, forever)


async def _next_page(ask: AskPage, last: Row, patient: bool) -> Any:
    has_said = False
    while True:
        try:
            return await ask(since=last["cursor"], run=last["run"], wait=_WAIT)
        except NetMeshError as error:
            if not patient or error.exit_code not in _PASSING:
                raise
            if not has_said:
                has_said = True
                notice(f"waiting for the node, to go on after row {last['cursor']}: {error}")
        await asyncio.sleep(_RETRY_PAUSE)
