"""`net-mesh snapshot`."""

import secrets
from typing import Any

from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import NodeOptions, plan_operation

_COUNTED = ("recently_emitted", "recent_failures", "admin_audit", "log_ring")


def get(invocation: Invocation, options: NodeOptions) -> object:
    """Print the daemons, replicas, peers and migrations. The operator's node sees them all."""
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    if plan.is_local:
        from netmesh.services.operations.views import View

        snapshot = View(plan.local_id).snapshot([], [], secrets.randbits(48))
    else:
        snapshot = plan.ask("snapshot")
    invocation.output.show(snapshot, human=_readable(snapshot))
    return None


def status(invocation: Invocation, options: NodeOptions) -> object:
    """Count the peers and daemons in each state, and say whether the mesh is frozen."""
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    if plan.is_local:
        from netmesh.services.operations.views import View

        return View(plan.local_id).status()
    return plan.ask("status")


def _readable(snapshot: dict[str, Any]) -> dict[str, Any]:
    """A line for each record. The rings, which have commands of their own, are only counted."""
    from netmesh.cli.human_output import line

    shown = dict(snapshot)
    shown.update({name: f"{len(snapshot[name])} row(s)" for name in _COUNTED})
    shown["in_flight_migrations"] = {each["id"]: each for each in snapshot["in_flight_migrations"]}
    for name in ("daemons", "replicas", "peers", "avoid_list", "in_flight_migrations"):
        shown[name] = {
            key: line({k: v for k, v in row.items() if v not in (None, []) and str(v) != str(key)})
            for key, row in shown[name].items()
        }
    return shown
