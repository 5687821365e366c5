"""Running a user's blocking code beside the event loop."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_WORKERS = 64


class Workers(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(_WORKERS, "netmesh-handler")

    def run(self, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        """It sees the caller's context variables. Once started, it cannot be cancelled."""
        within = contextvars.copy_context().run
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self, within, _contained, function, *arguments)


def _contained(function: Callable[..., T], *arguments: Any) -> T:
    """Keep from the event loop what would stop it or get lost in it."""
    try:
        return function(*arguments)
    except (SystemExit, KeyboardInterrupt, GeneratorExit, StopIteration) as error:
        raise RuntimeError(f"the handler raised {type(error).__name__}") from error
