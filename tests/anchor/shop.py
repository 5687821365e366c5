"""Native tools that browsers call."""

import asyncio
from collections.abc import AsyncIterator

from netmesh import current_caller, tool

running = {"waits": 0, "counted": 0}


@tool
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
async def whoami() -> dict[str, str]:
    """Say who is calling."""
    caller = current_caller()
    return {"browser": caller.guest.key.hex(), "anchor": caller.anchor.hex(), "name": caller.name}


@tool
async def wait() -> None:
    """Run until cancelled."""
    running["waits"] += 1
    try:
        await asyncio.Event().wait()
    finally:
        running["waits"] -= 1


@tool
async def state() -> dict[str, int]:
    """Say what is running."""
    return running


@tool
async def count(to: int, large_every: int = 0) -> AsyncIterator[str]:
    """Yield numbers, some of them padded to be large."""
    for number in range(to):
        running["counted"] = number
        yield str(number).ljust(200_000 if large_every and number % large_every == 0 else 0)


@tool
async def pieces(sizes: list[int]) -> AsyncIterator[str]:
    """Yield texts of these sizes."""
    for size in sizes:
        yield "x" * size
