"""What `admin`, `ice` and `transfer keep` share: getting a proposal, and committing it signed."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base import ids
from netmesh.base.durations import parse_duration
from netmesh.base.errors import ExitCode, NetMeshError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import OperationOptions, OperationPlan, plan_operation
from netmesh.cli.options import argument, option
from netmesh.cli.output import notice
from netmesh.node.control import PATIENCE, NodeControl

if TYPE_CHECKING:
    from netmesh.crypto.identity import Identity
    from netmesh.services.operations.actions import Action
    from netmesh.services.operations.proposal import Proposal, Signature

NodeArgument = Annotated[str, argument("NODE", "The node's id or, on a running mesh, its name.")]

_UNANSWERED = (ExitCode.CONNECTION, ExitCode.TIMEOUT)


@dataclass(frozen=True)
class CommitOptions(OperationOptions):
    supervisor_node: Annotated[
        str | None,
        option("--supervisor-node", "ID", "With --local: the supervisor's id. Default: 1."),
    ] = None

    @property
    def named_node(self) -> str | None:
        return self.supervisor_node if self.local else None

    def plan(self, invocation: Invocation, dry_run: bool) -> OperationPlan:
        if dry_run and self.inspect_target:
            raise UsageError("give --dry-run or --inspect-target, not both")
        if self.supervisor_node is not None and not self.local:
            raise UsageError("--supervisor-node describes a temporary supervisor; it needs --local")
        return plan_operation(invocation, self, signs=True, mesh_wide=True)


def parse_node(text: str, *, is_live: bool) -> tuple[int, str | None]:
    """An id, or else a name that only the running mesh can turn into one."""
    try:
        return ids.parse_id(text, "the node"), None
    except UsageError:
        if not (is_live and 0 < len(text.strip()) <= 64):
            raise
        return 0, text.strip()


def parse_millis(text: str, what: str) -> int:
    from netmesh.services.operations.actions import LONGEST_MS

    if (span := round(1000 * parse_duration(text, what))) > LONGEST_MS:
        raise UsageError(f"{what} must be at most 366d")
    return span


class Committer:
    def __init__(self, plan: OperationPlan) -> None:
        self._plan = plan
        self.key = _signing_key(plan)

    def propose(self, action: "Action", name: str | None, life_ms: int | None = None) -> "Proposal":
        import msgspec

        from netmesh.services.operations import proposal as proposals
        from netmesh.services.operations.actions import node_of
        from netmesh.services.operations.model import Desired, Observed

        plan, life_ms = self._plan, life_ms or proposals.USUAL_LIFE_MS
        if plan.is_local:
            empty = Desired(), Observed()
            return proposals.propose(action, plan.local_id, *empty, _now_ms(), life_ms)
        inquiry = proposals.Inquiry(action, name, life_ms, _now_ms()).signed_by(self.key)
        answer = self._ask("propose", 0, "nothing was committed", inquiry=inquiry)
        try:
            proposal = msgspec.convert(answer, proposals.Proposal)
        except msgspec.ValidationError as error:
            raise NetMeshError(f"the node's proposal is unreadable: {error}") from None
        if name is not None:
            action = msgspec.structs.replace(action, node=node_of(proposal.action))
        if proposal.action != action:
            raise NetMeshError("the node proposed another action, so nothing was signed")
        return proposal

    def commit(self, proposal: "Proposal", others: "list[Signature]", wait: float = 0) -> Any:
        signatures = [proposal.signed_by(self.key), *others]
        if self._plan.is_local:
            from netmesh.services.operations.commits import commit_to_nothing

            return commit_to_nothing(proposal, signatures, self.key.entity_id, _now_ms())
        unsure = "the commit may have been applied; `net-mesh audit recent` shows whether it was"
        result = self._ask(
            "commit", wait, unsure, proposal=proposal, signatures=signatures, wait=wait
        )
        if not result["applied"]:
            notice(
                f"The commit is recorded, but the node {ids.format_id(result['node'])} has "
                "not confirmed it. That node applies it when it is next in touch."
            )
        return result

    def _ask(self, operation: str, longer: float, if_lost: str, /, **arguments: object) -> Any:
        import msgspec

        try:
            return self._plan.ask(operation, longer + PATIENCE, **msgspec.to_builtins(arguments))
        except NetMeshError as error:
            if error.exit_code not in _UNANSWERED:
                raise
            failure = NetMeshError(f"{error}; {if_lost}")
            failure.exit_code = error.exit_code
            raise failure from None


def _signing_key(plan: OperationPlan) -> "Identity":
    from netmesh.cli.joined import JoinedPlan
    from netmesh.store.state_dir import StateDir

    if plan.identity:
        return plan.identity
    if isinstance(plan.way, JoinedPlan):
        return plan.way.identity
    if isinstance(plan.way, NodeControl) and (key := StateDir(plan.way.directory).own_key()):
        return key
    raise UsageError(
        "a commit is signed, so it needs an operator's key: pass --identity PATH or set identity "
        "in the profile"
    )


def _now_ms() -> int:
    return int(time.time() * 1000)
