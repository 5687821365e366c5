"""Test services across hosts, NATs and faults, on processes or containers. See docs/harness.md.

Every pytest run beside netmesh imports this package, so the back ends, and the libraries that they
need, load only when a lab starts.
"""

from netmesh_harness.errors import CheckFailed, HarnessError
from netmesh_harness.faults import Fault, Faults, Meter
from netmesh_harness.lab import Harness, Lab
from netmesh_harness.machine import Machine
from netmesh_harness.process import Process
from netmesh_harness.settings import Settings
from netmesh_harness.topology import Host, Nat, Network, Topology
from netmesh_harness.waiting import until

__all__ = [
    "CheckFailed",
    "Fault",
    "Faults",
    "Harness",
    "HarnessError",
    "Host",
    "Lab",
    "Machine",
    "Meter",
    "Nat",
    "Network",
    "Process",
    "Settings",
    "Topology",
    "until",
]
