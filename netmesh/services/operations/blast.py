"""The preview of a forced action: what it would touch, as the mesh is now. No I/O."""

from typing import Any

import msgspec
from blake3 import blake3
from msgspec import Struct

from netmesh.services.operations import actions
from netmesh.services.operations.actions import Action
from netmesh.services.operations.model import Desired, Observed

Caution = str | dict[str, dict[str, int]]

_MOVES_A_REPLICA = 0.15


class AffectedDaemon(Struct, frozen=True):
    id: int
    name: str


class Delay(Struct, frozen=True):
    secs: int
    nanos: int


class Blast(Struct, frozen=True, forbid_unknown_fields=True):
    affected_nodes: list[int] = []
    affected_replicas: list[int] = []
    affected_daemons: list[AffectedDaemon] = []
    estimated_drain_delay: Delay | None = None
    placement_stability_delta: float = 0.0
    warnings: list[Caution] = []

    @property
    def hash(self) -> str:
        return blake3(msgspec.json.encode(self, order="sorted")).hexdigest()

    def growth_since(self, shown: "Blast") -> dict[str, list[Any]]:
        """What it has that the preview had not."""
        growth = {}
        for name in ("affected_nodes", "affected_replicas", "affected_daemons", "warnings"):
            before = set(map(repr, getattr(shown, name)))
            if new := [each for each in getattr(self, name) if repr(each) not in before]:
                growth[name] = new
        return growth


def simulate(action: Action, desired: Desired, observed: Observed, now_ms: int) -> Blast:
    everything = observed.online(), sorted(desired.kept)
    match action:
        case actions.FreezeCluster(ttl_ms):
            delay = Delay(ttl_ms // 1000, ttl_ms % 1000 * 10**6)
            return Blast(*everything, [], delay, warnings=["ClusterFreezeBlocksOperatorActions"])
        case actions.ThawCluster() if now_ms < desired.frozen_until_ms:
            return Blast(*everything, warnings=["ThawResumesPendingReconciles"])
        case actions.ThawCluster():
            return Blast(warnings=["ThawHasNoFreezeToCancel"])
        case actions.FlushAvoidLists():
            return _flush(action, observed, now_ms)
        case actions.ForceEvictReplica() | actions.ForceCutover():
            return _move(action, desired, observed)
        case actions.ForceRestartDaemon():
            return _restart(action, observed)
        case actions.KillMigration(number):
            if found := observed.migrations.get(number):
                return Blast(sorted((found.source, found.target)), [found.chain])
            # The Rust `net-mesh` has this name for a migration that it cannot see.
            name = "KillMigrationDispatcherIntegrationPending"
            return Blast(warnings=[{name: {"migration": number}}])
    return Blast()


def _flush(action: actions.FlushAvoidLists, observed: Observed, now_ms: int) -> Blast:
    if action.scope == "local":
        return Blast([action.node], warnings=["AvoidFlushLocalToTargetNodeOnly"])
    lists = {node: observed.avoided(node, now_ms) for node in sorted(observed.avoid)}
    if action.scope == "global":
        nodes = [node for node, avoided in lists.items() if avoided]
        return Blast(nodes, [], [], None, 0.1, ["GlobalAvoidFlushMayReEmit"])
    nodes = [node for node, avoided in lists.items() if action.node in avoided]
    return Blast(nodes, [], [], None, 0.05, [{"AvoidFlushRecoversPeer": {"peer": action.node}}])


def _move(
    action: actions.ForceEvictReplica | actions.ForceCutover, desired: Desired, observed: Observed
) -> Blast:
    number, node, chain = action.chain, action.node, desired.kept.get(action.chain)
    holders = observed.holders(number, chain) if chain else []
    if isinstance(action, actions.ForceEvictReplica):
        nodes, about = [node], {"chain": number, "victim": node}
        unknown = "ForcedEvictionTargetsUnknownChain"
        raised = {
            "ForcedEvictionBypassesCooldown": True,
            "ForcedEvictionTargetsNonHolder": bool(chain) and node not in holders,
            "ForcedEvictionRemovesLastCopy": holders == [node],
        }
    else:
        nodes, about = sorted({node, *holders}), {"chain": number, "target": node}
        unknown = "ForcedCutoverTargetsUnknownChain"
        raised = {
            "ForcedCutoverBypassesPlacementScorer": True,
            "ForcedCutoverTargetAlreadyHolder": node in holders,
        }
    warnings: list[Caution] = [{name: about} for name, applies in raised.items() if applies]
    if not chain:
        warnings.append({unknown: {"chain": number}})
    return Blast(nodes, [number], [], None, _MOVES_A_REPLICA, warnings)


def _restart(action: actions.ForceRestartDaemon, observed: Observed) -> Blast:
    found, about = observed.daemon(action.daemon), {"daemon_id": action.daemon}
    warnings: list[Caution] = [{"ForcedRestartBypassesBackoff": about}]
    if found is None:
        warnings.append({"ForcedRestartTargetsUnknownDaemon": about})
    elif not found[1].is_failing:
        warnings.append({"ForcedRestartDaemonNotInBackoff": about})
    daemons = [AffectedDaemon(action.daemon, action.name)]
    return Blast([found[0]] if found else [], [], daemons, warnings=warnings)
