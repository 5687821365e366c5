"""`net-mesh transfer keep`."""

from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.cli.committing import Committer
from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import OperationOptions, plan_operation
from netmesh.cli.options import argument, flag, option
from netmesh.cli.transfer_options import read_ref
from netmesh.cli.values import parse_unsigned


def keep(
    invocation: Invocation,
    content: Annotated[str, argument("REF", "Its ref, or the id that `contents` shows.")],
    options: OperationOptions,
    copies: Annotated[
        str, option("--copies", "N", "How many nodes hold it, up to 16. 0 stops keeping it.")
    ] = "3",
    on: Annotated[
        list[str] | None,
        option("--on", "NODE", "Let this node hold it, and so read it; repeatable."),
    ] = None,
    anywhere: Annotated[
        bool, flag("--anywhere", "Let every member hold it, and so read it.")
    ] = False,
) -> object:
    """Have the mesh keep copies of content that is staged in this node's store.

    The copies go to nodes that run `up`: those that the store admits, and those that --on or
    --anywhere adds. A lost or damaged one is made again. It is an operator's commit.
    """
    has_local_form = options.inspect_target
    plan = plan_operation(
        invocation, options, signs=True, mesh_wide=True, has_local_form=has_local_form
    )
    if options.inspect_target:
        return plan
    import msgspec

    from netmesh.contracts.content_ref import parse_ref_or_hash
    from netmesh.services.operations.actions import MAX_AUDIENCE, MAX_COPIES, Keep, Staged

    if (count := parse_unsigned(copies, "--copies")) > MAX_COPIES:
        raise UsageError(f"--copies must be at most {MAX_COPIES}")
    hosts = tuple(each.strip() for text in on or () for each in text.split(","))
    if hosts and anywhere:
        raise UsageError("give --on or --anywhere, not both")
    if len(hosts) > MAX_AUDIENCE or not all(0 < len(each) <= 64 for each in hosts):
        raise UsageError(f"--on takes the names or ids of up to {MAX_AUDIENCE} nodes")
    named = parse_ref_or_hash(read_ref(content, "REF"), "REF")
    wanted, committer = named if isinstance(named, bytes) else named.id, Committer(plan)
    staged = plan.ask("staged", content=msgspec.to_builtins(wanted))
    source = staged and msgspec.convert(staged, Staged)
    action = Keep(wanted.hex(), count, source, hosts, anywhere)
    commit = committer.commit(committer.propose(action, None), [])
    return {"chain": action.chain, "content": action.content, "copies": count, **commit}
