"""What the mesh should be, what it is seen to be, and what its nodes tell each other about both.

The hub is the operator's node. It stores `Desired`, sends each `up` its `Orders`, and gathers their
`Report`s into `Observed`. Times are Unix milliseconds on the hub's clock.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from netmesh.base import ids
from netmesh.contracts.daemons import daemon_id
from netmesh.services.operations.actions import MAX_CHAINS, Id

ATTEND = "netmesh.operations.attend"
"""The stream on which a node sends reports and the hub sends orders."""
LODGE = "netmesh.operations.lodge"
"""The same for a `wrap` or `serve` process, with `Lodging` and `Stay`."""
MAX_DAEMONS = 256
MAX_TEXT = 500
LOST_AFTER_MS = 10_000
"""For how long the replicas of a node that has gone still count, so that a restart moves none."""

Maintenance = Literal[
    "Active", "EnteringMaintenance", "Maintenance", "ExitingMaintenance", "DrainFailed"
]
_Text = Annotated[str, Meta(max_length=MAX_TEXT)]
_Ids = Annotated[frozenset[Id], Meta(max_length=MAX_CHAINS)]
Audience = frozenset[int] | None
"""The node ids and origin hashes that may have a chain, or None for every member."""


def is_among(entity: bytes, audience: Audience) -> bool:
    return (
        audience is None or ids.node_id(entity) in audience or ids.origin_hash(entity) in audience
    )


class NodeState(Struct, omit_defaults=True):
    commit: int = 0
    """The last that concerned this node."""
    cordoned: bool = False
    drain_by_ms: int | None = None
    """Set from a drain until the exit from maintenance."""
    restarts: dict[str, int] = {}
    """For a daemon's name, the last commit that restarted it."""

    @property
    def is_shunned(self) -> bool:
        return self.cordoned or self.drain_by_ms is not None


class Chain(Struct):
    content: str
    kind: Literal["blob", "dir"]
    size: int
    copies: int
    placed: set[int] = set()
    """The nodes that were given it. No other is believed to hold it."""
    leaving: dict[int, bool] = {}
    """Those told to let go, each with whether even a copy that its owner staged must go."""
    barred: dict[int, Literal["dropped", "evicted", "killed"]] = {}
    pinned: int | None = None
    audience: Audience = frozenset()


class Settings(Struct, frozen=True, omit_defaults=True):
    """What starts of the hub have said of its operators. None is what they have not said."""

    operators: frozenset[bytes] | None = None
    """Besides its owner."""
    threshold: int | None = None
    cooldown_ms: int | None = None

    def over(self, earlier: "Settings") -> "Settings":
        said = {k: v for k, v in msgspec.structs.asdict(self).items() if v is not None}
        return msgspec.structs.replace(earlier, **said)


class Desired(Struct):
    nodes: dict[int, NodeState] = {}
    chains: dict[int, Chain] = {}
    frozen_until_ms: int = 0
    forced_at_ms: dict[int, int] = {}
    """By node, or under 0 for the whole mesh."""
    settings: Settings = Settings()

    def node(self, node: int) -> NodeState:
        return self.nodes.get(node) or NodeState()

    @property
    def kept(self) -> dict[int, Chain]:
        """One with no copies is remembered only so that its holders let go."""
        return {number: chain for number, chain in self.chains.items() if chain.copies}


class Daemon(Struct, frozen=True):
    name: _Text
    state: _Text
    tools: int = 0
    restarts: int = 0
    error: _Text | None = None
    started_ms: int = 0

    @property
    def is_failing(self) -> bool:
        return self.state in ("restarting", "crash_loop", "failed")


class Report(Struct, frozen=True):
    commit: int = 0
    maintenance: Maintenance = "Active"
    problem: _Text | None = None
    daemons: Annotated[tuple[Daemon, ...], Meta(max_length=MAX_DAEMONS)] = ()
    replicas: _Ids = frozenset()
    released: _Ids = frozenset()
    lending: _Ids = frozenset()
    """The migrations whose target it is ready for."""
    copied: Annotated[dict[Id, Id], Meta(max_length=MAX_CHAINS)] = {}
    """The bytes that each migration to it has brought."""
    failed: Annotated[dict[Id, _Text], Meta(max_length=MAX_CHAINS)] = {}


class Errand(Struct, frozen=True):
    """One node's side of a migration."""

    migration: int
    chain: int
    peer: bytes


class Holding(Struct, frozen=True):
    content: str
    kind: Literal["blob", "dir"]
    size: int
    copies: int
    discard: bool = False
    audience: Audience = frozenset()


class Orders(Struct, frozen=True):
    """All that a node should be. Each replaces the one before."""

    operators: frozenset[bytes] = frozenset()
    frozen_until_ms: int = 0
    state: NodeState = msgspec.field(default_factory=NodeState)
    hold: dict[int, Holding] = {}
    release: dict[int, Holding] = {}
    lend: tuple[Errand, ...] = ()
    fetch: tuple[Errand, ...] = ()


class Dispatch(Struct, array_like=True):
    now_ms: int
    orders: Orders


class Stay(Struct, frozen=True):
    commit: int
    is_drained: bool


class Lodging(Struct, frozen=True):
    name: _Text
    commit: int
    is_out: bool
    """It publishes nothing, and its calls have finished."""


@dataclass
class Seen:
    entity: bytes
    report: Report
    gone_at_ms: int | None = None

    @property
    def is_online(self) -> bool:
        return self.gone_at_ms is None


@dataclass(frozen=True)
class Migration:
    chain: int
    source: int
    target: int
    began_ms: int


@dataclass(frozen=True)
class Avoided:
    reason: str
    until_ms: int
    failures: int


@dataclass
class Observed:
    nodes: dict[int, Seen] = field(default_factory=dict)
    """Those that run `up`."""
    names: dict[int, str] = field(default_factory=dict)
    """Every member, whether it runs `up` or not."""
    lodgers: dict[int, dict[object, Lodging]] = field(default_factory=dict)
    """By node and stream. A node whose last one left while it was out keeps an empty entry."""
    migrations: dict[int, Migration] = field(default_factory=dict)
    avoid: dict[int, dict[int, Avoided]] = field(default_factory=dict)
    """For each node, the peers that it has failed to copy from."""
    settled_at_ms: int = 0
    """Until then, a node that is unheard of may be on its way back to a restarted hub."""

    def online(self) -> list[int]:
        return sorted(node for node, seen in self.nodes.items() if seen.is_online)

    def holders(self, number: int, chain: Chain) -> list[int]:
        """Those that can be reached."""
        return sorted(
            node
            for node in chain.placed
            if (seen := self.nodes.get(node)) and seen.is_online and number in seen.report.replicas
        )

    def may_have(self, node: int, chain: Chain) -> bool:
        seen = self.nodes.get(node)
        return seen is not None and is_among(seen.entity, chain.audience)

    def avoided(self, node: int, now_ms: int) -> dict[int, Avoided]:
        entries = self.avoid.get(node, {})
        return {peer: entry for peer, entry in entries.items() if entry.until_ms > now_ms}

    def daemon(self, wanted: int) -> tuple[int, Daemon] | None:
        for node, seen in self.nodes.items():
            for daemon in seen.report.daemons:
                if daemon_id(node, daemon.name) == wanted:
                    return node, daemon
        return None

    def has_applied(self, node: int, commit: int) -> bool:
        seen = self.nodes.get(node)
        reports: list[Report | Lodging] = [seen.report] if seen else []
        reports += self.lodgers.get(node, {}).values()
        return bool(reports) and all(each.commit >= commit for each in reports)

    def maintenance(
        self, node: int, state: NodeState, now_ms: int
    ) -> tuple[Maintenance, str | None]:
        """Of its `up` and its lodgers together."""
        own, problem = self._maintenance_of_up(node, state, now_ms)
        is_drained, lodgers = state.drain_by_ms is not None, self.lodgers.get(node, {})
        if not (behind := sorted(e.name for e in lodgers.values() if e.is_out != is_drained)):
            return own, problem
        if state.drain_by_ms is None:
            return "ExitingMaintenance", problem
        left = filter(None, [f"calls are still running on {', '.join(behind)}", problem])
        is_late = now_ms >= state.drain_by_ms
        return "DrainFailed" if is_late else "EnteringMaintenance", " and ".join(left)

    def _maintenance_of_up(
        self, node: int, state: NodeState, now_ms: int
    ) -> tuple[Maintenance, str | None]:
        """As it reports it, once it has heard of the last commit."""
        seen = self.nodes.get(node)
        if not seen and node in self.lodgers:
            return "Active" if state.drain_by_ms is None else "Maintenance", None
        report = seen.report if seen else Report()
        is_out = report.maintenance in ("Maintenance", "DrainFailed")
        if seen and report.commit == state.commit and (seen.is_online or is_out):
            return report.maintenance, report.problem
        if state.drain_by_ms is None:
            return "ExitingMaintenance" if is_out else "Active", None
        if now_ms < state.drain_by_ms:
            return "EnteringMaintenance", None
        return "DrainFailed", "the node has not reported that it is drained"
