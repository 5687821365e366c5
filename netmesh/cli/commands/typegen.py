"""`net-mesh typegen`: capture contracts, generate bindings from them, and compare them."""

import logging
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Annotated

from netmesh.base import paths
from netmesh.base.durations import parse_duration
from netmesh.base.errors import ExitCode, NetMeshError, SdkError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import JoinedPlan, plan_joined
from netmesh.cli.options import OptionGroup, RefusedNode, TargetOptions, flag, option
from netmesh.cli.plan import LocalPlan, Place, Plan
from netmesh.cli.target import MeshPlan, flag_of, plan_client

if TYPE_CHECKING:
    from netmesh.typegen.snapshot import Descriptor, Query

log = logging.getLogger(__name__)

_LANGUAGES = {"python": "python", "py": "python", "ts": "ts", "typescript": "ts"}


class BreakingChange(NetMeshError):
    exit_code = ExitCode.BREAKING_CHANGE


@dataclass(frozen=True)
class Selection(OptionGroup):
    tag: Annotated[
        list[str] | None, option("--tag", "TAG...", "Only tools with any of these tags.")
    ] = None
    tool: Annotated[
        list[str] | None, option("--tool", "TOOL_ID...", "Only these, as TOOL or SERVER/TOOL.")
    ] = None
    wait: Annotated[
        str | None,
        option("--wait", "DURATION", "Listen this long for providers that are still starting."),
    ] = None
    node: RefusedNode = None

    def query(self) -> "Query":
        from netmesh.typegen.snapshot import Query

        return Query(tuple(self.tag or ()), tuple(self.tool or ()))


@dataclass(frozen=True)
class _Capture(Plan):
    mesh: MeshPlan | JoinedPlan
    destination: str
    wait: float

    def report(self, invocation: Invocation) -> dict[str, object]:
        return {"destination": self.destination, **self.mesh.report(invocation)}

    def run(self, invocation: Invocation, query: "Query") -> "list[Descriptor]":
        from netmesh.cli.capture import capture
        from netmesh.cli.runner import run

        found = run(invocation, self.mesh, partial(capture, invocation, query, self.wait)) or []
        out = paths.expand(self.destination)
        # Finding nothing most often means that a provider is down.
        if not found and (any(out.iterdir()) if out.is_dir() else out.exists()):
            raise SdkError(
                f"no tool was found, so {out} is left as it is; "
                "`net-mesh cap search` lists the tools in reach"
            )
        return found


def _plan_capture(
    invocation: Invocation, selection: Selection, target: TargetOptions, out: str
) -> _Capture:
    wait = 0.0 if selection.wait is None else parse_duration(selection.wait, "--wait")
    return _Capture(plan_joined(invocation, target) or plan_client(invocation, target), out, wait)


def snapshot(
    invocation: Invocation,
    out: Annotated[str, option("--out", "PATH", "The snapshot file to write.")],
    selection: Selection,
    target: TargetOptions,
) -> object:
    """Save the contracts of the tools that this identity may call. No tool runs."""
    plan = _plan_capture(invocation, selection, target, out)
    if target.inspect_target:
        return plan
    from netmesh.typegen.snapshot import save

    found = plan.run(invocation, selection.query())
    if not found:
        log.warning("no tool matched, so the snapshot is empty")
    save(paths.expand(out), selection.query(), found)
    schemas = (schema or "" for each in found for schema in (each.input_schema, each.output_schema))
    return {"tool_count": len(found), "schema_bytes": len("".join(schemas).encode()), "out": out}


def generate(
    invocation: Invocation,
    language: Annotated[str, option("--language", "LANGUAGE", "python or ts.")],
    selection: Selection,
    target: TargetOptions,
    from_snapshot: Annotated[
        str | None, option("--from-snapshot", "PATH", "Read this snapshot, and use no network.")
    ] = None,
    out: Annotated[str, option("--out", "DIR", "The folder to write into.")] = "./generated",
) -> object:
    """Write typed bindings for tools on the mesh or in a snapshot.

    A tool that cannot be generated is named with the reason, and the others are still written.
    """
    if (chosen := _LANGUAGES.get(language.strip().lower())) is None:
        raise UsageError(f"--language must be python or ts, not {language!r}")
    if from_snapshot is None:
        plan: Plan = _plan_capture(invocation, selection, target, out)
    else:
        _refuse_live_flags(invocation, selection, target)
        plan = LocalPlan(Place(from_snapshot, "flag"), Place(out, "flag"))
    if target.inspect_target:
        return plan
    from netmesh.typegen.generate import generate
    from netmesh.typegen.snapshot import load

    query = selection.query()
    if isinstance(plan, _Capture):
        found, source, captured_at = plan.run(invocation, query), "live discovery", None
    else:
        saved = load(paths.expand(str(from_snapshot)))
        found = query.select(saved.descriptors)
        source, captured_at = f"snapshot {from_snapshot}", saved.captured_at
        for tool_id in query.missing(found):
            log.warning("the snapshot has no tool %s that matches", tool_id)
    if not found:
        log.warning("no tool matched, so there are no bindings")
    outcome = generate(found, chosen, paths.expand(out), source, captured_at)
    for tool_id, reason in outcome.skipped.items():
        log.warning("skipped the tool %r: %s", tool_id[:300], reason)
    return {
        "language": chosen,
        "tool_count": len(outcome.modules),
        "files_written": outcome.file_count,
        **({"skipped": list(outcome.skipped)} if outcome.skipped else {}),
        "out": out,
    }


def _refuse_live_flags(invocation: Invocation, selection: Selection, target: TargetOptions) -> None:
    # An identity alone reaches nobody, and the Rust net-mesh lets it pass.
    names = [
        each.name for each in fields(target) if each.name not in ("identity", "inspect_target")
    ]
    given = [flag_of(name) for name in names if getattr(target, name) is not None]
    given += ["--timeout"] * (invocation.time_left() is not None)
    given += ["--wait"] * (selection.wait is not None)
    if given:
        raise UsageError(f"--from-snapshot uses no network; remove {', '.join(given)}")


def diff(
    invocation: Invocation,
    old: Annotated[str, option("--from", "PATH", "The snapshot that callers were built on.")],
    new: Annotated[str, option("--to", "PATH", "The newer snapshot.")],
    exit_code: Annotated[bool, flag("--exit-code", "Exit 14 if a change breaks callers.")] = False,
) -> None:
    """Compare two snapshots.

    A change breaks callers if it removes a tool, narrows an input or widens an output.
    """
    from netmesh.typegen.diff import as_text, report
    from netmesh.typegen.snapshot import load

    found = report(*(load(paths.expand(path)).descriptors for path in (old, new)))
    invocation.output.show(found, human=as_text(found))
    if exit_code and found["breaking_count"]:
        raise BreakingChange(f"{found['breaking_count']} change(s) would break callers")
