"""Where a node's admitted calls wait while it has more than it can do.

A call waits if handlers have held the event loop for too long, or if its service is at its limit.
Callers take turns. A call that waits has not run, so it can be shed and safely repeated.
"""

from collections import OrderedDict
from math import inf
from typing import Protocol

from netmesh.rpc.limiter import Limiter
from netmesh.transport.alarm import Alarm
from netmesh.transport.driver import Driver

TURN = 0.01
"""Seconds for which handlers may hold the loop before the socket is read again."""
PATIENCE = 2.0
ALWAYS_SEATED = 64
"""Past so many of one caller's calls, a new one displaces one that has run out of patience."""

_LIMIT_LIFE = 1.0


class Owner(Protocol):
    def begin(self, call: int) -> None: ...

    def shed(self, call: int) -> None: ...


_Seats = OrderedDict[tuple[Owner, int], float]
"""Calls, each with the time of its arrival."""


class Line(Limiter):
    """One service's calls, running and waiting."""

    lapses_at = inf
    """Only calls that end near the limit keep it up. If none ends, they may be waiting for one
    that the limit holds back."""

    def __init__(self, service: str) -> None:
        self.service = service
        self.callers: dict[bytes, _Seats] = {}
        """In the order of their turns."""


class WaitingRoom:
    def __init__(self, driver: Driver) -> None:
        self.lines: dict[str, Line] = {}
        """Of the services that have a call running or waiting, or a limit."""
        self.spent = 0.0
        """Seconds that handlers have held the loop since they last gave way."""
        self._queued: dict[Line, None] = {}
        self._loop, self._clock = driver.loop, driver.clock
        self._alarm = Alarm(driver.loop, driver.clock, self._lift_limits)
        self._is_woken = False

    def seat(self, service: str, caller: bytes, owner: Owner, call: int) -> None:
        line, now = self._line(service), self._clock()
        if not line.callers:
            self._queued[line] = None
        seats = line.callers.setdefault(caller, OrderedDict())
        seats[owner, call] = now
        (oldest_owner, oldest), since = next(iter(seats.items()))
        if len(seats) > ALWAYS_SEATED and now - since > PATIENCE:
            oldest_owner.shed(oldest)
        self._wake()

    def unseat(self, service: str, caller: bytes, owner: Owner, call: int) -> None:
        line = self.lines[service]
        seats = line.callers[caller]
        del seats[owner, call]
        if not seats:
            del line.callers[caller]
            if not line.callers:
                del self._queued[line]
                self._drop_if_idle(line)

    def enter(self, service: str) -> Line:
        """A handler has begun and is now waiting for something."""
        line = self._line(service)
        line.running += 1
        return line

    def leave(self, line: Line, began: float, crowd: int, was_stopped: bool) -> None:
        line.running -= 1
        if self._drop_if_idle(line):
            return
        now, had_limit = self._clock(), line.limit < inf
        line.note(now - began, crowd, now, was_stopped)
        if line.limit < inf and (line.callers or line.running >= line.limit / 2 or not had_limit):
            self._renew_limit(line, now)
        if line.callers:
            self._wake()

    def _line(self, service: str) -> Line:
        return self.lines.get(service) or self.lines.setdefault(service, Line(service))

    def _wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            self._loop.call_soon(self._take_turns)

    def _take_turns(self) -> None:
        self._is_woken, self.spent = False, 0.0
        while line := next((each for each in self._queued if each.running < each.limit), None):
            if self.spent > TURN:
                self._wake()
                return
            self._queued[line] = self._queued.pop(line)
            caller = next(iter(line.callers))
            seats = line.callers[caller] = line.callers.pop(caller)
            owner, call = next(iter(seats))
            owner.begin(call)

    def _drop_if_idle(self, line: Line) -> bool:
        if line.running or line.callers or line.limit < inf:
            return False
        del self.lines[line.service]
        return True

    def _renew_limit(self, line: Line, now: float) -> None:
        line.lapses_at = now + max(_LIMIT_LIFE, 2 * line.seconds)
        self._alarm.ring_by(line.lapses_at)

    def _lift_limits(self) -> None:
        for line in [each for each in self.lines.values() if each.limit < inf]:
            if line.lapses_at <= self._clock():
                line.lift()
                self._drop_if_idle(line)
                self._wake()
            else:
                self._alarm.ring_by(line.lapses_at)
