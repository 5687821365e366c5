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

    @property
    def ip(self) -> str:
        """Where the server binds."""
        return self._setting("ip") or "127.0.0.1"

    def dialed(self, address: str) -> str:
        """The server's address, as its client reaches it."""
        return address.replace(self.ip, self._setting("via") or self.ip)

    def _setting(self, name: str) -> str | None:
        return dict(each.partition("=")[::2] for each in self.options).get(name)

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"workload": Workload(**fields["workload"])})
