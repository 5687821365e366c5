"""Waiting on a condition, with a ceiling."""

import time
from collections.abc import Callable
from typing import TypeVar

from netmesh_harness.errors import CheckFailed

T = TypeVar("T")

PATIENCE = 30.0


def until(
    condition: Callable[[], T | None], timeout: float = PATIENCE, what: str = "a condition"
) -> T:
    """Return the first true value of `condition()`."""
    deadline, pause = time.monotonic() + timeout, 0.0005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise CheckFailed(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)
    return value
