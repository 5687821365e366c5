"""`net-mesh peer`."""

from typing import Any

from netmesh.cli.invocation import Invocation
from netmesh.cli.operations import NodeOptions, plan_operation

_GIB = 2**30


def list_peers(invocation: Invocation, options: NodeOptions) -> object:
    """List a node's peers, each asked now for its health, load, memory and version."""
    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    peers = [] if plan.is_local else plan.ask("peers")
    invocation.output.show(peers, human=[_brief(each) for each in peers])
    return None


def _brief(peer: dict[str, Any]) -> dict[str, object]:
    used, total = peer["mem_used_bytes"], peer["mem_total_bytes"]
    is_known = used is not None and total is not None
    return {
        **{key: peer[key] for key in ("name", "node", "health", "path", "address", "rtt_ms")},
        "maintenance": f"{peer['maintenance']},cordoned"
        if peer["cordoned"]
        else peer["maintenance"],
        "load": peer["cpu_load_1m"],
        "memory": f"{used / _GIB:.1f}/{total / _GIB:.1f}GiB" if is_known else None,
        "version": peer["software_version"],
        "capabilities": peer["capability_count"],
    }
