"""Markdown on stdout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import floor, log10

from loadtests.bench.trials import Outcome, Trial


def heading(title: str, text: str) -> None:
    print(f"## {title}\n\n{text}\n", flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    print(*lines, sep="\n", end="\n\n", flush=True)


def number(value: float) -> str:
    """Three significant digits, which is more than the runs agree on."""
    places = 2 - floor(log10(value)) if value else 0
    return f"{round(value, places):,.{max(places, 0)}f}"


def verdict(holds: bool) -> str:
    return "holds" if holds else "**MISSED**"


@dataclass(frozen=True)
class Figure:
    """A field of `Sample`, and how it is shown."""

    field: str
    unit: str
    scale: float = 1

    def show(self, value: float) -> str:
        return f"{number(value * self.scale)} {self.unit}"

    def cell(self, outcome: Outcome) -> str:
        value, problems = outcome.median(self.field), outcome.problems
        if value is None:
            return "times out" if all("timed out" in each for each in problems) else "fails"
        note = f" ({len(problems)} of {len(outcome.samples)} runs failed)" if problems else ""
        return self.show(value) + note


CALL_RATE = Figure("rate", "calls/s")
P50, P99 = Figure("p50", "µs", 1e6), Figure("p99", "µs", 1e6)


def bandwidth(size: int) -> Figure:
    return Figure("rate", "MB/s", size / 1e6)


def problems(outcomes: dict[Trial, Outcome]) -> None:
    """List each run that failed."""
    lines = [
        f"- {trial}: {problem}"
        for trial, outcome in outcomes.items()
        for problem in outcome.problems
    ]
    if lines:
        print("Failed runs:\n", *lines, sep="\n", end="\n\n", flush=True)
