"""The hub hears each node's reports, runs the supervisor, and sends each node its orders."""

import asyncio
import contextlib
import logging
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from netmesh.base import ids
from netmesh.base.background import background
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import NetMeshError, SdkError, UsageError
from netmesh.base.limits import MIB
from netmesh.base.log_marks import marks
from netmesh.rpc.access import Caller
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.stream import Stream
from netmesh.services.operations import supervisor
from netmesh.services.operations.audit import Audit
from netmesh.services.operations.model import (
    Avoided,
    Desired,
    Dispatch,
    Errand,
    Holding,
    Migration,
    Observed,
    Orders,
    Report,
    Seen,
    Settings,
)
from netmesh.services.operations.proposal import Policy
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_NODES = 16_384
_MAX_REPORT = MIB
_SETTLING_MS = 15_000
_FIRST_AVOIDANCE_MS, _LONGEST_AVOIDANCE_MS = 5_000, 300_000
_PAUSE, _PAUSE_PER_NODE = 0.02, 0.0002
"""Between passes, so that a burst of reports costs one."""
_PAUSE_AFTER_FAILURE = 5.0


@dataclass(eq=False)
class _Attendant:
    caller: Caller
    orders: Orders | None = None
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Hub:
    def __init__(self, audit: Audit, settings: Settings, shun: Callable[[set[int]], None]) -> None:
        """`shun` is told which nodes callers should turn to last."""
        self.now_ms = audit.now_ms
        self.observed = Observed(settled_at_ms=self.now_ms() + _SETTLING_MS)
        self.emitted: deque[tuple[int, str, int]] = deque(maxlen=64)
        """The number, kind and time of the latest steps."""
        self.changes = Changes()
        """A node has reported, or has gone."""
        self.desires = Changes()
        """`desired` has been replaced."""
        self._store, self._shun = audit.store, shun
        self._attendants: dict[int, _Attendant] = {}
        self._wanted = asyncio.Event()
        self._saved = self._store.state() or msgspec.msgpack.encode(Desired())
        self.desired = self._restored()
        self.policy = self._configure(audit.owner, settings)
        self._send_orders()

    def caller_of(self, node: int) -> Caller | None:
        attendant = self._attendants.get(node)
        return attendant.caller if attendant else None

    @contextlib.contextmanager
    def changing(self) -> Iterator[Desired]:
        """Changes to a copy, which takes effect once it is on the disk with the block's rows."""
        desired = self._restored()
        with self._store.transaction():
            yield desired
            self._store.save_state(saved := msgspec.msgpack.encode(desired))
        self.desired, self._saved = desired, saved
        self._wanted.set()
        self.desires.notify()

    async def run(self) -> None:
        while True:
            self._wanted.clear()
            try:
                self.reconcile()
            except NetMeshError as error:
                log.error("the supervisor cannot go on for now: %s", error)
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)
                continue
            due = supervisor.next_change(self.desired, self.observed, self.now_ms())
            await asyncio.sleep(_PAUSE + _PAUSE_PER_NODE * len(self._attendants))
            await wait_for_event(self._wanted, due and max(due + 1 - self.now_ms(), 0) / 1000)

    def reconcile(self) -> None:
        now, observed = self.now_ms(), self.observed
        self._conclude_migrations(now)
        steps = supervisor.decide(self.desired, observed, now)
        released = [
            (number, node)
            for number, chain in self.desired.chains.items()
            for node in chain.leaving
            if (seen := observed.nodes.get(node)) and number in seen.report.released
        ]
        if steps or released:
            with self.changing() as desired:
                for number, node in released:
                    del desired.chains[number].leaving[node]
                for step in steps:
                    _record(step, desired)
        for step in steps:
            self._take(step, now)
        self._send_orders()

    async def attend(self, stream: Stream) -> None:
        caller, nodes = current_caller(), self.observed.nodes
        if caller.node_id not in nodes and len(nodes) >= MAX_NODES:
            raise RpcError(Status.BACKPRESSURE, f"a mesh supervises at most {MAX_NODES} nodes")
        node, attendant = caller.node_id, _Attendant(caller)
        self._attendants[node] = attendant
        try:
            async with background(self._dispatch(attendant, stream)):
                async for item in stream:
                    if self._attendants.get(node) is not attendant:
                        return
                    nodes[node] = Seen(caller.entity_id, decode_report(item, Report))
                    self._note_news()
                    await asyncio.sleep(_PAUSE)
        finally:
            if self._attendants.get(node) is attendant:
                del self._attendants[node]
                if node in nodes:
                    nodes[node].gone_at_ms = self.now_ms()
                self._note_news()

    def _configure(self, owner: bytes, given: Settings) -> Policy:
        """What this start leaves unsaid stays as it was."""
        earlier = self.desired.settings
        policy = Policy.of(owner, settings := given.over(earlier))
        if policy.threshold > len(policy.operators):
            raise UsageError(
                f"--ice-threshold is {policy.threshold}, but the mesh has {len(policy.operators)} "
                "operator(s), this node included; lower it, or name more with --operator"
            )
        if given.operators is None and earlier.operators:
            log.warning(
                "the %d other operator(s) of the last start remain; `--operator none` removes them",
                len(earlier.operators),
            )
        if policy != Policy.of(owner, earlier):
            with self.changing() as desired:
                desired.settings = settings
                self._store.append(self.now_ms(), {"kind": "set_operators", **policy.report()}, [])
        return policy

    def _note_news(self) -> None:
        self._wanted.set()
        self.changes.notify()

    async def _dispatch(self, attendant: _Attendant, stream: Stream) -> None:
        while True:
            await attendant.woken.wait()
            attendant.woken.clear()
            assert attendant.orders
            await stream.send(msgspec.msgpack.encode(Dispatch(self.now_ms(), attendant.orders)))

    def _restored(self) -> Desired:
        try:
            return msgspec.msgpack.decode(self._saved, type=Desired)
        except msgspec.DecodeError as error:
            raise SdkError(f"the state beside the audit log is damaged: {error}") from None

    def _conclude_migrations(self, now: int) -> None:
        observed = self.observed
        for number, each in list(observed.migrations.items()):
            report = seen.report if (seen := observed.nodes.get(each.target)) else Report()
            avoided = observed.avoid.setdefault(each.target, {})
            if each.chain in report.replicas:
                avoided.pop(each.source, None)
            elif reason := report.failed.get(number):
                failures = avoided[each.source].failures if each.source in avoided else 0
                span = min(_FIRST_AVOIDANCE_MS << min(failures, 10), _LONGEST_AVOIDANCE_MS)
                avoided[each.source] = Avoided(reason, now + span, failures + 1)
                log.warning(
                    "the chain %d was not copied from %s to %s: %s",
                    *(each.chain, ids.format_id(each.source), ids.format_id(each.target), reason),
                    extra=marks(failure="migration"),
                )
            else:
                continue
            del observed.migrations[number]

    def _take(self, step: supervisor.Step, now: int) -> None:
        log.info("supervisor: %r", step)
        number = secrets.randbits(48)
        self.emitted.append((number, type(step).__name__, now))
        if isinstance(step, supervisor.Copy):
            self.observed.migrations[number] = Migration(*step, now)
        elif isinstance(step, supervisor.Cancel):
            del self.observed.migrations[step.migration]

    def _send_orders(self) -> None:
        desired, nodes = self.desired, self.observed.nodes
        self._shun({node for node, state in desired.nodes.items() if state.is_shunned})
        parts: defaultdict[int, dict[str, Any]] = defaultdict(
            lambda: {"hold": {}, "release": {}, "lend": (), "fetch": ()}
        )
        for number, chain in desired.chains.items():
            about = chain.content, chain.kind, chain.size, chain.copies
            for node in chain.placed:
                parts[node]["hold"][number] = Holding(*about, audience=chain.audience)
            for node, discard in chain.leaving.items():
                parts[node]["release"][number] = Holding(*about, discard)
        for number, each in self.observed.migrations.items():
            source, target = nodes[each.source], nodes[each.target]
            parts[each.source]["lend"] += (Errand(number, each.chain, target.entity),)
            if number in source.report.lending:
                parts[each.target]["fetch"] += (Errand(number, each.chain, source.entity),)
        for node, attendant in self._attendants.items():
            own = parts.get(node, {})
            orders = Orders(
                self.policy.operators, desired.frozen_until_ms, desired.node(node), **own
            )
            if orders != attendant.orders:
                attendant.orders = orders
                attendant.woken.set()


def _record(step: supervisor.Step, desired: Desired) -> None:
    if isinstance(step, supervisor.Copy):
        desired.chains[step.chain].placed.add(step.target)
    elif isinstance(step, supervisor.Release):
        desired.chains[step.chain].placed.discard(step.node)
        desired.chains[step.chain].leaving[step.node] = step.discard


def decode_report(item: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(item[:_MAX_REPORT], type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise RpcError(Status.BAD_REQUEST, "the report is malformed or too large") from None
