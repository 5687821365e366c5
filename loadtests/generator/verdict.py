"""The verdict on a run: its thresholds, its summary, and every reason why it failed."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from locust.stats import RequestStats, StatsEntry

from loadtests.generator.options import positive


class _Measure(NamedTuple):
    flag: str
    label: str
    of: Callable[[StatsEntry], float]

    def limit(self, options: Namespace) -> float | None:
        return getattr(options, self.flag.removeprefix("--").replace("-", "_"))

    def meets(self, limit: float, entry: StatsEntry) -> bool:
        return self.of(entry) >= limit if self.flag.startswith("--min") else self.of(entry) <= limit


def _percentile(percent: int) -> _Measure:
    return _Measure(
        f"--max-p{percent}",
        f"ms at p{percent}",
        lambda entry: entry.get_response_time_percentile(percent / 100),
    )


_MEASURES = (
    _Measure("--min-rps", "requests/s", lambda entry: entry.total_rps),
    _Measure("--min-mbps", "MB/s", lambda entry: entry.total_rps * entry.avg_content_length / 1e6),
    *map(_percentile, (50, 95, 99)),
)


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "netmesh: thresholds, which each line of the report must meet"
    )
    for measure in _MEASURES:
        group.add_argument(measure.flag, type=positive, metavar="N", help=f"In {measure.label}.")


def summary(stats: RequestStats) -> Iterator[str]:
    """Locust's own tables show whole milliseconds, and no throughput."""
    for entry in _entries(stats):
        figures = (f"{_figure(measure.of(entry))} {measure.label}" for measure in _MEASURES)
        yield f"{_title(entry)}: {', '.join(figures)}"


def problems(stats: RequestStats, kinds: Iterable[str], options: Namespace) -> Iterator[str]:
    """`kinds` are the types of request that the run was meant to make."""
    entries = _entries(stats)
    for kind in sorted(set(kinds) - {entry.method for entry in entries}):
        yield f"no {kind} request was made; give the run more --users or more --run-time"
    for entry in entries:
        if entry.num_failures:
            yield f"{_title(entry)}: {entry.num_failures} of {entry.num_requests} requests failed"
        for measure in _MEASURES:
            limit = measure.limit(options)
            if limit is not None and not measure.meets(limit, entry):
                measured = f"{_figure(measure.of(entry))} {measure.label}"
                yield f"{_title(entry)}: {measured} misses {measure.flag} {limit:g}"


def _entries(stats: RequestStats) -> list[StatsEntry]:
    return sorted((entry for entry in stats.entries.values() if entry.num_requests), key=_title)


def _title(entry: StatsEntry) -> str:
    return f"{entry.method} {entry.name}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
