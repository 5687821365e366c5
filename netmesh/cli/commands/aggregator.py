"""`net-mesh aggregator`."""

from dataclasses import replace
from typing import Annotated, Any

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import NodeOptions, plan_operation
from netmesh.cli.options import argument, flag, option
from netmesh.cli.values import parse_unsigned
from netmesh.contracts import aggregation

Report = dict[str, Any]
Name = Annotated[str, option("--name", "NAME", "The group's name, unique on its node.")]
Template = Annotated[str, option("--template", "NAME", "A template of the node's config.")]
Replicas = Annotated[
    str, option("--replica-count", "N", f"From 1 to {aggregation.MAX_REPLICAS} replicas.")
]

_GROUP_COLUMNS = (
    *("name", "template", "source_subnet", "fold_kinds"),
    *("summary_interval_secs", "healthy_count", "replica_count"),
)


def inspect(
    invocation: Invocation,
    options: NodeOptions,
    name: Annotated[
        str | None, option("--name", "NAME", "The group to show. Default: the first.")
    ] = None,
) -> object:
    """Show one aggregator group of a node, with its latest summaries."""
    wanted = None if name is None else aggregation.parse_name(name, "--name")
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    if plan.is_local:
        return aggregation.NO_AGGREGATOR
    _show_summaries(invocation, plan.ask("aggregator_inspect", name=wanted))
    return None


def ls(
    invocation: Invocation,
    options: NodeOptions,
    remote: Annotated[
        bool, flag("--remote", "Refuse to run unless the flags or the profile name a peer.")
    ] = False,
) -> object:
    """List a node's aggregator groups and the health of their replicas."""
    if remote and (options.local or not (options.node_addr or invocation.profile.node_addr)):
        raise UsageError("--remote needs a peer, from --node-addr or the profile, and no --local")
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    if plan.is_local:
        return {"registry_installed": False, "group_count": 0, "groups": []}
    listing = plan.ask("aggregator_ls")
    invocation.output.show(listing, human=[_brief(each) for each in listing["groups"]])
    return None


def query(
    invocation: Invocation,
    options: NodeOptions,
    target: Annotated[str, argument("TARGET", "The id of the node that hosts the aggregators.")],
    kind: Annotated[str, option("--kind", "KIND", "1 or capabilities; 3 or reservations.")],
    fresh: Annotated[bool, flag("--fresh", "Summarize now, not from the latest round.")] = False,
) -> object:
    """Print the summaries of one kind that a node's aggregators have, for each subnet."""
    if options.node is not None:
        raise UsageError("TARGET names the node to ask; remove --node")
    node, fold = ids.parse_id(target, "TARGET"), aggregation.parse_kind(kind, "--kind")
    plan = plan_operation(invocation, replace(options, node=str(node)), has_local_form=False)
    if options.inspect_target:
        return {"provider_node_id": node, **plan.report(invocation)}
    if (peer := getattr(plan.way, "target", None)) and peer.node_id == node:
        plan = replace(plan, node=None)  # Only an operator's request may name another node.
    _show_summaries(invocation, plan.ask("aggregator_query", kind=fold, fresh=fresh))
    return None


def spawn(
    invocation: Invocation, options: NodeOptions, name: Name, template: Template, count: Replicas
) -> object:
    """Start a group from a template. It runs again whenever its node does."""
    return _change(invocation, options, "aggregator_spawn", name, **_shape(template, count))


def scale(
    invocation: Invocation, options: NodeOptions, name: Name, template: Template, count: Replicas
) -> object:
    """Change the number of a group's replicas. Those that stay are not restarted."""
    return _change(invocation, options, "aggregator_scale", name, **_shape(template, count))


def remove(invocation: Invocation, options: NodeOptions, name: Name) -> object:
    """Stop and forget a group that was spawned."""
    return _change(invocation, options, "aggregator_remove", name)


def _shape(template: str, count: str) -> Report:
    replicas = parse_unsigned(count, "--replica-count")
    return {
        "template": aggregation.parse_name(template, "--template"),
        "replicas": aggregation.checked_replicas(replicas, "--replica-count"),
    }


def _change(
    invocation: Invocation, options: NodeOptions, operation: str, name: str, **shape: object
) -> object:
    name = aggregation.parse_name(name, "--name")
    plan = plan_operation(invocation, options, has_local_form=False)
    if options.inspect_target:
        return plan
    group = plan.ask(operation, name=name, **shape)
    invocation.output.show(group, human=_brief(group))
    return None


def _brief(group: Report) -> Report:
    problems = {each["diagnostic"] for each in group["replicas"]} - {None}
    shown = {key: group[key] for key in _GROUP_COLUMNS if key in group}
    return shown | {"problem": sorted(problems)}


def _show_summaries(invocation: Invocation, report: Report) -> None:
    rows = [
        {
            "group": each["group"],
            "subnet": each["source_subnet"],
            "authority": each["authority"] and each["authority"][:8],
            "kind": each["fold_kind"],
            "buckets": ",".join(f"{name}={count}" for name, count in each["buckets"]),
            "nodes": each["load"]["nodes"],
            "calls": each["load"]["calls_running"],
            "load": each["load"]["cpu_load_1m_max"],
            "taken_at": each["timestamp"] // 1000,
        }
        for each in report["summaries"]
    ]
    invocation.output.show(report, human=rows or report)
