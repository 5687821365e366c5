"""What a worker process is told to do."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from loadtests.bench.workload import Workload


@dataclass(frozen=True)
class Job:
    adapter: str
    options: list[str]
    workload: Workload
    warm_up: float
    seconds: float
    grace: float
    """How long after the last call starts its reply may still arrive."""
    peers: str
    """The directory of the peers' programs."""

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"workload": Workload(**fields["workload"])})
