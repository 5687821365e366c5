"""The one rule for commands that read a node's view of the mesh.

They read the node that runs on the named state directory, or on the default one. `--local` asks
for the empty view of a node that exists only for the command. With neither, they exit 2.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, flag, option
from netmesh.cli.output import notice
from netmesh.cli.plan import NO_SIGNER, Plan, Signer, common_report
from netmesh.cli.service_options import StateOptions
from netmesh.node.control import NodeControl

NOTICE = "Starts a temporary supervisor for this command; does not inspect a running node."


@dataclass(frozen=True)
class ReadOptions(StateOptions):
    joined: Annotated[str | None, option("--joined", "DIR", "The same as --state-dir.")] = None
    local: Annotated[
        bool, flag("--local", "Show the empty view of a temporary node, not of a running one.")
    ] = False
    identity: Annotated[
        str | None, option("--identity", "PATH", "With --local: the temporary node's identity.")
    ] = None
    node: Annotated[
        str | None, option("--node", "ID", "With --local: the temporary node's id. Default: 1.")
    ] = None
    inspect_target: InspectTarget = False


@dataclass(frozen=True)
class _ReadPlan(Plan):
    mode: str
    details: Mapping[str, object]
    origins: Mapping[str, str]
    signer: Signer = NO_SIGNER

    def report(self, invocation: Invocation) -> dict[str, object]:
        ignored = invocation.profile.has_remote_defaults
        common = common_report(self.mode, self.signer, self.origins, ignored_profile=ignored)
        return {**self.details, "identity_required": False, **common}


def read(
    invocation: Invocation,
    options: ReadOptions,
    running: Callable[[NodeControl], object],
    empty: Callable[[int], object],
) -> object:
    """Return what `running` gets from the node, or `empty` for the temporary node's id."""
    named = [each for each in (options.state_dir, options.joined) if each is not None]
    if len(named) + options.local > 1:
        raise UsageError("give only one of --state-dir, --joined and --local")
    if options.local:
        return _temporary(invocation, options, empty)
    control = StateOptions(*named).control(invocation)
    if not named and not control.is_running():
        raise UsageError(
            f"no node is running on {control.directory}; pass --state-dir DIR to read a running "
            "node, or --local for the empty view of a temporary one"
        )
    if options.identity is not None or options.node is not None:
        raise UsageError("--identity and --node describe a temporary node, so they need --local")
    if options.inspect_target:
        origins = {"mode": "flag" if named else "default"}
        return _ReadPlan("running_node", {"state_dir": str(control.directory)}, origins)
    return running(control)


def _temporary(
    invocation: Invocation, options: ReadOptions, empty: Callable[[int], object]
) -> object:
    node = 1 if options.node is None else ids.parse_id(options.node, "--node")
    path = invocation.profile.identity if options.identity is None else options.identity
    signer = Signer(
        "unavailable", "default", reason="no identity is configured, and none is needed"
    )
    if path is not None:
        from netmesh.store.identity_file import load_identity

        origin = "profile" if options.identity is None else "flag"
        signer = Signer("configured", origin, load_identity(path).entity_id)
    if options.inspect_target:
        details = {"supervisor_node_id": node}
        return _ReadPlan("temporary_supervisor", details, {"mode": "flag"}, signer)
    notice(NOTICE)
    return empty(node)
