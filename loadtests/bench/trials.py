"""Runs contenders in pairs of new processes, in turn, and keeps count of what failed."""

import statistics
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple, dataclass, field
from pathlib import Path

from loadtests.bench.job import Job
from loadtests.bench.meter import Sample
from loadtests.bench.network import Loss
from loadtests.bench.processes import STARTUP, ChildError, started
from loadtests.bench.workload import Workload


@dataclass(frozen=True)
class Contender:
    name: str
    adapter: str
    options: tuple[str, ...] = ()
    ours: bool = False
    """Whether its failure is the benchmark's."""


NETMESH = Contender("netmesh", "netmesh_sdk", ours=True)
GRPC = Contender("grpc.aio, TLS", "grpc_tls")


@dataclass(frozen=True)
class Trial:
    contender: Contender
    workload: Workload
    loss: int = 0
    """Percent."""

    def __str__(self) -> str:
        load = self.workload
        sizes = f"{load.request_size:,} B out, {load.reply_size:,} B back"
        loss = f", {self.loss}% loss" if self.loss else ""
        return f"{self.contender.name} ({sizes}, {load.in_flight} in flight{loss})"


@dataclass
class Outcome:
    """Every run of one trial."""

    loss: Loss
    samples: list[Sample] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        return [sample.problem for sample in self.samples if sample.problem]

    def median(self, figure: str) -> float | None:
        """Over the runs in which every call succeeded. None if there were none."""
        values = [getattr(sample, figure) for sample in self.samples if not sample.problem]
        return statistics.median(values) if values else None


@dataclass
class Bench:
    peers: Path
    """The directory of the peers' programs."""
    quick: bool
    failures: list[str] = field(default_factory=list)
    """Our own calls that failed or were wrong."""

    @property
    def runs(self) -> int:
        return 1 if self.quick else 3

    def compare(
        self, trials: Iterable[Trial], seconds: float = 1, grace: float = 3
    ) -> dict[Trial, Outcome]:
        """Interleave the runs, so that a slow spell of the machine falls on all alike."""
        outcomes = {trial: Outcome(Loss(trial.loss)) for trial in trials}
        # Trials that are compared with each other run next to each other.
        order = sorted(outcomes, key=lambda trial: (trial.loss, astuple(trial.workload)))
        for _ in range(self.runs):
            for trial in order:
                outcome = outcomes[trial]
                fault = outcome.loss.applied() if trial.loss else nullcontext()
                outcome.samples.append(self.once(trial, seconds, grace, fault))
        return outcomes

    def once(
        self, trial: Trial, seconds: float, grace: float, during: AbstractContextManager[None]
    ) -> Sample:
        """`during` spans the measuring, and not the warm-up."""
        sample = self._run(self._job(trial, seconds / 3 if self.quick else seconds, grace), during)
        if sample.problem and trial.contender.ours:
            self.failures.append(f"{trial}: {sample.problem}")
        return sample

    def _job(self, trial: Trial, seconds: float, grace: float) -> Job:
        adapter, options = trial.contender.adapter, list(trial.contender.options)
        warm_up = 0.1 if self.quick else 0.3
        return Job(adapter, options, trial.workload, warm_up, seconds, grace, str(self.peers))

    def _run(self, job: Job, fault: AbstractContextManager[None]) -> Sample:
        # The raw MCP host needs our environment, whichever bridge it starts.
        here = job.adapter.startswith(("netmesh_", "mcp_"))
        python = sys.executable if here else self.peers / "python"
        worker = [python, "-m", "loadtests.bench.worker", job.encode()]
        try:
            with (
                started(worker, group=True) as server,
                started([*worker, server.receive()], group=True) as client,
            ):
                warm_up = Sample(**client.receive(STARTUP + job.grace))
                if warm_up.problem:
                    return Sample(problem=f"{warm_up.problem} (while warming up)")
                with fault:
                    client.send("measure")
                    return Sample(**client.receive(job.seconds + job.grace + 5))
        except (ChildError, BrokenPipeError) as error:
            return Sample(problem=str(error))
