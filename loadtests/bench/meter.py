"""The measuring loops: one meter, and a driver for each way in which a library takes calls.

A driver keeps `in_flight` calls open until the meter's time is up. No call has a deadline of its
own, since a timer costs some libraries more than others; the driver gives up on them all at once.
"""

import asyncio
import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import perf_counter

from loadtests.bench.workload import Workload

Done = Callable[[bytes | Exception], None]


@dataclass(frozen=True)
class Sample:
    """One run. Times are in seconds, and cover only the calls that succeeded."""

    started: int = 0
    succeeded: int = 0
    rate: float = 0
    p50: float = 0
    p99: float = 0
    problem: str | None = None


class Meter:
    """Safe to share between threads: each change is one operation on a list or an iterator."""

    def __init__(self, workload: Workload, seconds: float, grace: float) -> None:
        self.in_flight = workload.in_flight
        self.patience = seconds + grace
        self._exchanges = itertools.cycle(workload.exchanges())
        self._started = itertools.count()
        self._times: list[float] = []
        self._problem: str | None = None
        self._opened = perf_counter()
        self._closes = self._last_reply = self._opened + seconds

    def begin(self) -> tuple[bytes, bytes, float]:
        """The next request, its right reply, and the time."""
        next(self._started)
        request, expected = next(self._exchanges)
        return request, expected, perf_counter()

    def end(self, reply: bytes | Exception, expected: bytes, began: float) -> bool:
        """Record an outcome, and say whether to make another call."""
        now = perf_counter()
        if reply != expected:
            failed = isinstance(reply, Exception)
            self._problem = repr(reply)[:300] if failed else f"wrong reply: {reply[:200]!r}"
            return False
        self._times.append(now - began)
        if now < self._closes:
            return True
        self._last_reply = now
        return False

    def sample(self) -> Sample:
        started, times = next(self._started), sorted(self._times)
        problem = self._problem
        if problem is None and len(times) < started:
            problem = f"timed out: {started - len(times)} of {started} calls had no reply"
        if not times:
            return Sample(started, problem=problem)
        rate = len(times) / (self._last_reply - self._opened)
        p50, p99 = (times[len(times) * percent // 100] for percent in (50, 99))
        return Sample(started, len(times), rate, p50, p99, problem)


Driver = Callable[[Meter], Awaitable[None]]
_Lane = Callable[[Meter, Callable[[], None]], None]


def awaiting(call: Callable[[bytes], Awaitable[bytes]]) -> Driver:
    """A task for each call in flight."""

    async def lane(meter: Meter) -> None:
        while True:
            request, expected, began = meter.begin()
            try:
                reply = await call(request)
            except Exception as error:
                reply = error
            if not meter.end(reply, expected, began):
                return

    return _side_by_side(lane)


def blocking(call: Callable[[bytes], bytes]) -> Driver:
    """A thread for each call in flight."""

    def lane(meter: Meter, finish: Callable[[], None]) -> None:
        while True:
            request, expected, began = meter.begin()
            try:
                reply = call(request)
            except Exception as error:
                reply = error
            if not meter.end(reply, expected, began):
                return finish()

    return _on_threads(lane)


def pipelined(send: Callable[[bytes], Callable[[], bytes | Exception]]) -> Driver:
    """One thread sends every call and waits for the oldest. `send` returns the way to wait."""

    def lane(meter: Meter, finish: Callable[[], None]) -> None:
        def begin() -> tuple[Callable[[], bytes | Exception], bytes, float]:
            request, expected, began = meter.begin()
            return send(request), expected, began

        calls = deque(begin() for _ in range(meter.in_flight))
        while calls:
            wait, expected, began = calls.popleft()
            if meter.end(wait(), expected, began):
                calls.append(begin())
        finish()

    return _on_threads(lane, lanes=1)


def calling_back(submit: Callable[[bytes, Done], None]) -> Driver:
    """Each reply's callback submits the next call, on whichever thread it runs."""

    def lane(meter: Meter, finish: Callable[[], None]) -> None:
        request, expected, began = meter.begin()

        def done(reply: bytes | Exception) -> None:
            if meter.end(reply, expected, began):
                lane(meter, finish)
            else:
                finish()

        submit(request, done)

    return _off_loop(lane)


def _on_threads(lane: _Lane, lanes: int | None = None) -> Driver:
    def start_lane(meter: Meter, finish: Callable[[], None]) -> None:
        threading.Thread(target=lane, args=(meter, finish), daemon=True).start()

    return _off_loop(start_lane, lanes)


def _off_loop(start_lane: _Lane, lanes: int | None = None) -> Driver:
    async def lane(meter: Meter) -> None:
        loop, finished = asyncio.get_running_loop(), asyncio.Event()
        start_lane(meter, lambda: loop.call_soon_threadsafe(finished.set))
        await finished.wait()

    return _side_by_side(lane, lanes)


def _side_by_side(lane: Callable[[Meter], Awaitable[None]], lanes: int | None = None) -> Driver:
    async def drive(meter: Meter) -> None:
        running = asyncio.gather(*(lane(meter) for _ in range(lanes or meter.in_flight)))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(running, meter.patience)

    return drive
