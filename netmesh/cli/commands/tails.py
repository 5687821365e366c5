"""`net-mesh log tail` and `failures tail`."""

import time
from dataclasses import replace
from typing import Annotated

from netmesh.base import ids
from netmesh.base.text import printable
from netmesh.cli.following import Follower, Row
from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import NodeOptions, plan_operation
from netmesh.cli.options import flag, option
from netmesh.cli.values import parse_unsigned
from netmesh.contracts.log_levels import LEVELS, parse_level

NoFollow = Annotated[bool, flag("--no-follow", "Exit after the rows that the node has now.")]
_SINCE = "Only the rows whose seq is above this. Default: all that are kept."


def log(
    invocation: Invocation,
    options: NodeOptions,
    min_level: Annotated[
        str | None, option("--min-level", "LEVEL", "One of trace, debug, info, warn, error.")
    ] = None,
    daemon: Annotated[
        str | None, option("--daemon", "ID", "Only the rows of this daemon, by id or name.")
    ] = None,
    node_filter: Annotated[
        str | None, option("--node-filter", "ID", "Only the rows of this node, which is asked.")
    ] = None,
    since: Annotated[str | None, option("--since", "SEQ", _SINCE)] = None,
    follow: Annotated[bool, flag("--follow", "Wait for rows. This is the default.", "-f")] = False,
    no_follow: NoFollow = False,
) -> object:
    """Follow the log of a node and of its daemons, until a signal."""
    level = parse_level(LEVELS[0] if min_level is None else min_level)
    origin = None if node_filter is None else ids.parse_id(node_filter, "--node-filter")
    start = None if since is None else parse_unsigned(since, "--since")
    if options.local and daemon is not None:  # There is no daemon that a name could mean.
        ids.parse_id(daemon, "--daemon")
    if origin is not None and options.node is None and not options.local:
        options = replace(options, node=str(origin))
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan

    def show(row: Row) -> None:
        source = row["daemon"] or "-"
        _show(invocation, row, row["ts_ms"], f"{row['level']:<5}  {source:<12}  {row['message']}")

    follower = Follower(start, show, forever=follow or not no_follow)
    follower.read(plan, "log", min_level=level, daemon=daemon, origin=origin)
    return None


def failures(
    invocation: Invocation,
    options: NodeOptions,
    since: Annotated[str | None, option("--since-seq", "SEQ", _SINCE)] = None,
    no_follow: NoFollow = False,
) -> object:
    """Follow what goes wrong on a node, such as crashes of its daemons, until a signal."""
    start = None if since is None else parse_unsigned(since, "--since-seq")
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan

    def show(row: Row) -> None:
        _show(invocation, row, row["recorded_at_ms"], f"{row['source']:<19}  {row['reason']}")

    Follower(start, show, forever=not no_follow).read(plan, "failures")
    return None


def _show(invocation: Invocation, row: Row, at_ms: int, rest: str) -> None:
    """People get columns that line up from row to row, with the stranger's text last."""
    if invocation.output.is_for_people:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at_ms // 1000))
        invocation.output.write(printable(f"{row['seq']:>6}  {second}.{at_ms % 1000:03}Z  {rest}"))
    else:
        invocation.output.event(row)
