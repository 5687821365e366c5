"""All that is known of a run. The checks read nothing else."""

import msgspec

from loadtests.soak.records import Call, Execution
from loadtests.soak.usage import Sample


class Outage(msgspec.Struct, frozen=True):
    blows: list[str]
    began: float
    healed: float


class Eviction(msgspec.Struct, frozen=True):
    name: str
    reported: float
    """When `member remove` returned."""
    applied_by: list[str]
    expires: float


class History(msgspec.Struct):
    began: float = 0
    """When every route first worked."""
    ended: float = 0
    calls: list[Call] = []
    executions: list[Execution] = []
    outages: list[Outage] = []
    evictions: list[Eviction] = []
    samples: list[Sample] = []
    members: dict[str, str] = {}
    """The state of each in the operator's ledger, at the end."""
    logs: dict[str, str] = {}
    mishaps: list[str] = []
    """What ended the run early."""
