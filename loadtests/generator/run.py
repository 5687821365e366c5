"""One process's share of a run: its lanes, and the connections that they have in common."""

import asyncio
import itertools
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cached_property, partial
from typing import Any, TypeVar

from gevent.event import Event
from locust.env import Environment

from loadtests.generator import attachment, loop, messages
from loadtests.generator.attachment import Attachment
from loadtests.generator.lane import Lane
from loadtests.generator.messages import Message
from loadtests.generator.tally import Tally
from netmesh.base.tasks import stop_tasks
from netmesh.cli.failures import describe

T = TypeVar("T")

_FLUSH_INTERVAL = 0.05


class Settings:
    """The options, resolved on first use. A worker learns them only when a run starts."""

    def __init__(self, options: Namespace) -> None:
        self.options = options

    @cached_property
    def attachment(self) -> Attachment:
        return attachment.resolve(self.options)

    @cached_property
    def own_message(self) -> Message | None:
        return messages.own_message(self.options)

    def explain(self, error: Exception) -> str:
        """One line, in the CLI's words, without any key that was typed behind a flag."""
        described = describe(error, attachment.given(self.options))
        return described[1].removeprefix("net-mesh: ") if described else repr(error)


class Run:
    def __init__(self, environment: Environment) -> None:
        self.settings = Settings(environment.parsed_options)
        self.tally = Tally(environment)
        self._lanes: dict[Lane, asyncio.Task[None]] = {}
        self._turns: dict[str, itertools.count[int]] = defaultdict(itertools.count)
        self._shared: dict[tuple[str, int], asyncio.Task[Any]] = {}
        self._exits = AsyncExitStack()
        self._finishing = False
        self._started = Event()
        self._greenlet = loop.start(self._main())

    def add(self, lane: Lane) -> None:
        self._started.wait()
        task = self._lanes[lane] = self._loop.create_task(lane.run(self.settings.explain))
        task.add_done_callback(lambda _: self._lanes.pop(lane))

    def finish(self) -> None:
        """Wait for the outcome of every request in flight, and close the connections."""
        self._finishing = True
        for lane in self._lanes:
            lane.stop()
        self._greenlet.get()

    async def share(self, kind: str, open_one: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The next of the `--connections` things of this kind. It stays open until the end."""
        key = (kind, next(self._turns[kind]) % self.settings.options.connections)
        if key not in self._shared:
            self._shared[key] = asyncio.create_task(self._exits.enter_async_context(open_one()))
            self._shared[key].add_done_callback(partial(self._forget_if_failed, key))
        return await asyncio.shield(self._shared[key])

    def _forget_if_failed(self, key: tuple[str, int], opening: asyncio.Task[Any]) -> None:
        if not opening.cancelled() and opening.exception():
            del self._shared[key]

    async def _main(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._started.set()
        async with self._exits:
            while self._lanes or not self._finishing:
                await asyncio.sleep(_FLUSH_INTERVAL)
                self.tally.flush()
            await stop_tasks(set(self._shared.values()))
