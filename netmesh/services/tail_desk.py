"""What `log tail` and `failures tail` ask of a node. Arguments and results are JSON data.

A reader asks for the page after its cursor, so the node keeps nothing for one that stalls.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from netmesh.base.changes import wait_for_event
from netmesh.contracts.log_levels import LEVELS, parse_level
from netmesh.services.journal import Journal, LogRow, R, Ring

Page = dict[str, Any]

LONGEST_WAIT = 5.0
_PAGE_ROWS = 256


class TailDesk:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.operations: dict[str, Callable[..., Awaitable[object]]] = {
            "log_page": self.log_page,
            "failure_page": self.failure_page,
        }

    async def log_page(
        self,
        since: int,
        run: str | None = None,
        wait: float = 0.0,
        min_level: str = LEVELS[0],
        daemon: int | None = None,
        origin: int | None = None,
    ) -> Page:
        levels, own = LEVELS[LEVELS.index(parse_level(min_level)) :], self._journal.node_id

        def wanted(row: LogRow) -> bool:
            return (
                row.level in levels
                and daemon in (None, row.daemon_id)
                and origin in (None, row.node_id or own)
            )

        return await self._page(self._journal.logs, since, run, wait, wanted)

    async def failure_page(self, since: int, run: str | None = None, wait: float = 0.0) -> Page:
        return await self._page(self._journal.failures, since, run, wait, lambda _: True)

    async def _page(
        self, ring: Ring[R], since: int, run: str | None, wait: float, wanted: Callable[[R], bool]
    ) -> Page:
        """`run` is that of the reader's last page. Rows may not have outlasted that one."""
        is_another_run = run not in (None, self._journal.run)
        renumbered = since > (ring.inherited if is_another_run else ring.last)
        if renumbered:
            since = ring.inherited if is_another_run else 0
        elif since == ring.last:
            await wait_for_event(ring.changes.next, min(wait, LONGEST_WAIT))
        rows, cursor, missed = ring.after(since, wanted, _PAGE_ROWS)
        return {
            "rows": msgspec.to_builtins(rows),
            "cursor": cursor,
            "last": ring.last,
            "missed": missed,
            "renumbered": renumbered,
            "run": self._journal.run,
        }
