"""`net-mesh audit`. The log is on the operator's node, and any other passes the question on."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.following import Follower
from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import NodeOptions, OperationPlan, plan_operation
from netmesh.cli.options import OptionGroup, flag, option
from netmesh.cli.values import parse_unsigned

_VERIFY_PATIENCE = 600.0
_MOST_ROWS = 10_000
_KEY = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{20,}")


@dataclass(frozen=True)
class RowFilter(OptionGroup):
    by_operator: Annotated[
        str | None, option("--by-operator", "ID", "Only rows that this operator id signed.")
    ] = None
    force_only: Annotated[bool, flag("--force-only", "Only the rows of `ice`.")] = False
    since: Annotated[str | None, option("--since", "SEQ", "Only rows after this one.")] = None

    def parsed(self) -> dict[str, Any]:
        who = None if self.by_operator is None else ids.parse_id(self.by_operator, "--by-operator")
        since = parse_unsigned(self.since or "0", "--since")
        return {"since": since, "by_operator": who, "force_only": self.force_only}


def _plan(invocation: Invocation, options: NodeOptions) -> OperationPlan:
    if options.node is not None and not options.local:
        raise UsageError("a mesh has one audit log, so --node needs --local; remove it")
    return plan_operation(invocation, options, mesh_wide=True)


def recent(
    invocation: Invocation,
    rows: RowFilter,
    options: NodeOptions,
    limit: Annotated[
        str, typer.Option("--limit", "-n", metavar="N", help="How many rows at most.")
    ] = "100",
    start_ms: Annotated[
        str | None, option("--start-ms", "MS", "Only rows from this Unix millisecond on.")
    ] = None,
    end_ms: Annotated[
        str | None, option("--end-ms", "MS", "Only rows up to this Unix millisecond.")
    ] = None,
) -> object:
    """Print the latest commits, refusals, invitations, joins and removals, newest first."""
    plan = _plan(invocation, options)
    if options.inspect_target:
        return plan
    wanted, count = rows.parsed(), parse_unsigned(limit, "--limit")
    for name, text in (("start", start_ms), ("end", end_ms)):
        wanted[f"{name}_ms"] = None if text is None else parse_unsigned(text, f"--{name}-ms")
    if count > _MOST_ROWS and not plan.is_local:
        raise UsageError(f"--limit must be at most {_MOST_ROWS}; `audit stream` prints every row")
    found = [] if plan.is_local else plan.ask("audit", wanted=wanted, limit=count)
    invocation.output.show(found, human=[_readable(row) for row in found])
    return None


def stream(invocation: Invocation, rows: RowFilter, options: NodeOptions) -> object:
    """Print the audit log from its oldest row, or from --since, and follow it."""
    plan = _plan(invocation, options)
    if options.inspect_target:
        return plan
    wanted = rows.parsed()
    since = None if rows.since is None else wanted["since"]
    Follower(since, invocation.output.event, forever=True).read(plan, "audit_page", wanted=wanted)
    return None


def verify(
    invocation: Invocation,
    options: NodeOptions,
    head: Annotated[
        str | None,
        option("--head", "SEQ:HASH", "The head that an earlier run printed, which must remain."),
    ] = None,
) -> object:
    """Check the chain of hashes, and name the first row that is altered or missing."""
    plan = _plan(invocation, options)
    if options.inspect_target:
        return plan
    witness = None
    if head is not None:
        seq, _, hash = head.partition(":")
        witness = parse_unsigned(seq, "the row of --head"), ids.parse_hex(hash, "its hash").hex()
    if plan.is_local:
        return {"intact": True, "rows": 0, "first_seq": 1, "head": f"0:{bytes(32).hex()}"}
    return plan.ask("audit_verify", _VERIFY_PATIENCE, witness=witness)


def _readable(row: dict[str, Any]) -> dict[str, object]:
    from netmesh.cli.human_output import line

    details, outcome = dict(row["event"]), row["outcome"]
    return {
        "seq": row["seq"],
        "committed_at": row["committed_at_ms"] // 1000,
        "event": details.pop("kind"),
        "outcome": outcome if isinstance(outcome, str) else outcome["Rejected"]["kind"],
        "operators": row["operator_ids"],
        "details": _KEY.sub(
            r"\1...", line({k: v for k, v in details.items() if k != "blast_hash"})
        ),
    }
