"""`net-mesh up`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from netmesh.cli.delegations import AuthorityOptions
from netmesh.cli.invocation import Invocation
from netmesh.cli.node_plan import UpOptions, plan_node
from netmesh.cli.service_options import MetricsOptions, StateOptions

if TYPE_CHECKING:
    from netmesh.cli.stopping import Work


def up(
    invocation: Invocation,
    state: StateOptions,
    options: UpOptions,
    authority: AuthorityOptions,
    metrics: MetricsOptions,
) -> object:
    """Run this machine's node in the foreground, until `down` or a signal.

    With --enroll it is the operator of a mesh, and admits devices. On a directory that has joined
    a mesh it runs as that device. Otherwise it is a node of whoever holds its PSK.
    """
    from netmesh.cli.stopping import run_until_stopped

    def prepare() -> "Work[None]":
        from netmesh.cli.node_run import NodeRun

        control = state.control(invocation)
        plan = plan_node(invocation, control.directory, options, authority, metrics)
        node = NodeRun(plan, invocation.output)
        held.enter_context(control.claim())
        return node.run

    with ExitStack() as held:
        return run_until_stopped(prepare, hosted=True)
