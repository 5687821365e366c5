"""A run's counts and its verdict, as text."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from loadtests.soak import ROLES, ROUTES, checks
from loadtests.soak.history import History
from loadtests.soak.records import Outcome
from netmesh.base.limits import MIB

_EXAMPLES = 5
_SLOWEST = 8


def counts(history: History) -> Iterator[str]:
    faults = Counter(blow for outage in history.outages for blow in outage.blows)
    kinds = Counter(blow.rpartition(" ")[0] for blow in faults.elements())
    handshakes = {(each.role, each.life): each.handshakes for each in history.samples}
    yield (
        f"{history.ended - history.began:,.0f} s: {len(history.calls):,} calls, "
        f"{len(history.executions):,} runs, {sum(handshakes.values()):,} handshakes, "
        f"{len(history.evictions)} evictions"
    )
    listed = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
    yield f"{faults.total()} faults, {len(faults)} of them different: {listed}"
    for table in (_outcomes, _evictions, _recoveries, _resources):
        yield ""
        yield from table(history)


def _row(name: str, cells: list[object]) -> str:
    return f"{name:17}" + "".join(f"{cell:>16}" for cell in cells)


def _outcomes(history: History) -> Iterator[str]:
    outcomes = Counter((call.route, call.outcome) for call in history.calls)
    yield _row("route", list(Outcome))
    for route in ROUTES:
        yield _row(route, [f"{outcomes[route, outcome]:,}" for outcome in Outcome])


def _evictions(history: History) -> Iterator[str]:
    last = {each.caller: each.at for each in history.executions}
    yield _row("last served, s", ["after removal", "after expiry"])
    for each in history.evictions:
        yield _row(each.name, [f"{last[each.name] - t:.1f}" for t in (each.reported, each.expires)])


def _recoveries(history: History) -> Iterator[str]:
    stalls = sorted(checks.stalls(history), reverse=True)
    usual = median(stall.seconds for stall in stalls)
    yield f"The longest wait for a write between two outages: median {usual:.1f} s"
    for seconds, route, began, after in stalls[:_SLOWEST]:
        when = f"at {began - history.began:.0f} s, after {after or 'no fault'}"
        yield f"{seconds:6.1f} s  {route}, {when}"


def _resources(history: History) -> Iterator[str]:
    yield _row("longest life", ["seconds", *checks.GROWTH])
    for role in ROLES:
        if life := checks.longest_life(history, role):
            cells = [_change(name, *checks.levels(life, name)) for name in checks.GROWTH]
            yield _row(role, [f"{life[-1].at - life[0].at:.0f}", *cells])


def _change(resource: str, early: float, late: float) -> str:
    if resource in ("memory", "disk"):
        return f"{early / MIB:.1f}>{late / MIB:.1f} MiB"
    return f"{early:g}>{late:g}"


def verdict(history: History) -> tuple[bool, list[str]]:
    """Whether every check passed, and a line for each."""
    passed, lines = True, []
    for check in checks.CHECKS:
        problems, name = list(check(history)), check.__name__.replace("_", " ")
        passed = passed and not problems
        lines.append(f"FAILED  {name}: {len(problems)}" if problems else f"ok      {name}")
        lines += [f"          {problem}" for problem in problems[:_EXAMPLES]]
    return passed, lines
