"""A seeded in-memory network with a virtual clock, on which real nodes run."""

from netmesh.transport.simulator.hosts import Host, Nat
from netmesh.transport.simulator.network import Faults, Simulator

__all__ = ["Faults", "Host", "Nat", "Simulator"]
