"""What `log tail` and `failures tail` ask of a node. Arguments and results are JSON data.

A reader asks for the page after its cursor, so the node keeps nothing for one that stalls.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from netmesh.base import ids
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import SdkError, UsageError
from netmesh.contracts.daemons import daemon_id
from netmesh.contracts.log_levels import LEVELS, parse_level
from netmesh.contracts.names import server_name
from netmesh.services.journal import Journal, LogRow, R, Ring
from netmesh.services.operations.exchange import LONGEST_WAIT

Page = dict[str, Any]

_PAGE_ROWS = 256


class TailDesk:
    def __init__(self, journal: Journal, daemons: Callable[[], Iterable[str]]) -> None:
        """`daemons` gives the names of those that the node supervises now."""
        self._journal = journal
        self._daemons = daemons

    async def log_page(
        self,
        since: int,
        run: str | None = None,
        wait: float = 0.0,
        min_level: str = LEVELS[0],
        daemon: str | None = None,
        origin: int | None = None,
    ) -> Page:
        if origin not in (None, own := self._journal.node_id):
            raise UsageError(f"the node {own} has only its own rows; leave out --node")
        levels = LEVELS[LEVELS.index(parse_level(min_level)) :]
        source = None if daemon is None else self._daemon_id(daemon)
        if source is not None and run is None:
            self._require_daemon(source)

        def wanted(row: LogRow) -> bool:
            return row.level in levels and source in (None, row.daemon_id)

        return await self._page(self._journal.logs, since, run, wait, wanted)

    async def failure_page(self, since: int, run: str | None = None, wait: float = 0.0) -> Page:
        return await self._page(self._journal.failures, since, run, wait, lambda _: True)

    def _daemon_id(self, text: str) -> int:
        try:
            return ids.parse_id(text, "")
        except UsageError:
            return daemon_id(self._journal.node_id, server_name(text))

    def _require_daemon(self, wanted: int) -> None:
        """One that has been removed still counts while it has rows."""
        journal = self._journal
        names = {*self._daemons(), *(row.daemon for row in journal.logs.rows if row.daemon)}
        if wanted not in (daemon_id(journal.node_id, name) for name in names):
            known = ", ".join(sorted(names)) or "none"
            raise SdkError(f"the node has no such daemon; it has {known}")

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
            "next": cursor,
            "last": ring.last,
            "missed": missed,
            "renumbered": renumbered,
            "run": self._journal.run,
        }
