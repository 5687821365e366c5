"""The aggregator groups of one node, and what the `aggregator` commands ask of them."""

import asyncio
import logging
from collections.abc import Collection
from math import inf
from pathlib import Path

from netmesh.base import ids
from netmesh.base.errors import ExitCode, NetMeshError, SdkError
from netmesh.contracts import aggregation
from netmesh.node.aggregator_group import Group, Report
from netmesh.node.census import Census, take_census
from netmesh.node.mesh import Mesh
from netmesh.services.operations.exchange import ASKER, Exchange
from netmesh.store.aggregator_files import (
    AggregatorConfig,
    SavedGroup,
    SavedGroups,
    Template,
    saved_groups,
)

log = logging.getLogger(__name__)

_CENSUS_LIFE, _LIFE_PER_NODE = 0.1, 0.01
"""However many groups and replicas there are, they ask at most 100 nodes a second between them."""


class NotListed(NetMeshError):
    exit_code = ExitCode.POLICY_REJECTED


class Aggregators:
    def __init__(
        self, mesh: Mesh, exchange: Exchange, config: AggregatorConfig, state_dir: Path
    ) -> None:
        """Starts the groups of the config, and those that were spawned in earlier runs."""
        self._mesh, self._exchange, self._config = mesh, exchange, config
        self._file = saved_groups(state_dir)
        self._saved = (self._file.read() or SavedGroups({})).groups
        self._groups: dict[str, Group] = {}
        self._turn = asyncio.Lock()
        self._latest: Census | None = None
        self._began_at = -inf
        for name, (template, count) in config.groups.items():
            if (saved := self._saved.get(name)) and saved.configured != count:
                del self._saved[name]  # The file has been edited since, and has the last word.
            self._start(
                name, template, self._saved[name].replicas if name in self._saved else count
            )
        for name, saved in self._saved.items():
            if name not in self._groups and saved.configured is None:
                self._start(name, config.templates.get(saved.template), saved.replicas)
        for each in (self.inspect, self.ls, self.query, self.spawn, self.scale, self.remove):
            exchange.offer(f"aggregator_{each.__name__}", each, to_members=True)

    async def inspect(self, name: str | None) -> Report:
        self._admit("aggregator_inspect", self._config.readers)
        group = next(iter(self._groups.values()), None) if name is None else self._find(name)
        if group is None:
            return aggregation.NO_AGGREGATOR
        await self._summarize([group], fresh=False)
        report = group.report()
        return {
            "aggregator_installed": True,
            **{
                key: report[key] for key in ("source_subnet", "fold_kinds", "summary_interval_secs")
            },
            "generation": group.generation,
            "summary_count": len(group.summaries),
            "summaries": group.summaries,
            "group": group.name,
        }

    async def ls(self) -> Report:
        self._admit("aggregator_ls", self._config.readers)
        return {
            "target_node_id": self._mesh.identity.node_id,
            "group_count": len(self._groups),
            "groups": [self._report(group) for group in self._groups.values()],
        }

    async def query(self, kind: int, fresh: bool) -> Report:
        self._admit("aggregator_query", self._config.readers)
        groups = [g for g in self._groups.values() if g.template and kind in g.template.kinds]
        shown = aggregation.format_kind(kind)
        if not groups:
            raise SdkError(
                f"no group of this node summarizes the kind {shown}; see `net-mesh aggregator ls`"
            )
        await self._summarize(groups, fresh=fresh)
        summaries = [s for group in groups for s in group.summaries if s["fold_kind"] == shown]
        return {
            "target_node_id": self._mesh.identity.node_id,
            "fold_kind": shown,
            "fresh": fresh,
            "summary_count": len(summaries),
            "summaries": summaries,
        }

    async def spawn(self, name: str, template: str, replicas: int) -> Report:
        self._admit("aggregator_spawn")
        name = aggregation.parse_name(name, "the name")
        if template not in self._config.templates:
            known = ", ".join(self._config.templates) or "none; see `net-mesh up --aggregators`"
            raise SdkError(f"the node has no template {template[:64]!r}; it has {known}")
        if name in self._groups:
            raise SdkError(f"the group {name!r} exists; `net-mesh aggregator scale` resizes it")
        if len(self._groups) >= aggregation.MAX_GROUPS:
            raise SdkError(f"the node has {len(self._groups)} groups, the most; remove one first")
        self._save(name, SavedGroup(template, aggregation.checked_replicas(replicas, "the count")))
        return self._changed(self._start(name, self._config.templates[template], replicas))

    async def scale(self, name: str, template: str, replicas: int) -> Report:
        self._admit("aggregator_scale")
        group = self._find(name)
        if template != (own := self._template_of(name)):
            raise SdkError(f"the template of the group {name!r} is {own!r}, not {template[:64]!r}")
        _, configured = self._config.groups.get(name, (None, None))
        replicas = aggregation.checked_replicas(replicas, "the count")
        self._save(name, SavedGroup(template, replicas, configured))
        group.resize(replicas)
        return self._changed(group)

    async def remove(self, name: str) -> Report:
        self._admit("aggregator_remove")
        group = self._find(name)
        if name in self._config.groups:
            raise SdkError(
                f"the group {name!r} is in the node's --aggregators file; remove it there"
            )
        template = self._template_of(name)
        self._save(name, None)
        self._groups.pop(name).resize(0)
        return group.report() | {"template": template}

    def _admit(self, operation: str, others: Collection[int | bytes] | None = ()) -> None:
        """Operators, of the mesh or of the config, may do anything. None admits every member."""
        asker, exchange = ASKER.get(), self._exchange
        listed = {exchange.owner, *exchange.operators, *self._config.operators, *(others or ())}
        if others is not None and not {asker, ids.node_id(asker)} & listed:
            refusal = NotListed(
                f"{asker.hex()} is not an operator of this mesh, and the node's --aggregators file "
                "does not list it for this"
            )
            exchange.on_refusal(asker, operation, refusal)
            raise refusal

    def _start(self, name: str, template: Template | None, replicas: int) -> Group:
        group = self._groups[name] = Group(self._mesh, name, template, self._census)
        group.resize(replicas)
        return group

    def _find(self, name: str) -> Group:
        if name not in self._groups:
            raise SdkError(f"the node has no group {name[:64]!r}; see `net-mesh aggregator ls`")
        return self._groups[name]

    def _template_of(self, name: str) -> str:
        """A group of the config is its own template."""
        return name if name in self._config.groups else self._saved[name].template

    def _report(self, group: Group) -> Report:
        return group.report() | {"template": self._template_of(group.name)}

    def _changed(self, group: Group) -> Report:
        report = self._report(group)
        log.info("the aggregator %s has %d replica(s)", group.name, group.size)
        return {key: value for key, value in report.items() if key != "healthy_count"}

    def _save(self, name: str, group: SavedGroup | None) -> None:
        """Before the change takes effect, so that one which cannot be saved does not happen."""
        groups = {key: each for key, each in {**self._saved, name: group}.items() if each}
        self._file.write(SavedGroups(groups))
        self._saved = groups

    async def _summarize(self, groups: list[Group], *, fresh: bool) -> None:
        if due := [g for g in groups if g.template and (fresh or not g.generation)]:
            census = await self._census(fresh=fresh)
            for group in due:
                group.summarize(census)

    async def _census(self, *, fresh: bool = False) -> Census:
        """One at a time. Those who wait for their turn share the next."""
        clock = self._mesh.network.clock
        asked_at = clock()
        async with self._turn:
            nodes = len(self._latest.nodes) if self._latest else 0
            life = 0 if fresh else _CENSUS_LIFE + _LIFE_PER_NODE * nodes
            if self._latest is None or self._began_at <= asked_at - life:
                began_at = clock()
                self._latest, self._began_at = await take_census(self._mesh), began_at
            return self._latest
