"""`net-mesh ice`: break-glass commits. Each is previewed, confirmed, and signed by enough."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.committing import CommitOptions, Committer, parse_millis, parse_node
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import argument, flag, option
from netmesh.cli.proposal_files import confirm, read_proposal, read_signature, write_proposal

_Chain = Annotated[str, argument("CHAIN", "The chain's id, from `snapshot get`.")]


@dataclass(frozen=True)
class IceOptions(CommitOptions):
    dry_run: Annotated[bool, flag("--dry-run", "Print the preview, and stop.")] = False
    yes: Annotated[bool, flag("--yes", "Commit without asking.")] = False
    propose: Annotated[
        str | None, option("--propose", "FILE", "Write a proposal for others to sign, and stop.")
    ] = None
    valid_for: Annotated[
        str | None,
        option("--valid-for", "DURATION", "How long a proposal lasts, up to 1d. Default: 5m."),
    ] = None
    proposal: Annotated[
        str | None, option("--proposal", "FILE", "Commit this proposal, not a new one.")
    ] = None
    sig: Annotated[
        list[str] | None,
        option("--sig", "JSON", "What `ice sign` printed, or @FILE; repeatable."),
    ] = None


def freeze_cluster(
    invocation: Invocation,
    ttl: Annotated[str, option("--ttl", "DURATION", "How long the freeze lasts.")],
    options: IceOptions,
) -> object:
    """Stop the supervisor from moving replicas, and refuse `admin` commits, for a while."""
    return _force(invocation, options, "FreezeCluster", lambda: [parse_millis(ttl, "--ttl")])


def thaw_cluster(invocation: Invocation, options: IceOptions) -> object:
    """End a freeze."""
    return _force(invocation, options, "ThawCluster", list)


def flush_avoid_lists(
    invocation: Invocation,
    scope: Annotated[str, option("--scope", "SCOPE", "global, local:NODE or on-peer:NODE.")],
    options: IceOptions,
) -> object:
    """Empty every avoid list or one node's, or take one peer off them all."""
    kind, colon, node = scope.strip().lower().partition(":")

    def fields() -> list[Any]:
        if kind not in (("local", "on-peer") if colon else ("global",)):
            raise UsageError(f"--scope must be global, local:NODE or on-peer:NODE, not {scope!r}")
        return [kind]

    return _force(invocation, options, "FlushAvoidLists", fields, node if colon else None)


def force_evict_replica(
    invocation: Invocation,
    chain: _Chain,
    victim: Annotated[str, argument("VICTIM", "The node that loses its copy.")],
    options: IceOptions,
) -> object:
    """Delete a node's copy of a chain now, even in a freeze and even if it is the last."""
    return _force(invocation, options, "ForceEvictReplica", _id(chain, "CHAIN"), victim)


def force_restart_daemon(
    invocation: Invocation,
    daemon: Annotated[str, argument("DAEMON_ID", "The daemon's id, from `daemon ls`.")],
    name: Annotated[str, option("--name", "NAME", "Its name, as a check on the id.")],
    options: IceOptions,
) -> object:
    """Restart a daemon now, whatever pause its failures have earned."""
    number = _id(daemon, "DAEMON_ID")
    return _force(invocation, options, "ForceRestartDaemon", lambda: [*number(), name])


def force_cutover(
    invocation: Invocation,
    chain: _Chain,
    target: Annotated[str, argument("TARGET", "The node that gets a copy.")],
    options: IceOptions,
) -> object:
    """Pin a copy of a chain to a node, even a cordoned one, in place of another holder's."""
    return _force(invocation, options, "ForceCutover", _id(chain, "CHAIN"), target)


def kill_migration(
    invocation: Invocation,
    migration: Annotated[str, argument("MIGRATION", "Its id, from `snapshot get`.")],
    options: IceOptions,
) -> object:
    """Abort a copy in flight, and keep the chain off its target until invalidate-placement."""
    return _force(invocation, options, "KillMigration", _id(migration, "MIGRATION"))


def _id(text: str, what: str) -> Callable[[], list[Any]]:
    return lambda: [ids.parse_id(text, what)]


def _force(
    invocation: Invocation,
    options: IceOptions,
    kind: str,
    fields: Callable[[], list[Any]],
    node: str | None = None,
) -> object:
    """`kind` names a class of `actions`. Its fields are parsed only if the command is to run."""
    plan = options.plan(invocation, options.dry_run)
    if options.inspect_target:
        return plan
    from netmesh.services.operations import actions
    from netmesh.services.operations.refusals import Refusal

    values, name = fields(), None
    if node is not None:
        number, name = parse_node(node, is_live=not plan.is_local)
        values.append(number)
    life_ms, others = _life(options), [read_signature(each) for each in options.sig or ()]
    earlier = None if options.proposal is None else read_proposal(options.proposal)
    committer = Committer(plan)
    proposal = committer.propose(getattr(actions, kind)(*values), name, life_ms)
    if earlier and earlier.action != proposal.action:
        raise Refusal(
            "not_simulated",
            f"{options.proposal} proposes another action: {earlier.action.envelope}",
        )
    proposal = earlier or proposal
    if options.dry_run:
        return proposal.preview
    if options.propose is not None:
        write_proposal(options.propose, proposal)
        written = {"proposal": options.propose, "expires_at": proposal.expires_at_ms // 1000}
        return {"preview": proposal.preview, **written}
    confirm(proposal, "commit", yes=options.yes)
    return {"preview": proposal.preview, "commit": committer.commit(proposal, others)}


def _life(options: IceOptions) -> int | None:
    from netmesh.services.operations.proposal import LONGEST_LIFE_MS

    if options.propose is not None and (options.dry_run or options.sig or options.proposal):
        raise UsageError("--propose only writes a file; leave out --dry-run, --proposal and --sig")
    if options.valid_for is None:
        return None
    if options.propose is None:
        raise UsageError("--valid-for needs --propose")
    if not 0 < (life_ms := parse_millis(options.valid_for, "--valid-for")) <= LONGEST_LIFE_MS:
        raise UsageError("--valid-for must be more than 0, and at most 1d")
    return life_ms
