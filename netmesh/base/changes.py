"""Waiting for the next change of something, by any number of tasks."""

import asyncio
import contextlib


class Changes:
    def __init__(self) -> None:
        self.next = asyncio.Event()
        """Take this before looking at the thing, and wait on it after, to miss no change."""

    def notify(self) -> None:
        self.next.set()
        self.next = asyncio.Event()


async def wait_for_event(event: asyncio.Event, timeout: float | None) -> bool:
    """False if the time ran out first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
    return event.is_set()


async def wait_for_any(*events: asyncio.Event) -> None:
    waiters = [asyncio.ensure_future(event.wait()) for event in events]
    try:
        await asyncio.wait(waiters, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for waiter in waiters:
            waiter.cancel()
