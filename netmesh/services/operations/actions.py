"""What an operator can commit. As JSON, an action is its envelope: a `kind`, then its fields."""

import re
from typing import Annotated, Any, Literal

import msgspec

Id = Annotated[int, msgspec.Meta(ge=0)]
LONGEST_MS = 366 * 86_400_000
Millis = Annotated[int, msgspec.Meta(ge=0, le=LONGEST_MS)]
_Name = Annotated[str, msgspec.Meta(max_length=64)]
MAX_COPIES = 16
MAX_CHAINS = 1024
MAX_AUDIENCE = 256


def _kind(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


class _Action(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind", tag=_kind):
    @property
    def kind(self) -> str:
        return _kind(type(self).__name__)

    @property
    def envelope(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class Forced(_Action, frozen=True):
    """Break-glass: it needs a preview and the threshold of signatures, and works in a freeze."""


class OnNode(_Action, frozen=True):
    node: Id


class Drain(OnNode, frozen=True):
    drain_for_ms: Millis


class EnterMaintenance(OnNode, frozen=True):
    drain_for_ms: Millis | None


class ExitMaintenance(OnNode, frozen=True): ...


class Cordon(OnNode, frozen=True): ...


class Uncordon(OnNode, frozen=True): ...


class DropReplicas(OnNode, frozen=True):
    chains: Annotated[tuple[Id, ...], msgspec.Meta(min_length=1, max_length=MAX_CHAINS)]


class InvalidatePlacement(OnNode, frozen=True): ...


class RestartAllDaemons(OnNode, frozen=True): ...


class ClearAvoidList(OnNode, frozen=True): ...


class Staged(msgspec.Struct, frozen=True):
    """Content in a node's store."""

    node: Id
    kind: Literal["blob", "dir"]
    size: Id
    readers: Annotated[tuple[Id, ...], msgspec.Meta(max_length=MAX_AUDIENCE)] | None = ()
    """The node ids and origin hashes that the store admits, or None for every member."""


class Keep(_Action, frozen=True):
    content: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    copies: Annotated[int, msgspec.Meta(ge=0, le=MAX_COPIES)]
    source: Staged | None
    on: Annotated[tuple[_Name, ...], msgspec.Meta(max_length=MAX_AUDIENCE)] = ()
    """The ids or names of further nodes that may hold it."""
    anywhere: bool = False

    @property
    def chain(self) -> int:
        return int(self.content[:12], 16)  # Every reader of JSON keeps this many bits.


class FreezeCluster(Forced, frozen=True):
    ttl_ms: Millis


class ThawCluster(Forced, frozen=True): ...


class FlushAvoidLists(Forced, frozen=True):
    scope: Literal["global", "local", "on-peer"]
    node: Id = 0


class ForceEvictReplica(Forced, frozen=True):
    chain: Id
    node: Id


class ForceRestartDaemon(Forced, frozen=True):
    daemon: Id
    name: Annotated[str, msgspec.Meta(max_length=255)]


class ForceCutover(Forced, frozen=True):
    chain: Id
    node: Id


class KillMigration(Forced, frozen=True):
    migration: Id


Action = (
    Drain
    | EnterMaintenance
    | ExitMaintenance
    | Cordon
    | Uncordon
    | DropReplicas
    | InvalidatePlacement
    | RestartAllDaemons
    | ClearAvoidList
    | Keep
    | FreezeCluster
    | ThawCluster
    | FlushAvoidLists
    | ForceEvictReplica
    | ForceRestartDaemon
    | ForceCutover
    | KillMigration
)


def node_of(action: Action) -> int | None:
    """The node that the action names."""
    if isinstance(action, FlushAvoidLists) and action.scope == "global":
        return None
    return getattr(action, "node", None)
