"""The driver of a publisher and its subscribers, the same for every contender.

A burst of `in_flight` messages is published, and the next follows once every subscriber has it all,
in order. So a rate counts messages that each subscriber received, and no queue grows.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from loadtests.bench.job import Job
from loadtests.bench.meter import Driver, Meter


class Inbox:
    """One subscriber's share of a burst."""

    def __init__(self, burst: int) -> None:
        self.messages: list[bytes] = []
        self.full = asyncio.Event()
        self._burst = burst

    def add(self, data: bytes) -> None:
        self.messages.append(data)
        if len(self.messages) == self._burst:
            self.full.set()

    async def empty(self) -> list[bytes]:
        await self.full.wait()
        self.full.clear()
        messages, self.messages = self.messages, []
        return messages


def inboxes(job: Job) -> list[Inbox]:
    """The job's one option is the number of subscribers."""
    return [Inbox(job.workload.in_flight) for _ in range(int(job.options[0]))]


def bursts(publish: Callable[[bytes], Awaitable[None]], subscribers: list[Inbox]) -> Driver:
    async def lane(meter: Meter) -> None:
        while True:
            sent = [meter.begin() for _ in range(meter.in_flight)]
            for message, _, _ in sent:
                await publish(message)
            first, *others = [await each.empty() for each in subscribers]
            if any(each != first for each in others):
                first = [b"the subscribers differ"] * len(sent)
            outcomes = [
                meter.end(got, expected, began)
                for got, (_, expected, began) in zip(first, sent, strict=True)
            ]
            if not all(outcomes):
                return

    async def drive(meter: Meter) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(lane(meter), meter.patience)

    return drive
