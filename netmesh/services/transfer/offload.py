"""Disk work beside the event loop."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but a cancellation waits for the work, which cannot be stopped.

    So the caller may close whatever the work uses as soon as this returns or raises.
    """
    run = contextvars.copy_context().run
    running = asyncio.get_running_loop().run_in_executor(None, lambda: run(work, *args, **kwargs))
    try:
        return await asyncio.shield(running)
    finally:
        while not running.done():
            try:
                await asyncio.wait([running])
            except asyncio.CancelledError:
                continue  # An earlier one is on its way out.
        running.exception()  # Retrieved, so that asyncio does not log it.
