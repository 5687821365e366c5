"""`net-mesh down` and `net-mesh node status`."""

from typing import Annotated

from netmesh.base.durations import parse_duration
from netmesh.base.errors import DeadlineError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import option
from netmesh.cli.service_options import StateOptions
from netmesh.node.control import NotRunning

StopWait = Annotated[
    str, option("--wait", "DURATION", "How long the node may take to finish its calls and end.")
]

_STATUS_PATIENCE = 5.0


def down(invocation: Invocation, state: StateOptions, wait: StopWait = "15s") -> object:
    """Stop the node, once the calls that it is answering have finished."""
    control = state.control(invocation)
    incarnation = control.stop(parse_duration(wait, "--wait"))
    return {
        "state": "stopped",
        "was_running": incarnation is not None,
        **({"incarnation": incarnation} if incarnation else {}),
        "stale_metadata": control.has_crashed(),
    }


def status(invocation: Invocation, state: StateOptions) -> object:
    """Print whether the node runs and, if so, its peers, relays, membership and services."""
    control = state.control(invocation)
    report: dict[str, object] = {"state": "stopped", "state_dir": str(control.directory)}
    try:
        report = control.ask("status", _STATUS_PATIENCE)
    except DeadlineError as error:
        report |= {"state": "unresponsive", "detail": str(error)}
    except NotRunning as error:
        report["detail"] = str(error)
        if control.has_crashed():
            detail = "the last node did not stop cleanly; `net-mesh up` starts it again"
            report |= {"state": "stale_metadata", "detail": detail}
    invocation.output.show(report, human=_by_row(report))
    return None


def _by_row(report: dict[str, object]) -> dict[str, object]:
    """Numbered keys give each field of a list's records a line of its own."""
    rows = dict(report)
    for key, value in report.items():
        if isinstance(value, dict):
            rows[key] = _by_row(value)
        elif isinstance(value, list) and all(isinstance(each, dict) for each in value):
            rows[key] = dict(enumerate(value, 1))
    return rows
