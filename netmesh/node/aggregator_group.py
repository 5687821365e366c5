"""One aggregator group. Its replicas take turns, so more of them make its summaries fresher."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from netmesh.authority.subnet import format_scope
from netmesh.base import ids
from netmesh.base.log_marks import marks
from netmesh.contracts import aggregation
from netmesh.node.census import Census, Subnet
from netmesh.node.mesh import Mesh
from netmesh.store.aggregator_files import Template

log = logging.getLogger(__name__)

Report = dict[str, Any]


@dataclass
class _Replica:
    generation: int = 0
    problem: str | None = None


class Group:
    def __init__(
        self,
        mesh: Mesh,
        name: str,
        template: Template | None,
        census: Callable[[], Awaitable[Census]],
    ) -> None:
        """With no `template`, which has left the config, the group is listed but does nothing."""
        self.name, self.template = name, template
        self.generation = 0
        self.summaries: list[Report] = []
        self._mesh, self._census = mesh, census
        self._replicas: list[_Replica] = []
        self._task: asyncio.Task[None] | None = None

    @property
    def size(self) -> int:
        return len(self._replicas)

    def resize(self, count: int) -> None:
        """The replicas that stay keep their generations. Zero stops the group."""
        problem = None if self.template else "its template is not in the node's --aggregators file"
        added = (_Replica(problem=problem) for _ in range(count - self.size))
        self._replicas = [*self._replicas[:count], *added]
        if self._task:
            self._task.cancel()
        if self.template and count:
            self._task = self._mesh.switchboard.start(self._run(self.template))

    def summarize(self, census: Census) -> None:
        assert self.template
        self.generation += 1
        source = Subnet(self.template.authority, self.template.scope)
        self.summaries = [
            {
                "timestamp": int(census.taken_at * 1000),
                "fold_kind": aggregation.format_kind(kind),
                "source_subnet": format_scope(subnet.scope),
                "buckets": aggregation.buckets(kind, nodes),
                "generation": self.generation,
                "group": self.name,
                "authority": subnet.authority and subnet.authority.hex(),
                "load": aggregation.load(nodes),
            }
            for subnet, nodes in census.within(source)
            for kind in self.template.kinds
        ]

    def report(self) -> Report:
        identity, template = self._mesh.identity, self.template
        fingerprint = ids.fingerprint(identity.entity_id + self.name.encode())
        return {
            "name": self.name,
            "group_seed_fingerprint": fingerprint.replace(":", "").lower(),
            "source_subnet": template and format_scope(template.scope),
            "fold_kinds": [*map(aggregation.format_kind, template.kinds if template else ())],
            "healthy_count": sum(each.problem is None for each in self._replicas),
            "replica_count": self.size,
            "replicas": [
                {
                    "generation": each.generation,
                    "healthy": each.problem is None,
                    "diagnostic": each.problem,
                    "placement_node_id": identity.node_id,
                }
                for each in self._replicas
            ],
            "summary_interval_secs": template and template.interval,
        }

    async def _run(self, template: Template) -> None:
        while True:
            for replica in self._replicas:
                self.summarize(await self._census())
                replica.generation += 1
                self._note(replica, self._blindness())
                await asyncio.sleep(template.interval / self.size)

    def _blindness(self) -> str | None:
        listing = self._mesh.require_discovery().listing
        if listing.is_current or not listing.failure:
            return None
        return f"the directory is out of reach, so its capabilities may be old: {listing.failure}"

    def _note(self, replica: _Replica, problem: str | None) -> None:
        if problem and not any(each.problem for each in self._replicas):
            log.warning("aggregator %s: %s", self.name, problem, extra=marks(failure="aggregator"))
        replica.problem = problem
