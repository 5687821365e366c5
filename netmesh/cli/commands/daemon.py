"""`net-mesh daemon`."""

from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import NodeOptions, plan_operation

_COLUMNS = ("id", "name", "member", "lifecycle", "health", "restart_state", "restarts", "error")


def list_daemons(invocation: Invocation, options: NodeOptions) -> object:
    """List the services that `up` supervises. The operator's node lists those of every node."""
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    rows = [] if plan.is_local else plan.ask("daemons")
    invocation.output.show(rows, human=[{key: row[key] for key in _COLUMNS} for row in rows])
    return None
