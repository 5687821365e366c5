"""A table of contenders by measures, and our ratio to the best rival in each."""

from collections.abc import Sequence
from dataclasses import dataclass

from loadtests.bench import report
from loadtests.bench.report import Figure
from loadtests.bench.trials import Contender, Outcome, Trial
from loadtests.bench.workload import Workload


@dataclass(frozen=True)
class Measure:
    title: str
    workload: Workload
    figure: Figure
    required: float | None = None
    """The bound on our figure divided by the best rival's."""

    @property
    def is_rate(self) -> bool:
        return self.figure.field == "rate"


def show(
    outcomes: dict[Trial, Outcome],
    measures: Sequence[Measure],
    ours: Contender,
    rivals: Sequence[Contender],
) -> None:
    def cell(contender: Contender, measure: Measure) -> str:
        outcome = outcomes.get(Trial(contender, measure.workload))
        return measure.figure.cell(outcome) if outcome else "not run"

    contenders = dict.fromkeys(trial.contender for trial in outcomes)
    report.table(
        ["", *(measure.title for measure in measures)],
        ([each.name, *(cell(each, measure) for measure in measures)] for each in contenders),
    )
    report.table(
        ["Measure", "Against", "Ours / theirs", "Required now", "Verdict"],
        ([measure.title, *_judge(outcomes, measure, ours, rivals)] for measure in measures),
    )
    report.problems(outcomes)


def _judge(
    outcomes: dict[Trial, Outcome], measure: Measure, ours: Contender, rivals: Sequence[Contender]
) -> list[str]:
    figures = {
        trial.contender: value
        for trial, outcome in outcomes.items()
        if trial.workload == measure.workload and (value := outcome.median(measure.figure.field))
    }
    bound = "at least" if measure.is_rate else "at most"
    required = f"{bound} {measure.required:g}x" if measure.required else ""
    if outcomes[Trial(ours, measure.workload)].problems:
        return ["", "our calls failed", required, report.verdict(False)]
    if not (finishers := [rival for rival in rivals if rival in figures]):
        return ["no rival has a figure", "", required, "not shown"]
    best = (max if measure.is_rate else min)(finishers, key=figures.__getitem__)
    ratio = figures[ours] / figures[best]
    if measure.required is None:
        return [best.name, f"{ratio:.2f}x", "", ""]
    holds = ratio >= measure.required if measure.is_rate else ratio <= measure.required
    return [best.name, f"{ratio:.2f}x", required, report.verdict(holds)]
