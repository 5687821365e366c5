"""How many calls one service should have running, judged only by how long they take.

A handler may wait for something that we cannot see: a lock, a pool, a thread, another process.
Slowness proves nothing, and a service has no limit until its calls behave like a queue: step after
step, more are running and even the quickest takes longer. Little's law then gives the rate at which
that queue drains, and the limit is what this rate clears in a few times an unqueued call's time.
"""

from math import inf

FLOOR = 3
"""So few calls do not queue to speak of: however long they take is what the work takes."""

_WINDOW = 0.025
_STEP = 1.15
_STEPS_THAT_PROVE_A_QUEUE = 4
_FEWEST_IN_A_QUEUE = 32
_SLOWDOWN, _MARGIN = 3, 0.05
_MEMORY = 16
"""The means follow about this many calls."""
_SETTLED = 128
"""Until so many calls have ended, they are mostly the quick ones."""


class Limiter:
    """One is made for each busy spell of a service, so the defaults are on the class."""

    running = 0
    limit = inf
    seconds = _crowd = 0.0
    """The means of a call's time, and of how many were running when it began."""
    _unqueued = _window_ends = 0.0
    _samples = _unqueued_samples = _steps = 0
    _quickest = _step_seconds = _step_crowd = inf

    def note(self, seconds: float, crowd: int, now: float, was_stopped: bool) -> None:
        """A call has ended, after `seconds`. `crowd` were running when it began."""
        if not was_stopped:
            self._learn(seconds, crowd)
        elif self.limit < inf and seconds > min(self._allowed, self.seconds / 2):
            self._crowd -= self._crowd / _MEMORY  # It took a place and got nothing done.
        if self.limit < inf:
            self._set_limit()
        elif not was_stopped:
            self._watch(seconds, now)

    def lift(self) -> None:
        self.limit, self._steps = inf, 0
        self._step_seconds = self._step_crowd = inf

    @property
    def _allowed(self) -> float:
        return _SLOWDOWN * self._unqueued + _MARGIN

    def _learn(self, seconds: float, crowd: int) -> None:
        self._samples += 1
        weight = min(self._samples, _MEMORY)
        self.seconds += (seconds - self.seconds) / weight
        self._crowd += (crowd - self._crowd) / weight
        if crowd <= FLOOR:
            self._unqueued_samples += 1
            self._unqueued += (seconds - self._unqueued) / min(self._unqueued_samples, FLOOR)
        elif self._samples > _SETTLED and self.seconds < self._unqueued:
            self._unqueued = self.seconds

    def _watch(self, seconds: float, now: float) -> None:
        if seconds < self._quickest:
            self._quickest = seconds
        if now < self._window_ends:
            return
        quickest, crowd = self._quickest, self._crowd
        self._window_ends, self._quickest = now + _WINDOW, inf
        if quickest > self._step_seconds * _STEP and crowd > self._step_crowd * _STEP:
            self._steps += 1
        elif quickest * _STEP < self._step_seconds or crowd * _STEP < self._step_crowd:
            self._steps = 0
        else:
            return
        self._step_seconds, self._step_crowd = quickest, crowd
        is_long = self.running >= _FEWEST_IN_A_QUEUE and quickest > self._allowed
        if is_long and self._steps >= _STEPS_THAT_PROVE_A_QUEUE and self._unqueued_samples:
            self._set_limit()

    def _set_limit(self) -> None:
        self.limit = max(FLOOR, self._allowed * self._crowd / max(self.seconds, 1e-6))
