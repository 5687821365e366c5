"""Following a node's numbered rows, page by page, through its restarts."""

import contextlib
import signal
import time
from collections.abc import Callable
from typing import Any

from netmesh.base.errors import ExitCode, NetMeshError
from netmesh.cli.operations import OperationPlan
from netmesh.cli.output import notice
from netmesh.node.control import PATIENCE

Row = dict[str, Any]

_WAIT = 10.0
_RETRY_PAUSE = 0.25
_PASSING = (ExitCode.CONNECTION, ExitCode.TIMEOUT)


class Follower:
    """Reads the pages of `netmesh.services.tail_desk`. With no `since`, from the oldest kept."""

    def __init__(self, since: int | None, show: Callable[[Row], None], *, forever: bool) -> None:
        self._show, self._forever = show, forever
        self._asking: dict[str, Any] = {"since": since or 0, "run": None, "wait": 0}
        self._minds_gaps = since is not None
        self._end: int | None = None
        self._is_waiting = False

    def read(self, plan: OperationPlan, operation: str, **filters: object) -> None:
        """A signal ends it well. A node that has answered once is waited for, if it goes away."""
        self._asking |= filters
        with contextlib.suppress(KeyboardInterrupt):
            while plan.is_local and self._forever:
                signal.pause()
            while not plan.is_local:
                try:
                    plan.converse(operation, self._asking, _WAIT + PATIENCE, self._take)
                    return
                except NetMeshError as error:
                    may_wait = self._forever and plan.invocation.time_left() != 0
                    if not may_wait or self._end is None or error.exit_code not in _PASSING:
                        raise
                    self._wait(error)

    def _take(self, page: Row) -> bool:
        since = self._asking["since"]
        if page["renumbered"]:
            notice(f"gap: the node has lost its rows up to {since}, and uses their numbers again")
        if page["missed"] and self._minds_gaps:
            notice(f"gap: the node no longer has {page['missed']} row(s) after row {since}")
        for row in page["rows"]:
            self._show(row)
        self._asking |= {"since": page["next"], "run": page["run"], "wait": _WAIT * self._forever}
        self._end = page["last"] if self._end is None else min(self._end, page["last"])
        self._minds_gaps, self._is_waiting = True, False
        return self._forever or bool(page["next"] < self._end)

    def _wait(self, error: NetMeshError) -> None:
        if not self._is_waiting:
            self._is_waiting = True
            notice(f"waiting to go on after row {self._asking['since']}: {error}")
        time.sleep(_RETRY_PAUSE)
