"""How soon a commit takes effect, what the reads cost as things grow, and what callers pay."""

import json
import statistics
import sys
import timeit
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from loadtests.bench import crowd, deployment, report
from loadtests.bench.keys import NET_MESH
from loadtests.bench.processes import ChildError, output_of, started
from loadtests.bench.trials import Bench, Contender, Trial
from loadtests.bench.workload import Workload
from netmesh.node.control import NodeControl
from netmesh.store.audit_log import AuditLog, Entry
from netmesh.store.state_dir import StateDir

_NODES = (sys.executable, "-m", "loadtests.bench.supervised")
_READS = {
    "no filter": {},
    "--by-operator, with no match": {"by_operator": 8},
    "--force-only": {"force_only": True},
    "--end-ms, the oldest": {"end_ms": 100},
}
_REPEATS, _COMMITS, _ROUNDS = 101, 5, 2
_BATCH = 10_000
_NOISE = 1.5


def run(bench: Bench) -> None:
    report.heading(
        "Live operations",
        "One `up --enroll`. A commit is the whole run of `net-mesh admin cordon`, whose end "
        "follows the node's confirmation. A read is timed over the control socket. Medians.",
    )
    _members((10, 100) if bench.quick else (100, 1_000))
    _audit((100, 10_000) if bench.quick else (100, 1_000_000))
    _calls(bench)


def _members(sizes: tuple[int, int]) -> None:
    operator, rows = deployment.Operator("127.0.0.1"), []
    with (
        operator.running(),
        deployment.memory_directory() as states,
        started([*_NODES, operator.invite(sizes[-1]), states]) as nodes,
    ):

        def cordon() -> None:
            node = next(fresh)
            output_of(NET_MESH, "admin", "cordon", str(node), "--state-dir", operator.directory)
            if not crowd.ask(nodes, "is_cordoned", node):
                raise ChildError("a commit returned before its node was cordoned")

        for size in sizes:
            fresh = reversed(crowd.ask(nodes, "grow", size))
            [commit] = _medians(_COMMITS, cordon)
            [status] = _medians(_REPEATS, _read(operator.directory, "status"))
            holds = report.verdict(commit < 1 and status < 0.1)
            rows.append([f"{size:,}", _ms(commit), _ms(status), holds])
    report.table(["Members", "A commit", "`snapshot status`", "Under 1 s and 100 ms"], rows)


def _audit(sizes: tuple[int, int]) -> None:
    operators, rows = [deployment.Operator("127.0.0.1") for _ in sizes], []
    for operator, size in zip(operators, sizes, strict=True):
        with closing(AuditLog(StateDir(operator.directory).audit_path)) as log, log.transaction():
            for start in range(0, size, _BATCH):
                numbers = range(start + 1, min(start + _BATCH, size) + 1)
                log.extend(
                    Entry(n, {"kind": "cordon", "node": n}, [7], forced=n <= 100) for n in numbers
                )
    with operators[0].running(), operators[1].running():
        for title, wanted in _READS.items():
            reads = (_read(each.directory, "audit", wanted=wanted, limit=100) for each in operators)
            short, long = _medians(_REPEATS, *reads)
            rows.append([title, _ms(short), _ms(long), report.verdict(long < _NOISE * short)])
    header = ["`audit recent`", *(f"{size:,} rows" for size in sizes), f"Within {_NOISE:g} times"]
    report.table(header, rows)


def _calls(bench: Bench) -> None:
    operator, costs = deployment.Operator("127.0.0.1"), []
    with operator.running():
        own = "--state-dir", operator.directory
        (content := operator.directory / "content").write_bytes(bytes(1000))
        ref = json.loads(output_of(NET_MESH, "transfer", "send-blob", content, *own))["blob_ref"]
        output_of(NET_MESH, "transfer", "keep", ref, "--copies", "16", "--anywhere", *own)
        options = operator.invite(200), "127.0.1", "direct"
        plain, supervised = (
            Trial(
                Contender(f"netmesh, {name}", f"netmesh_{name}", options, ours=True), Workload(64)
            )
            for name in ("joined", "supervised")
        )
        for number in range(_ROUNDS):
            order = [plain, supervised] if number % 2 else [supervised, plain]
            report.problems(outcomes := bench.compare(order, seconds=0.6))
            pairs = zip(outcomes[plain].samples, outcomes[supervised].samples, strict=True)
            costs += [1 - after.rate / before.rate for before, after in pairs if before.rate]
    low, cost, high = statistics.quantiles(costs)
    row = [f"{cost:.1%}", f"{low:.1%} to {high:.1%}", str(len(costs)), report.verdict(cost < 0.05)]
    report.table(["Supervision's cost in 64 B calls/s", "Quartiles", "Pairs", "Under 5%"], [row])


def _read(directory: Path, operation: str, **arguments: object) -> Callable[[], object]:
    ask = NodeControl(directory).ask
    return partial(ask, "operate", operation=operation, arguments=arguments, node=None)


def _medians(repeats: int, *works: Callable[[], object]) -> list[float]:
    """They take turns, so that the machine's moods touch all alike."""
    turns = [[timeit.timeit(work, number=1) for work in works] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def _ms(seconds: float) -> str:
    return f"{report.number(seconds * 1000)} ms"
