"""`net-mesh mcp calls`: read a provider's call log."""

import errno
import heapq
import os
import time
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids, paths
from netmesh.base.durations import parse_duration
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import option
from netmesh.cli.service_options import StateOptions

if TYPE_CHECKING:
    from netmesh.mcp.call_log import Call

_LONG = ("entity_id", "browser", "anchor")


def calls(
    invocation: Invocation,
    state: StateOptions,
    call_log: Annotated[
        str | None, option("--call-log", "PATH", "The file that `wrap --call-log` was given.")
    ] = None,
    tool: Annotated[
        str, option("--tool", "PATTERN", "Only calls whose TOOL or SERVER/TOOL matches.")
    ] = "*",
    caller: Annotated[
        str | None, option("--caller", "WHO", "Only this name, entity id, browser or anchor.")
    ] = None,
    since: Annotated[
        str | None, option("--since", "DURATION", "Only calls of the last 30m, 2d and so on.")
    ] = None,
    limit: Annotated[str, option("--limit", "N", "How many of the latest calls to show.")] = "100",
) -> object:
    """List the calls that this machine's providers have served or denied, oldest first."""
    from netmesh.mcp.call_log import default_path, files_of, read_calls

    if not (limit.isascii() and limit.isdigit() and len(limit) < 10):
        raise UsageError("--limit must be a whole number")
    start = 0 if since is None else (time.time() - parse_duration(since, "--since")) * 1e3
    directory = state.directory(invocation)
    logs = [default_path(directory), *([] if state.state_dir else [default_path(None)])]
    if call_log is not None:
        if state.state_dir:
            raise UsageError("give --call-log or --state-dir, not both")
        logs = [paths.expand(call_log)]
    named = logs[0] if call_log else directory if state.state_dir else None
    if named and not any(each.exists() for each in files_of(named)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(named))

    def is_wanted(call: "Call") -> bool:
        names = (call.tool, call.tool.partition("/")[2])
        callers = (call.caller, call.member.lower(), *(call.guest or ()))
        return (
            call.time_ms >= start
            and (caller is None or caller.lower() in callers)
            and any(fnmatchcase(name, tool.lower()) for name in names)
        )

    found = (call for path in logs for call in read_calls(path) if is_wanted(call))
    latest = heapq.nlargest(
        int(limit), enumerate(found), key=lambda each: (each[1].time_ms, each[0])
    )
    rows = [_row(call) for _, call in reversed(latest)]
    brief = [{key: row[key] for key in row if key not in _LONG} for row in rows]
    invocation.output.show(rows, human=brief)
    return None


def _row(call: "Call") -> dict[str, object]:
    began = datetime.fromtimestamp(call.time_ms / 1e3, UTC).isoformat(timespec="milliseconds")
    return {
        "time": began.replace("+00:00", "Z"),
        "caller": call.member or ids.format_id(ids.origin_hash(bytes.fromhex(call.caller))),
        "entity_id": call.caller,
        "tool": call.tool,
        "outcome": call.outcome,
        "duration_ms": call.duration_us / 1e3,
        **(dict(zip(("browser", "anchor"), call.guest, strict=True)) if call.guest else {}),
    }
