"""What aggregators are told to summarize, and how the state of nodes becomes a summary."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from netmesh.base import ids
from netmesh.base.errors import UsageError

MAX_GROUPS = 64
MAX_REPLICAS = 16

CAPABILITIES, RESERVATIONS = 1, 3
KINDS = {CAPABILITIES: "capabilities", RESERVATIONS: "reservations"}

NO_AGGREGATOR: dict[str, object] = {
    "aggregator_installed": False,
    "source_subnet": None,
    "fold_kinds": [],
    "summary_interval_secs": 0.0,
    "generation": 0,
    "summary_count": 0,
    "summaries": [],
}
"""What `aggregator inspect` shows of a node that has no group."""

State = Literal["busy", "faulty", "idle", "reserved"]


class Reading(NamedTuple):
    """One node, with all its endpoints, at one moment."""

    state: State
    capabilities: int
    calls_running: int = 0
    cpu_load_1m: float | None = None
    mem_used_bytes: int | None = None
    mem_total_bytes: int | None = None


def buckets(kind: int, nodes: Sequence[Reading]) -> list[list[object]]:
    """Capabilities by the state of their provider; or else the working nodes, by their own."""
    counts: Counter[str] = Counter()
    for node in nodes:
        counts[node.state] += node.capabilities if kind == CAPABILITIES else 1
    if kind == CAPABILITIES:
        return [[state, counts[state]] for state in ("busy", "faulty", "idle", "reserved")]
    return [["active", counts["busy"]], ["free", counts["idle"]], ["reserved", counts["reserved"]]]


def load(nodes: Sequence[Reading]) -> dict[str, Any]:
    """Means and peaks, never sums, of what nodes on one machine would report twice."""
    cpu = [node.cpu_load_1m for node in nodes if node.cpu_load_1m is not None]
    memory = [
        node.mem_used_bytes / node.mem_total_bytes
        for node in nodes
        if node.mem_total_bytes and node.mem_used_bytes is not None
    ]
    return {
        "nodes": len(nodes),
        "calls_running": sum(node.calls_running for node in nodes),
        "cpu_load_1m_mean": round(sum(cpu) / len(cpu), 2) if cpu else None,
        "cpu_load_1m_max": max(cpu, default=None),
        "mem_used_ratio_max": round(max(memory), 3) if memory else None,
    }


def parse_kind(text: str, what: str) -> int:
    """Any 16-bit kind, by number or by name. A node says whether it summarizes that one."""
    named = {name: kind for kind, name in KINDS.items()}.get(text.strip().lower())
    if (kind := named or ids.parse_id(text, what)) >= 2**16:
        raise UsageError(f"{what} must fit in 16 bits: 1 is capabilities, and 3 reservations")
    return kind


def format_kind(kind: int) -> str:
    return f"0x{kind:04x}"


def parse_name(text: object, what: str) -> str:
    name = text.strip().lower() if isinstance(text, str) else ""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,63}", name):
        raise UsageError(f"{what} must be 1 to 64 letters, digits, dots, hyphens or underscores")
    return name


def checked_replicas(count: object, what: str) -> int:
    if type(count) is not int or not 1 <= count <= MAX_REPLICAS:
        raise UsageError(f"{what} must be a number from 1 to {MAX_REPLICAS}")
    return count
