"""`net-mesh ice sign`."""

from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, argument, flag, option
from netmesh.cli.plan import LocalPlan, Place, Signer
from netmesh.cli.proposal_files import confirm, read_proposal
from netmesh.cli.service_options import StateOptions


def sign(
    invocation: Invocation,
    path: Annotated[str, argument("PROPOSAL", "The file that --propose wrote.")],
    state: StateOptions,
    identity: Annotated[
        str | None,
        option("--identity", "PATH", "The operator's key. Default: the profile's, or the node's."),
    ] = None,
    yes: Annotated[bool, flag("--yes", "Sign without asking.")] = False,
    inspect_target: InspectTarget = False,
) -> object:
    """Co-sign a proposal, offline. It prints what the commit takes as --sig."""
    from netmesh.store.identity_file import load_identity
    from netmesh.store.state_dir import StateDir

    if identity is not None and state.state_dir is not None:
        raise UsageError("give --identity or --state-dir, not both")
    origin = "default" if identity is None and state.state_dir is None else "flag"
    if origin == "default" and invocation.profile.identity:
        identity, origin = invocation.profile.identity, "profile"
    directory = StateDir(state.directory(invocation))
    key = directory.own_key() if identity is None else load_identity(identity)
    if inspect_target:
        missing = Signer("unavailable", origin, reason="no identity is configured")
        signer = Signer("configured", origin, key.entity_id) if key else missing
        return LocalPlan(Place(path, "argument"), signer=signer)
    if key is None:
        raise UsageError("signing needs an operator's key: pass --identity PATH")
    import time

    import msgspec

    proposal = read_proposal(path)
    proposal.require_current(int(time.time() * 1000))
    confirm(proposal, "sign", yes=yes)
    return msgspec.to_builtins(proposal.signed_by(key))
