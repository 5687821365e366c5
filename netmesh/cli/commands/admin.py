"""`net-mesh admin`: routine commits, each signed by one operator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from netmesh.base import ids
from netmesh.base.errors import SdkError, UsageError
from netmesh.cli.committing import CommitOptions, Committer, NodeArgument, parse_millis, parse_node
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import flag, option

_DEADLINE = "How long the calls and the replicas may take."
_TIME_TO_START = 60.0
_Wait = Annotated[bool, flag("--wait", "Return once the node is through, and fail if it is not.")]


@dataclass(frozen=True)
class AdminOptions(CommitOptions):
    dry_run: Annotated[bool, flag("--dry-run", "Print the envelope, offline, and stop.")] = False


def drain(
    invocation: Invocation,
    node: NodeArgument,
    drain_for: Annotated[str, option("--drain-for", "DURATION", _DEADLINE)],
    options: AdminOptions,
    wait: _Wait = False,
) -> object:
    """Finish a node's calls, stop its services and move its replicas, by a deadline.

    It stays out of service, through restarts too, until exit-maintenance.
    """
    return _commit(invocation, options, "Drain", node, lambda: [_span(drain_for)], wait)


def enter_maintenance(
    invocation: Invocation,
    node: NodeArgument,
    options: AdminOptions,
    drain_for: Annotated[
        str | None, option("--drain-for", "DURATION", f"{_DEADLINE} Default: 10m.")
    ] = None,
    wait: _Wait = False,
) -> object:
    """Drain a node, and keep it out of service until exit-maintenance."""
    return _commit(invocation, options, "EnterMaintenance", node, lambda: [_span(drain_for)], wait)


def exit_maintenance(
    invocation: Invocation, node: NodeArgument, options: AdminOptions, wait: _Wait = False
) -> object:
    """Return a drained node to service."""
    return _commit(invocation, options, "ExitMaintenance", node, wait=wait)


def cordon(invocation: Invocation, node: NodeArgument, options: AdminOptions) -> object:
    """Place no new replica on a node, and steer failover to other providers."""
    return _commit(invocation, options, "Cordon", node)


def uncordon(invocation: Invocation, node: NodeArgument, options: AdminOptions) -> object:
    """Lift a cordon."""
    return _commit(invocation, options, "Uncordon", node)


def drop_replicas(
    invocation: Invocation,
    node: NodeArgument,
    chains: Annotated[list[str], option("--chain", "CHAIN_ID...", "The chains to drop.")],
    options: AdminOptions,
) -> object:
    """Delete a node's copies of some chains, and keep those off it until invalidate-placement."""

    def numbers() -> list[object]:
        return [tuple(ids.parse_id(each, "--chain") for each in chains)]

    return _commit(invocation, options, "DropReplicas", node, numbers)


def invalidate_placement(
    invocation: Invocation, node: NodeArgument, options: AdminOptions
) -> object:
    """Forget what earlier commits pinned to a node or barred from it, and place replicas anew."""
    return _commit(invocation, options, "InvalidatePlacement", node)


def restart_all_daemons(
    invocation: Invocation, node: NodeArgument, options: AdminOptions
) -> object:
    """Restart each of a node's services, once its calls have finished."""
    return _commit(invocation, options, "RestartAllDaemons", node)


def clear_avoid_list(invocation: Invocation, node: NodeArgument, options: AdminOptions) -> object:
    """Let a node copy again, at once, from the peers that it has failed to copy from."""
    return _commit(invocation, options, "ClearAvoidList", node)


def _span(text: str | None) -> int | None:
    return None if text is None else parse_millis(text, "--drain-for")


def _commit(
    invocation: Invocation,
    options: AdminOptions,
    kind: str,
    node: str,
    fields: Callable[[], list[Any]] = list,
    wait: bool = False,
) -> object:
    """`kind` names a class of `actions`, which is too heavy to import for the help."""
    if options.inspect_target:
        return options.plan(invocation, options.dry_run)
    from netmesh.services.operations import actions
    from netmesh.services.operations.rules import USUAL_DRAIN_MS

    number, name = parse_node(node, is_live=not (options.local or options.dry_run))
    action = getattr(actions, kind)(number, *fields())
    if wait and (options.local or options.dry_run):
        raise UsageError("--wait needs a running node")
    if options.dry_run:
        return {"dry_run": True, "envelope": action.envelope}
    committer = Committer(options.plan(invocation, False))
    proposal = committer.propose(action, name)
    if not wait:
        return committer.commit(proposal, [])
    if isinstance(action, actions.ExitMaintenance):
        goal, patience = "Active", _TIME_TO_START
    else:
        span = USUAL_DRAIN_MS if action.drain_for_ms is None else action.drain_for_ms
        goal, patience = "Maintenance", span / 1000 + 1
    result = committer.commit(proposal, [], patience)
    if result["problem"] or not (result["applied"] and result["maintenance"] == goal):
        raise SdkError(
            f"commit {result['commit_id']} stands, but the node is {result['maintenance']}: "
            f"{result['problem'] or 'it has not confirmed in time'}"
        )
    return result
