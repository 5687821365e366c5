"""Plays a schedule on a deployment, one step at a time, and keeps its history."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from loadtests.soak import ROLES, STEADY_ROUTES, VISITOR_ROUTES, VISITORS, usage
from loadtests.soak.chaos import Chaos
from loadtests.soak.deployment import Deployment
from loadtests.soak.history import Eviction, History, Outage
from loadtests.soak.records import Call, Journal, Outcome
from loadtests.soak.schedule import Kind, Step
from netmesh_harness import CheckFailed, until

_GIVE_UP = 120.0
_PAST_EXPIRY = 3.0
"""How long an unheard eviction lasts once the visitor's membership has run out."""


class Conductor:
    def __init__(self, deployment: Deployment, calls: Journal[Call], history: History) -> None:
        self._deployment = deployment
        self._chaos = Chaos(deployment)
        self._calls = calls
        self._history = history
        self._visitor = ""

    def play(self, parts: Sequence[Iterator[Step]], duration: float, calm: float) -> None:
        """Give each part an equal share of the time. A step that has begun is finished."""
        history = self._history
        self._await_service(STEADY_ROUTES)
        self._admit()
        history.began = time.time()
        self._sample()
        for number, steps in enumerate(parts, 1):
            end = history.began + duration * number / len(parts)
            for step in itertools.takewhile(lambda _, end=end: time.time() < end, steps):
                print(f"{time.time() - history.began:7.1f} s  {step}", end="", flush=True)
                self._take(step)
                print(f": served again after {self._await_service(STEADY_ROUTES):.1f} s")
                time.sleep(calm)
                self._sample()
        members = self._deployment.ask_operator("member ls")
        history.members = {each["name"]: each["state"] for each in members}

    def _take(self, step: Step) -> None:
        kind = step.blows[0].kind
        if kind in (Kind.EVICT, Kind.EVICT_UNHEARD):
            self._evict(step, self._admit(), unheard=kind is Kind.EVICT_UNHEARD)
            return
        with self._outage(step) as faults:
            for kind, role in step.blows:
                faults.enter_context(getattr(self._chaos, kind)(role))
            time.sleep(step.hold)

    @contextmanager
    def _outage(self, step: Step) -> Iterator[ExitStack]:
        began = time.time()
        try:
            with ExitStack() as faults:
                yield faults
            for kind, role in step.blows:
                if kind is Kind.KILL:
                    self._await_start(role)
        finally:
            self._history.outages.append(Outage(list(map(str, step.blows)), began, time.time()))

    def _await_start(self, role: str) -> None:
        """Starting Python is part of the outage: its time depends on the machine, not the mesh."""
        if role == "load":
            self._await_service(STEADY_ROUTES)
        else:
            until(lambda: self._deployment.is_ready(role), _GIVE_UP, f"{role} to start again")

    def _admit(self) -> str:
        """A visitor that is a member, and that both providers serve."""
        name = f"visitor-{len(self._history.evictions) + 1}"
        if name != self._visitor:
            self._visitor = name
            self._deployment.shell(
                "load",
                f"""cd {VISITORS}
                net-mesh join - --yes --name {name} --state-dir {name}
                ln -s {name} next && mv -T next current""",
                stdin=self._deployment.ask_operator("invite create")["token"],
            )
        self._await_service(VISITOR_ROUTES, name)
        return name

    def _evict(self, step: Step, name: str, *, unheard: bool) -> None:
        if not unheard:
            self._remove(name)
            return
        with self._outage(step) as faults:
            for role, other in itertools.permutations(("load", "store")):
                faults.enter_context(self._chaos.partition(role, but_for=other))
            time.sleep(max(self._remove(name).expires + _PAST_EXPIRY - time.time(), 0))

    def _remove(self, name: str) -> Eviction:
        report = self._deployment.ask_operator(f"member remove {name}")
        eviction = Eviction(
            name, time.time(), report["applied_by"], report["membership_expires_at"]
        )
        self._history.evictions.append(eviction)
        return eviction

    def _await_service(self, routes: Iterable[str], caller: str = "consumer") -> float:
        """Wait for a write that is acknowledged from now on, on each route. Returns the wait."""
        since, waiting, seen = time.time(), set(routes), len(self._calls.read())

        def are_served() -> bool:
            nonlocal seen
            news = self._calls.read()[seen:]
            seen += len(news)
            waiting.difference_update(
                call.route
                for call in news
                if call.outcome is Outcome.ACKNOWLEDGED and call.id.startswith(f"{caller}/")
            )
            return not waiting

        try:
            until(are_served, _GIVE_UP)
        except CheckFailed:
            self._require_running()
            raise CheckFailed(f"no write for {_GIVE_UP:g} s on {sorted(waiting)}") from None
        return time.time() - since

    def _require_running(self) -> None:
        for role in ROLES:
            if not (state := self._deployment.inspect(role)["State"])["Running"]:
                raise CheckFailed(f"{role} ended by itself, with status {state['ExitCode']}")

    def _sample(self) -> None:
        self._require_running()
        with ThreadPoolExecutor() as pool:
            self._history.samples += pool.map(lambda r: usage.sample(self._deployment, r), ROLES)
