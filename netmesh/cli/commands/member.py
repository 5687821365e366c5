"""`net-mesh member`. Both commands use the ledger itself while the operator is stopped."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base.durations import parse_duration
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import argument, option
from netmesh.cli.service_options import StateOptions
from netmesh.node.control import PATIENCE, Busy, NodeControl, NotRunning

if TYPE_CHECKING:
    from netmesh.node.desk import StoppedDesk

log = logging.getLogger(__name__)

_COLUMNS = ("name", "state", "online", "up_to_date", "expires_at", "entity_id")


def list_members(invocation: Invocation, state: StateOptions) -> object:
    """List the devices that have joined, and those that were removed."""
    control = state.control(invocation)
    members = _either(control, lambda: control.ask("members"), lambda desk: desk.members())
    invocation.output.show(members, human=[{key: m[key] for key in _COLUMNS} for m in members])
    return None


def remove(
    invocation: Invocation,
    state: StateOptions,
    who: Annotated[str, argument("ENTITY|NAME", "The member's entity id or name.")],
    wait: Annotated[
        str, option("--wait", "DURATION", "How long to wait for the other members to confirm.")
    ] = "2s",
) -> object:
    """Evict a device for good, and revoke the invitation that admitted it.

    Repeat the command to see who has applied the removal since.
    """
    control, patience = state.control(invocation), parse_duration(wait, "--wait")
    report = _either(
        control,
        lambda: control.ask("remove", patience + PATIENCE, who=who, wait=patience),
        lambda desk: desk.remove(who),
    )
    if report["operator"] == "stopped":
        log.warning("the operator is stopped, so no node learns of this until `net-mesh up` runs")
    if others := report["same_invitation"]:
        log.warning("the same invitation admitted %s; check that each is yours", ", ".join(others))
    return report


def _either(
    control: NodeControl, running: Callable[[], Any], stopped: Callable[["StoppedDesk"], Any]
) -> Any:
    try:
        return running()
    except NotRunning:
        from netmesh.node.desk import StoppedDesk
        from netmesh.store.state_dir import StateDir

        desk = StoppedDesk(StateDir(control.directory))
    try:
        with control.claim():
            return stopped(desk)
    except Busy:  # It has just started.
        return running()
