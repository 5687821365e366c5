"""Keeping one server running: a failed one is started again, after a pause that doubles."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from netmesh.base.background import background
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import SdkError
from netmesh.base.log_marks import marks
from netmesh.mcp.upstream.endpoint import Endpoint
from netmesh.mcp.upstream.process import Command
from netmesh.mcp.upstream.session import Upstream, open_upstream
from netmesh.mcp.upstream.wire import NotSent

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 30.0
HEALTHY_AFTER = 30.0
"""Seconds of running after which earlier failures are forgotten."""
CRASH_LOOP = 3
"""Failures in a row."""
CALL_PATIENCE = 10.0
"""Seconds that a call waits for a server that is starting again."""

Attendant = Callable[[Upstream], Coroutine[Any, Any, None]]


def pause_after(failures: int) -> float:
    return min(FIRST_PAUSE * (1 << min(failures - 1, 20)), LONGEST_PAUSE)


class Supervisor:
    def __init__(self, server: Command | Endpoint, name: str, *, restart: bool) -> None:
        self.upstream: Upstream | None = None
        self.restarts = 0
        self.error: str | None = None
        self._server, self._name, self._restart = server, name, restart
        self._clock = asyncio.get_running_loop().time
        self._failures = 0
        self._since: float | None = None
        self._changes = Changes()
        self._has_ended = False

    @property
    def state(self) -> str:
        """`running`, `restarting` or `crash_loop`, which lasts until the server stays up."""
        if self.upstream and self._is_healthy():
            return "running"
        if self._failures >= CRASH_LOOP:
            return "crash_loop"
        return "running" if self.upstream else "restarting"

    async def ready(self) -> Upstream:
        """Wait for a server that is on its way, or raise `NotSent`."""
        give_up = self._clock() + CALL_PATIENCE
        while not (self.upstream and self.upstream.wire.is_open):
            is_hopeless = self._has_ended or self._failures > CRASH_LOOP
            if is_hopeless or not await wait_for_event(self._changes.next, give_up - self._clock()):
                raise NotSent(self.error or "the MCP server is not running")
        return self.upstream

    async def run(
        self,
        prepare: Attendant,
        attend: Attendant,
        on_failure: Callable[[int | None, float], None],
    ) -> int:
        """Return the status of an exit that is final. A failure of the first start is raised.

        `prepare` runs before any call is let through, and `attend` beside the calls. `on_failure`
        gets the exit status, if there was one, and the pause.
        """
        try:
            while True:
                status = await self._run_once(prepare, attend)
                if status is not None and (status == 0 or not self._restart):
                    return status
                self._failures += 1
                self._changes.notify()
                pause = pause_after(self._failures)
                log.warning(
                    "%s: %s; starting it again in %g s",
                    *(self._name, self.error, pause),
                    extra=marks(daemon=self._name, failure="daemon"),
                )
                on_failure(status, pause)
                await asyncio.sleep(pause)
                self.restarts += 1
        finally:
            self._has_ended = True
            self._changes.notify()

    async def _run_once(self, prepare: Attendant, attend: Attendant) -> int | None:
        try:
            async with open_upstream(self._server, self._name) as upstream:
                await prepare(upstream)
                self.upstream, self._since = upstream, self._clock()
                self._changes.notify()
                async with background(upstream.listen(), attend(upstream)):
                    status = await upstream.wire.wait()
        except (SdkError, OSError) as error:
            self.error = self._server.redact(str(error))
            if self._since is None:
                raise SdkError(self.error) from None
            return None
        finally:
            self.upstream = None
        if self._is_healthy():
            self._failures = 0
        self.error = f"the MCP server {upstream.wire.ending}"
        return status

    def _is_healthy(self) -> bool:
        return self._since is not None and self._clock() - self._since >= HEALTHY_AFTER
