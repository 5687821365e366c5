"""Counts and times calls. Every table here is bounded, whatever peers and handlers do."""

from bisect import bisect_left
from collections import Counter

from netmesh.wire.status import Status

BOUNDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)
MAX_SERVICES = 256
OTHER = "(other)"

_STATUS_NAMES = {int(status): status.name.lower() for status in Status}


class Tally:
    __slots__ = ("buckets", "failures", "seconds")

    def __init__(self) -> None:
        self.buckets = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0
        self.failures: Counter[str] = Counter()

    def add(self, status: int, seconds: float) -> None:
        self.buckets[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds
        if status:
            self.failures[_STATUS_NAMES.get(status, "application")] += 1

    @property
    def outcomes(self) -> dict[str, int]:
        return {"ok": sum(self.buckets) - self.failures.total(), **self.failures}


class _ByService(dict[str, Tally]):
    def __missing__(self, service: str) -> Tally:
        if service.startswith("netmesh."):  # The mesh's own streams end cancelled, as they should.
            return Tally()
        name = service if len(self) < MAX_SERVICES else OTHER
        return self.get(name) or self.setdefault(name, Tally())


class Meters:
    def __init__(self) -> None:
        self.served = _ByService()
        """Only calls that passed the gate, so each name is one that this node chose."""
        self.made = Tally()
        """Not by service: those names come from the peers' catalogues."""
