"""`net-mesh doctor`: why a node does not work, and what to do about it."""

from functools import partial

from netmesh.base.errors import NetMeshError
from netmesh.cli.invocation import Invocation
from netmesh.cli.service_options import StateOptions


def doctor(invocation: Invocation, state: StateOptions) -> object:
    """Check the state directory, the clock, the operator, the relays, the NAT and the path.

    Each finding that is not ok comes with a remedy. The exit code is 1 if any is a problem.
    """
    from netmesh.cli.stopping import run_until_stopped
    from netmesh.node.doctor.network import check_network
    from netmesh.node.doctor.storage import check_state, check_storage
    from netmesh.store.state_dir import StateDir
    from netmesh.transport.udp import UdpNetwork

    directory = StateDir(state.directory(invocation))
    findings = [check_state(directory), *check_storage(directory)]
    if findings[0].status == "ok":
        work = partial(check_network, directory, UdpNetwork())
        findings += run_until_stopped(lambda: work, hosted=False) or []
    invocation.output.show([each._asdict() for each in findings])
    if problems := [each.check for each in findings if each.status == "problem"]:
        raise NetMeshError(
            f"there is a problem with: {', '.join(dict.fromkeys(problems))}; "
            "each row of the report gives its remedy"
        )
    return None
