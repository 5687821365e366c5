"""What must hold of a run's history. Each check yields the ways in which it does not."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from loadtests.soak import DENIED_ROUTES, PROVIDERS, ROLES, STEADY_ROUTES, VAULT
from loadtests.soak.history import History
from loadtests.soak.records import Outcome
from loadtests.soak.usage import Sample
from netmesh.base.limits import MIB

IN_FLIGHT = 1.0
"""A call that passed the gate just before a bound reaches its tool within this many seconds."""
LONGEST_STALL = 20.0
GROWTH = {"memory": 8 * MIB, "descriptors": 4, "threads": 4, "tasks": 10, "disk": 2 * MIB}
"""By how much each may rise within one life."""
_FEW_SAMPLES, _LEEWAY = 12, 3
"""With fewer, a median cannot hide a peer that is just reconnecting, so more growth is allowed."""
MOST_LOGS = 48 * MIB


def at_most_once(history: History) -> Iterator[str]:
    runs = Counter(each.id for each in history.executions)
    yield from (f"{id} ran {count} times" for id, count in runs.items() if count > 1)
    for call in history.calls:
        if call.outcome in (Outcome.NOT_RUN, Outcome.DENIED) and call.id in runs:
            yield f"{call.id} ran, and its caller was told that it had not"


def nothing_lost(history: History) -> Iterator[str]:
    written = {(each.id, each.provider) for each in history.executions}
    for call in history.calls:
        provider = call.route.split()[1]
        if call.outcome is Outcome.WRONG_REPLY:
            yield f"{call.id} got a reply that was not its own"
        elif call.outcome is Outcome.ACKNOWLEDGED and (call.id, provider) not in written:
            yield f"{call.id} was acknowledged, and {provider} has no record of it"
    if history.members:
        expected = dict.fromkeys((*PROVIDERS, "consumer"), "member")
        for name, state in (expected | {e.name: "removed" for e in history.evictions}).items():
            if (found := history.members.get(name)) != state:
                yield f"the ledger has {name} as {found}, not {state}"


def nobody_denied_is_served(history: History) -> Iterator[str]:
    for each in history.executions:
        if each.tool == VAULT:
            yield f"{each.provider} opened its vault to {each.id}"
    denied = {call.route for call in history.calls if call.outcome is Outcome.DENIED}
    yield from (f"no call was denied on '{r}'" for r in DENIED_ROUTES if r not in denied)


def evictions_hold(history: History) -> Iterator[str]:
    evictions = {each.name: each for each in history.evictions}
    for each in history.executions:
        if eviction := evictions.get(each.caller):
            bounds = {"its membership expired": eviction.expires}
            if each.provider in eviction.applied_by:
                bounds["it confirmed the removal"] = eviction.reported
            for event, bound in bounds.items():
                if each.at > bound + IN_FLIGHT:
                    yield f"{each.provider} served {each.id} {each.at - bound:.1f} s after {event}"


class Stall(NamedTuple):
    seconds: float
    route: str
    began: float
    after: str
    """The faults whose healing it followed, if any."""


def stalls(history: History) -> list[Stall]:
    """For each route and each span between two outages, the longest wait for a write."""
    starts = [(history.began, ""), *((o.healed, " + ".join(o.blows)) for o in history.outages)]
    ends = [*(outage.began for outage in history.outages), history.ended]
    found = []
    for route in STEADY_ROUTES:
        served = sorted(
            call.ended
            for call in history.calls
            if call.route == route and call.outcome is Outcome.ACKNOWLEDGED
        )
        for (start, after), end in zip(starts, ends, strict=True):
            times = [start, *(at for at in served if start < at < end), end]
            seconds, began = max((later - earlier, earlier) for earlier, later in pairwise(times))
            found.append(Stall(seconds, route, began, after if began == start else ""))
    return found


def service_returns(history: History) -> Iterator[str]:
    for seconds, route, began, after in stalls(history):
        if seconds > LONGEST_STALL:
            cause = f"after {after}" if after else "with no fault"
            yield f"'{route}' stalled for {seconds:.1f} s {cause}, at {began - history.began:.0f} s"


def longest_life(history: History, role: str) -> list[Sample]:
    own = [each for each in history.samples if each.role == role]
    lives = Counter(each.life for each in own).most_common(1)
    return [each for each in own if each.life == lives[0][0]]


def levels(life: list[Sample], resource: str) -> tuple[float, float]:
    """The medians of a life's second and last quarters. The first is for warming up."""
    values, quarter = [getattr(each, resource) for each in life], max(len(life) // 4, 1)
    return median(values[len(life) // 4 :][:quarter]), median(values[-quarter:])


def resources_stay_flat(history: History) -> Iterator[str]:
    for role in ROLES:
        if len(life := longest_life(history, role)) < 2:
            yield f"{role} was not measured twice in one life; run for longer"
            continue
        for resource, allowed in GROWTH.items():
            early, late = levels(life, resource)
            if late - early > allowed * (_LEEWAY if len(life) < _FEW_SAMPLES else 1):
                yield f"the {resource} of {role} grew from {early:,.0f} to {late:,.0f}"
    for each in history.samples:
        if each.logs > MOST_LOGS:
            yield f"the logs of {each.role} hold {each.logs:,} bytes"


def nothing_crashes(history: History) -> Iterator[str]:
    yield from history.mishaps
    for role, log in history.logs.items():
        if count := log.count("Traceback (most recent call last)"):
            yield f"{role}.log has {count} traceback(s)"


CHECKS = (
    at_most_once,
    nothing_lost,
    nobody_denied_is_served,
    evictions_hold,
    service_returns,
    resources_stay_flat,
    nothing_crashes,
)
