"""Providers of about 400 calls a second (`overload KIND`), and callers that do not wait."""

import asyncio
import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import uvloop

from loadtests.bench.keys import PSK
from netmesh import Access, Mesh, RpcError, Status

SERVICE = "work"
COST = 0.0025
"""Seconds that a call takes of the provider's whole capacity."""

_POOL, _THREADS = 8, 64


@dataclass
class Outcomes:
    """Of the calls that ended within the measured time."""

    seconds: float
    statuses: Counter[int] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return self.statuses[Status.OK] / self.seconds

    @property
    def median(self) -> float:
        return statistics.median(self.latencies or [0])

    def share(self, status: int) -> float:
        return self.statuses[status] / max(self.statuses.total(), 1)


async def offer(
    call: Callable[[], Awaitable[object]], rate: float, warm_up: float, seconds: float
) -> Outcomes:
    """Start calls at `rate`, whatever becomes of the earlier ones."""
    clock, outcomes, calls = asyncio.get_running_loop().time, Outcomes(seconds), set()
    began, sent = clock(), 0

    async def one() -> None:
        started, status = clock(), Status.OK
        try:
            await call()
        except RpcError as error:
            status = error.status
        if clock() - began > warm_up:
            outcomes.statuses[status] += 1
            outcomes.latencies += [] if status else [clock() - started]

    async with asyncio.TaskGroup() as group:
        while (elapsed := clock() - began) < warm_up + seconds:
            while sent <= elapsed * rate:
                sent += 1
                calls.add(task := group.create_task(one()))
                task.add_done_callback(calls.discard)
            await asyncio.sleep(max(1 / rate, 0.002))
        for task in calls:
            task.cancel()
    return outcomes


async def _wait(pool: asyncio.Semaphore, request: bytes) -> bytes:
    async with pool:
        return await asyncio.sleep(_POOL * COST, request)


async def _compute(request: bytes) -> bytes:
    until = time.thread_time() + COST
    while time.thread_time() < until:
        pass
    return request


async def _wait_and_compute(request: bytes) -> bytes:
    return await _compute(await asyncio.sleep(0.001, request))


def _block(request: bytes) -> bytes:
    time.sleep(_THREADS * COST)
    return request


async def _serve(kind: str) -> None:
    async with Mesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        handlers = {
            "pool": partial(_wait, asyncio.Semaphore(_POOL)),
            "cpu": _compute,
            "mixed": _wait_and_compute,
            "threads": partial(mesh.workers.run, _block),
        }
        mesh.serve(SERVICE, handlers[kind], access=Access.PUBLIC)
        print(json.dumps(str(mesh.contact)), flush=True)
        await asyncio.to_thread(sys.stdin.readline)


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
