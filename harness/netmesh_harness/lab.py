"""A running topology, which owns everything that was started for it."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal, Self

from netmesh_harness.backend import Hosts, Wires
from netmesh_harness.errors import HarnessError
from netmesh_harness.faults import Faults
from netmesh_harness.machine import Machine
from netmesh_harness.redaction import Secrets
from netmesh_harness.settings import Settings
from netmesh_harness.topology import Host, Network, Topology

Backend = Literal["processes", "containers"]

_EXTRA = {"processes": ["psutil"], "containers": ["psutil", "docker", "testcontainers"]}


class Lab:
    """Index it by a host's name, or unpack it in the order of declaration."""

    def __init__(
        self, topology: Topology, backend: Backend, settings: Settings | None = None
    ) -> None:
        check_platform(backend)
        from netmesh_harness import scratch

        self.topology = topology
        self.backend = backend
        self.secrets = Secrets()
        scratch.sweep()
        with ExitStack() as stack:
            directory = stack.enter_context(scratch.scratch_directory())
            hosts, self._wires = self._open(stack, directory, settings or Settings())
            self.faults = Faults(list(topology.hosts), self.__getitem__, hosts, self._wires)
            self._machines = {
                name: self._furnish(host, hosts, directory) for name, host in topology.hosts.items()
            }
            self._stack = stack.pop_all()

    def _open(self, stack: ExitStack, directory: Path, settings: Settings) -> tuple[Hosts, Wires]:
        if self.backend == "containers":
            from netmesh_harness.containers.hosts import ContainerHosts
            from netmesh_harness.containers.wires import KernelWires

            containers = stack.enter_context(closing(ContainerHosts(settings)))
            containers.start(self.topology)
            return containers, KernelWires(self.topology, containers)

        from netmesh_harness.processes.hosts import LocalHosts
        from netmesh_harness.processes.wires import LocalWires

        local = stack.enter_context(closing(LocalHosts(self.topology, directory)))
        return local, stack.enter_context(closing(LocalWires(self.topology, local.holder_of)))

    def _furnish(self, host: Host, hosts: Hosts, directory: Path) -> Machine:
        logs = directory / f"{host.name}.logs"
        logs.mkdir()
        machine = Machine(host.name, hosts, self._wires, logs, self.secrets)
        for path, source in host.files.items():
            machine.copy(Path(source), path)
        return machine

    def __getitem__(self, name: str) -> Machine:
        if name not in self._machines:
            raise HarnessError(f"no host {name!r}; choose from {', '.join(self._machines)}")
        return self._machines[name]

    def __iter__(self) -> Iterator[Machine]:
        return iter(self._machines.values())

    def describe_network(self) -> str:
        return self._wires.describe()

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            if not failure:
                self.faults.prove()


class Harness:
    """The `harness` fixture: starts labs on one back end, for the length of one test."""

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self.backend = backend
        self.labs: list[Lab] = []
        self._settings = settings
        self._secrets: list[Secrets] = []
        self._stack = ExitStack()

    def start(self, *parts: Host | Network) -> Lab:
        lab = Lab(Topology(*parts), self.backend, self._settings)
        self._stack.callback(lab.close)
        self.labs.append(lab)
        self._secrets.append(lab.secrets)
        return lab

    def redact(self, text: str) -> str:
        """Blank out the secrets of every lab, even once it is closed."""
        for secrets in self._secrets:
            text = secrets.redact(text)
        return text

    def close(self) -> None:
        self.labs.clear()
        self._stack.close()


def check_platform(backend: str) -> None:
    if backend not in _EXTRA:
        raise HarnessError(f"no back end {backend!r}; choose from {', '.join(_EXTRA)}")
    if sys.platform != "linux":
        raise HarnessError("the harness needs Linux; run the tests in a Linux VM or container")
    if missing := [name for name in _EXTRA[backend] if not importlib.util.find_spec(name)]:
        raise HarnessError(f"{missing[0]} is not installed; install 'netmesh[harness]'")
