"""The desired and observed state as the rows that commands print. No I/O."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from netmesh.contracts.daemons import daemon_id
from netmesh.services.operations.model import Desired, Observed

Json = dict[str, Any]

_DAEMONS = {
    # The state of a service: its lifecycle, health and restart state, and how `status` counts it.
    "running": ("Running", "Healthy", "Idle", "running"),
    "starting": ("Starting", None, "Idle", "starting"),
    "stopping": ("Stopping", None, "Idle", "stopping"),
    "stopped": ("Stopped", None, "Idle", "stopped"),
    "exited": ("Stopped", None, "Idle", "stopped"),
    "restarting": ("Stopped", "Unhealthy", "BackingOff", "backing_off"),
    "failed": ("Stopped", "Unhealthy", "BackingOff", "backing_off"),
    "crash_loop": ("Stopped", "Unhealthy", "CrashLooping", "crash_looping"),
}
_DAEMON_COUNTS = ("running", "starting", "stopping", "stopped", "backing_off", "crash_looping")
_PEER_COUNTS = ("healthy", "degraded", "unreachable", "unknown")
_SLOW_MS = 250


@dataclass
class View:
    """The hub sees the whole mesh, and any other node itself. The default is an empty one."""

    node: int = 1
    now_ms: int = 0
    desired: Desired = field(default_factory=Desired)
    observed: Observed = field(default_factory=Observed)
    round_trips: dict[int, float] = field(default_factory=dict)
    """In milliseconds, to each node that is connected."""
    emitted: list[tuple[int, str, int]] = field(default_factory=list)
    failures: list[Any] = field(default_factory=list)
    audit_depth: int = 0
    policy: Json | None = None

    def daemons(self) -> list[Json]:
        rows = []
        for node, seen in self.observed.nodes.items():
            for each in seen.report.daemons:
                lifecycle, health, restart_state, _ = _DAEMONS.get(each.state, _DAEMONS["failed"])
                rows.append(
                    {
                        "id": daemon_id(node, each.name),
                        "name": each.name,
                        "lifecycle": lifecycle,
                        "health": health if seen.is_online else "Unreachable",
                        "saturation": None,
                        "restart_state": restart_state,
                        "placement": node,
                        "age_ms": max(self.now_ms - each.started_ms, 0),
                        "member": self.observed.names.get(node) or None,
                        "tools": each.tools,
                        "restarts": each.restarts,
                        "error": each.error,
                    }
                )
        return sorted(rows, key=lambda row: (row["member"] or "", row["placement"], row["name"]))

    def snapshot(self, audit: list[Any], logs: list[Any], epoch: int) -> Json:
        return {
            "daemons": {str(row.pop("id")): row for row in self.daemons()},
            "replicas": self._replicas(),
            "peers": {str(node): self._peer(node) for node in self._peers()},
            "avoid_list": self._avoid_list(),
            "local_maintenance": self._peer(self.node)["maintenance"],
            "recently_emitted": [
                {"id": number, "kind": kind, "age_ms": self.now_ms - at}
                for number, kind, at in self.emitted
            ],
            "recent_failures": self.failures,
            "freeze_remaining_ms": self._freeze_left(),
            "admin_audit": audit,
            "log_ring": logs,
            "in_flight_migrations": self._migrations(),
            "runtime_epoch_id": epoch,
            **({"local": self._peer(self.node)} if self.observed.nodes else {}),
            **({"ice_policy": self.policy} if self.policy else {}),
        }

    def status(self) -> Json:
        peers = Counter(self._health(node).lower() for node in self._peers())
        daemons = Counter(
            _DAEMONS.get(each.state, _DAEMONS["failed"])[3]
            for seen in self.observed.nodes.values()
            if seen.is_online
            for each in seen.report.daemons
        )
        return {
            "peers": {name: peers[name] for name in _PEER_COUNTS},
            "daemons": {name: daemons[name] for name in _DAEMON_COUNTS},
            "replica_chains": len(self.desired.kept),
            "avoid_list_entries": len(self._avoid_list()),
            "recently_emitted_count": len(self.emitted),
            "recent_failure_count": len(self.failures),
            "admin_audit_ring_depth": self.audit_depth,
            "freeze_remaining_ms": self._freeze_left(),
            "local_maintenance_active": self.desired.node(self.node).drain_by_ms is not None,
        }

    def _freeze_left(self) -> int | None:
        return max(self.desired.frozen_until_ms - self.now_ms, 0) or None

    def _peers(self) -> list[int]:
        observed = self.observed
        return sorted({*observed.names, *observed.nodes, *self.round_trips} - {self.node})

    def _health(self, node: int) -> str:
        if node in self.round_trips:
            return "Degraded" if self.round_trips[node] > _SLOW_MS else "Healthy"
        if node == self.node:
            return "Healthy"
        return "Unreachable" if node in self.observed.nodes else "Unknown"

    def _peer(self, node: int) -> Json:
        state = self.desired.node(node)
        maintenance, problem = self.observed.maintenance(node, state, self.now_ms)
        tables = self.observed.nodes, self.observed.lodgers, self.desired.nodes
        is_known = node == self.node or any(node in each for each in tables)
        return {
            "node": node,
            "name": self.observed.names.get(node) or None,
            "health": self._health(node),
            "rtt_ms": self.round_trips.get(node),
            "maintenance": maintenance if is_known else None,
            "cordoned": state.cordoned if is_known else None,
            "problem": problem,
        }

    def _replicas(self) -> Json:
        return {
            str(number): {
                "holders": self.observed.holders(number, chain),
                "desired_count": chain.copies,
                "leader": None,
                "content": chain.content,
                "size": chain.size,
                "audience": "members" if chain.audience is None else sorted(chain.audience),
                "barred": sorted(chain.barred),
                "pinned": chain.pinned,
            }
            for number, chain in self.desired.kept.items()
        }

    def _avoid_list(self) -> Json:
        return {
            f"{node}:{peer}": {
                "reason": entry.reason,
                "ttl_ms": entry.until_ms - self.now_ms,
                "node": node,
                "peer": peer,
            }
            for node in self.observed.avoid
            for peer, entry in self.observed.avoided(node, self.now_ms).items()
        }

    def _migrations(self) -> list[Json]:
        rows = []
        for number, each in self.observed.migrations.items():
            seen, chain = self.observed.nodes.get(each.target), self.desired.chains.get(each.chain)
            copied, size = seen.report.copied.get(number) if seen else None, chain and chain.size
            avoided = self.observed.avoid.get(each.target, {}).get(each.source)
            rows.append(
                {
                    "id": number,
                    "chain": each.chain,
                    "phase": "Snapshot" if copied is None else "Transfer",
                    "elapsed_ms": self.now_ms - each.began_ms,
                    "source_node": each.source,
                    "target_node": each.target,
                    "snapshot_bytes": size,
                    "retries": avoided.failures if avoided else 0,
                    "progress_pct": min(100 * (copied or 0) // (size or 1), 100),
                }
            )
        return rows
