"""How many calls one service should have running, judged only by how they end.

A handler may wait for something that we cannot see: a lock, a pool, a thread, another process.
Slowness proves nothing, and a service has no limit until its calls behave like a queue: step after
step, more are running and even the quickest takes longer; or most time out, and the rest nearly do.

The limit is then the number of calls that it answers in a few times an unqueued call's time. By
Little's law that is how long a call will take. If nothing queues, the limit grows by that factor.
"""

from math import exp, inf

FLOOR = 3
"""So few calls do not queue to speak of: however long they take is what the work takes."""

_QUICK = 0.005
"""A call that takes less has not queued, and is spared the rest of the arithmetic."""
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
    _answered = _noted_at = 0.0
    """Answers, each fading over the time that a call is allowed."""
    _unqueued = _window_ends = _step_at = 0.0
    _samples = _unqueued_samples = _steps = _late = _wasted = 0
    _stopped_after = _quickest = _step_seconds = _step_crowd = inf

    def note(self, seconds: float, crowd: int, now: float, was_stopped: bool) -> None:
        """A call has ended, after `seconds`. `crowd` were running when it began."""
        if seconds < _QUICK and crowd > FLOOR and self.limit == inf:
            self._quickest = seconds
            return
        allowed = _SLOWDOWN * self._unqueued + _MARGIN
        self._answered *= exp((self._noted_at - now) / allowed)
        self._noted_at = now
        if was_stopped:
            self._wasted += 1
            self._stopped_after = seconds
            if self.limit < inf and self.seconds / 2 < seconds < allowed:
                self._unqueued -= self._unqueued / _MEMORY  # Callers do not wait that long.
        else:
            self._answered += 1
            self._learn(seconds, crowd)
        if self.limit < inf or (not was_stopped and self._shows_a_queue(seconds, allowed, now)):
            self.limit = max(FLOOR, self._answered + 1)

    def lift(self) -> None:
        self.limit = self._step_seconds = inf
        self._steps = self._late = self._wasted = 0

    def _learn(self, seconds: float, crowd: int) -> None:
        self._samples += 1
        weight = min(self._samples, _MEMORY)
        self.seconds += (seconds - self.seconds) / weight
        self._crowd += (crowd - self._crowd) / weight
        # Later calls can slow an earlier one, as when they share a core.
        was_alone = self._unqueued_samples < FLOOR or self.running <= FLOOR
        if crowd <= FLOOR and (was_alone or seconds < self._unqueued):
            self._unqueued_samples += 1
            self._unqueued += (seconds - self._unqueued) / min(self._unqueued_samples, FLOOR)
        elif self._samples > _SETTLED and self.seconds < self._unqueued:
            self._unqueued = self.seconds
        elif self.limit < inf and seconds < self._unqueued < self.seconds / (_SLOWDOWN - 0.5):
            self._unqueued += self._unqueued / _MEMORY  # Slow on average, yet nothing queues.

    def _shows_a_queue(self, seconds: float, allowed: float, now: float) -> bool:
        if seconds > self._stopped_after / 2:
            self._late += 1
        else:
            self._late = self._wasted = 0
        if seconds < self._quickest:
            self._quickest = seconds
        if now < self._window_ends:
            return False
        quickest = self._quickest
        self._window_ends, self._quickest = now + _WINDOW, inf
        self._count_steps(quickest, now)
        is_long = self.running >= _FEWEST_IN_A_QUEUE and quickest > allowed
        is_proven = self._steps >= _STEPS_THAT_PROVE_A_QUEUE or self._wasted > self._late >= _MEMORY
        return is_long and is_proven and self._unqueued_samples > 0

    def _count_steps(self, quickest: float, now: float) -> None:
        """The count starts again if the delay falls, jumps or stays as it is."""
        before, passed = self._step_seconds, now - self._step_at
        if not before / 2 < quickest < 2 * (before + passed) or passed > 2 * quickest + _WINDOW:
            self._steps = 0
        elif quickest > before * _STEP and self._crowd > self._step_crowd * _STEP:
            self._steps += 1
        else:
            return
        self._step_seconds, self._step_crowd, self._step_at = quickest, self._crowd, now
