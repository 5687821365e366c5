"""Outcomes, on their way into locust's statistics.

Locust's `request` event costs about as much as a small call does, and rounds to whole
milliseconds. So successes are merged in batches, as a worker's report is, and keep two significant
digits. Failures take the event.
"""

import math
import time
from bisect import bisect_right

from locust.env import Environment
from locust.stats import StatsEntry


class Row:
    """The successes of one line of the report since the last flush."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.reply_bytes = 0


class Tally:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._rows: dict[tuple[str, str], Row] = {}

    def row(self, kind: str, name: str) -> Row:
        return self._rows.setdefault((kind, name), Row())

    def fail(self, kind: str, name: str, seconds: float, reason: str) -> None:
        self._environment.events.request.fire(
            request_type=kind,
            name=name,
            response_time=seconds * 1000,
            response_length=0,
            exception=reason,
            context={},
        )

    def flush(self) -> None:
        stats = self._environment.stats
        for (kind, name), row in self._rows.items():
            if row.seconds:
                batch = StatsEntry(stats, name, kind)
                _fill(batch, sorted(row.seconds), row.reply_bytes)
                stats.get(name, kind).extend(batch)
                stats.total.extend(batch)
                row.seconds.clear()
                row.reply_bytes = 0


def _fill(batch: StatsEntry, seconds: list[float], reply_bytes: int) -> None:
    now = time.time()
    batch.last_request_timestamp = now
    batch.num_requests = batch.num_reqs_per_sec[int(now)] = len(seconds)
    batch.total_content_length = reply_bytes
    batch.total_response_time = sum(seconds) * 1000
    batch.min_response_time, batch.max_response_time = seconds[0] * 1000, seconds[-1] * 1000
    start = 0
    while start < len(seconds):
        edge = _round_up(seconds[start] * 1000)
        end = bisect_right(seconds, edge / 1000, start + 1)
        batch.response_times[edge] += end - start
        start = end


def _round_up(milliseconds: float) -> float:
    """To two significant digits. Upwards, so that rounding never meets a threshold."""
    digits = 1 - math.floor(math.log10(max(milliseconds, 0.001)))
    return round(math.ceil(milliseconds * 10**digits) / 10**digits, digits)
