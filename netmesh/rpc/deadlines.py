"""The deadlines of calls in progress, on one timer."""

from collections.abc import Callable

from netmesh.transport.alarm import Alarm
from netmesh.transport.driver import Driver

_SWEEP_INTERVAL = 0.005
"""A sweep reads every deadline, so sweeps are at least this far apart."""


class Deadlines:
    def __init__(self, driver: Driver, expired: Callable[[int], None]) -> None:
        self._times: dict[int, float] = {}
        self._clock = driver.clock
        self._expired = expired
        self._alarm = Alarm(driver.loop, driver.clock, self._sweep)

    def add(self, call: int, timeout: float) -> None:
        when = self._times[call] = self._clock() + timeout
        self._alarm.ring_by(when)

    def discard(self, call: int) -> None:
        self._times.pop(call, None)

    def close(self) -> None:
        self._times.clear()
        self._alarm.cancel()

    def _sweep(self) -> None:
        now = self._clock()
        for call in [call for call, when in self._times.items() if when <= now]:
            self.discard(call)
            self._expired(call)
        if self._times:
            self._alarm.ring_by(max(min(self._times.values()), now + _SWEEP_INTERVAL))
