"""Calls through a real relay, against the same calls made directly."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loadtests.bench import deployment, network, report
from loadtests.bench.comparison import Measure
from loadtests.bench.trials import Bench, Contender, Outcome, Trial
from loadtests.bench.workload import MB, Workload

PACKAGES = {"nft": "nftables"}

_REQUIRED = 0.4
_BULK = Workload(4, reply_size=MB)
_MEASURES = [
    Measure("64 B, 64 in flight", Workload(64), report.CALL_RATE),
    Measure("64 B, one at a time", Workload(1), report.CALL_RATE),
    Measure("1 MB replies, 4 in flight", _BULK, report.bandwidth(MB)),
]
_NO_QUOTA = ("--max-mib-per-second", "1000000")

_RELAY, _OPERATOR = "127.0.0.2", "127.0.0.3"
_SUBNETS = {"direct": "127.0.1", "relay": "127.0.2", "relay_tcp": "127.0.3"}
_WALLS = [
    # The operator is a relay too, so it is put out of reach of all but the real one.
    f"ip daddr {_OPERATOR} ip saddr != {{ {_RELAY}, {_OPERATOR} }}",
    f"ip saddr {_SUBNETS['relay']}.0/24 ip daddr != {_RELAY}",
    f"ip saddr {_SUBNETS['relay_tcp']}.0/24 meta l4proto udp",
]
_TITLES = {"direct": "direct", "relay": "UDP relay", "relay_tcp": "TCP relay"}


def run(bench: Bench) -> None:
    report.heading(
        "Relayed calls",
        "Two joined devices and a `relay serve`, with nftables closing every better path. Rows "
        "with no quota lift the relay's `--max-mib-per-second` from its default.",
    )
    with ExitStack() as stack:
        stack.enter_context(network.dropping(_WALLS))
        usual, lifted = stack.enter_context(_mesh()), stack.enter_context(_mesh(*_NO_QUOTA))
        direct, *relayed = (_contender(usual, path) for path in _SUBNETS)
        unlimited = [_contender(lifted, path, ", no quota") for path in ("relay", "relay_tcp")]
        trials = [Trial(each, m.workload) for each in (direct, *relayed) for m in _MEASURES]
        outcomes = bench.compare([*trials, *(Trial(each, _BULK) for each in unlimited)])
    rows = [
        [measure.title, trial.contender.name, measure.figure.cell(outcome), *judged]
        for measure in _MEASURES
        for trial, outcome in outcomes.items()
        if trial.workload == measure.workload
        for judged in [_judge(outcome, outcomes[Trial(direct, trial.workload)])]
    ]
    report.table(["Measure", "Path", "Rate", "Of direct", f"At least {_REQUIRED:.0%}"], rows)
    report.problems(outcomes)


@contextmanager
def _mesh(*relay_flags: str) -> Iterator[str]:
    """Yields a token."""
    with deployment.relay(_RELAY, *relay_flags) as (_, relay):
        operator = deployment.Operator(_OPERATOR, "--relay", relay)
        with operator.running():
            yield operator.invite(uses=100)


def _contender(token: str, path: str, note: str = "") -> Contender:
    options = (token, _SUBNETS[path], path)
    return Contender(_TITLES[path] + note, "netmesh_joined", options, ours=True)


def _judge(outcome: Outcome, direct: Outcome) -> list[str]:
    if outcome is direct:
        return ["", ""]
    if outcome.problems or direct.problems:
        return ["calls failed", report.verdict(False)]
    share = outcome.median("rate") / direct.median("rate")
    return [f"{share:.1%}", report.verdict(share >= _REQUIRED)]
