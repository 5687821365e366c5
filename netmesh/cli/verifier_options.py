"""The options of commands that ask named nodes what they enforce."""

from dataclasses import dataclass
from typing import Annotated

from netmesh.base.durations import parse_duration
from netmesh.base.errors import UsageError
from netmesh.cli.options import flag, option
from netmesh.cli.service_options import StateOptions

VERIFIER = option(
    "--verifier",
    "NODE",
    "A node to hear from: self, a member's name or entity id, or ENTITY@HOST:PORT#KEY. Repeats.",
)
DryRun = Annotated[bool, flag("--dry-run", "Revoke nothing.")]


@dataclass(frozen=True)
class CarrierOptions(StateOptions):
    wait: Annotated[str, option("--wait", "DURATION", "How long each verifier may take.")] = "10s"

    @property
    def patience(self) -> float:
        if not (seconds := parse_duration(self.wait, "--wait")):
            raise UsageError(
                "--wait is zero, so no verifier could answer; give a duration such as 5s"
            )
        return seconds
