"""One user's requests, one after another.

Every request that starts ends as a success or a failure, also when the run stops meanwhile. So a
provider that dies in the last moment still fails the run.
"""

import asyncio
import contextlib
import itertools
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

from loadtests.generator.messages import Message
from loadtests.generator.tally import Tally
from netmesh import NetMeshError
from netmesh.base.background import background

_PAUSE_AFTER_FAILURE = 0.1


class Exchange(NamedTuple):
    name: str
    """Its line in the report."""
    send: Callable[[bytes], Awaitable[bytes]]
    message: Message


class Lane:
    def __init__(
        self,
        kind: str,
        prepare: Callable[[], Awaitable[Sequence[Exchange]]],
        tally: Tally,
        *,
        timeout: float,
        pace: float | None,
    ) -> None:
        self._kind = kind
        self._prepare = prepare
        self._tally = tally
        self._timeout = timeout
        self._interval = 1 / pace if pace else 0
        self._stopping = asyncio.Event()
        self._name = "set-up"
        self._began = math.inf

    def stop(self) -> None:
        """`run` returns once the request in flight has an outcome."""
        self._stopping.set()

    async def run(self, explain: Callable[[Exception], str]) -> None:
        exchanges = None
        while not self._stopping.is_set():
            self._began = perf_counter()
            try:
                async with background(self._watch()):
                    exchanges = exchanges or itertools.cycle(await self._prepare())
                    await self._repeat(exchanges)
            except Exception as error:
                elapsed = perf_counter() - self._began
                self._tally.fail(self._kind, self._name, elapsed, explain(error))
                await self._rest(max(_PAUSE_AFTER_FAILURE, self._interval - elapsed))

    async def _repeat(self, exchanges: Iterator[Exchange]) -> None:
        row, stopping = None, self._stopping.is_set
        while row is None or not stopping():  # At least one, however long the set-up took.
            name, send, (request, is_right) = next(exchanges)
            if row is None or name != self._name:
                self._name, row = name, self._tally.row(self._kind, name)
            self._began = began = perf_counter()
            reply = await send(request)
            elapsed = perf_counter() - began
            if not is_right(reply):
                # Its content stays out of the report, since it may be confidential.
                raise NetMeshError("wrong reply")
            if elapsed > self._timeout:
                raise self._too_slow()
            row.seconds.append(elapsed)
            row.reply_bytes += len(reply)
            if elapsed < self._interval:
                await self._rest(self._interval - elapsed)

    async def _watch(self) -> None:
        """The timeout, without a timer for each request."""
        while (left := self._began + self._timeout - perf_counter()) > 0:
            await asyncio.sleep(min(max(left, 0.001), self._timeout))
        raise self._too_slow()

    def _too_slow(self) -> NetMeshError:
        return NetMeshError(f"no reply within the --request-timeout of {self._timeout:g} s")

    async def _rest(self, seconds: float) -> None:
        self._began = math.inf
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopping.wait()
