"""Runs a command on an event loop until it ends or a signal stops it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

from netmesh.base.loops import new_event_loop

T = TypeVar("T")
Work = Callable[[], Awaitable[T]]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_until_stopped(prepare: Callable[[], Work[T]], *, hosted: bool) -> T | None:
    """Call `prepare`, which may block, and then run the work that it returns.

    SIGINT and SIGTERM cancel the work, which cleans up in `finally` or `async with`. That is how a
    `hosted` service ends, so it returns None; for any other, it raises `KeyboardInterrupt`.
    """
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)  # The images start with it held.
        work = prepare()
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            return runner.run(_until_stopped(work))
    except KeyboardInterrupt:
        if hosted:
            return None
        raise


async def _until_stopped(work: Work[T]) -> T:
    task = asyncio.ensure_future(work())
    stopping = False

    def stop() -> None:
        # Only once: supervisors signal both the process and its group, and a second
        # cancellation would cut the clean-up short.
        nonlocal stopping
        if not stopping:
            stopping = True
            task.cancel()

    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        return await task
    except asyncio.CancelledError:
        if stopping:
            raise KeyboardInterrupt from None
        raise
