"""A managed mesh on loopback: the real relay and operator commands, and devices that join it."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadtests.bench.keys import NET_MESH
from loadtests.bench.processes import free_port, output_of, started
from netmesh import Mesh
from netmesh.authority.invitation import Token
from netmesh.node.joining import join
from netmesh.store.state_dir import StateDir
from netmesh.transport.udp import UdpNetwork


@contextmanager
def relay(host: str, *flags: str) -> Iterator[tuple[int, str]]:
    """Yields its process id and its address."""
    with started([NET_MESH, "relay", "serve", "--bind", f"{host}:0", *flags]) as child:
        yield child.pid, child.receive()["relay"]


class Operator:
    """Its state directory lies in the working one, and outlasts each run."""

    def __init__(self, host: str, *flags: str) -> None:
        self.directory = _new_directory(Path())
        self._flags = ["--bind", f"{host}:{free_port()}", *flags]

    @contextmanager
    def running(self) -> Iterator[int]:
        """Yields the process id."""
        command = [NET_MESH, "up", "--enroll", "--state-dir", self.directory, *self._flags]
        with started(command) as child:
            child.receive()
            yield child.pid

    def invite(self, uses: int) -> str:
        flags = ["--state-dir", self.directory, "--uses", str(uses)]
        return json.loads(output_of(NET_MESH, "invite", "create", *flags))["token"]


@contextmanager
def memory_directory() -> Iterator[Path]:
    """For the state of many nodes, which on machines of their own would not queue for one disk."""
    with tempfile.TemporaryDirectory(prefix="netmesh-bench-", dir="/dev/shm") as directory:
        yield Path(directory)


async def joined_directory(token: str, host: str, parent: Path) -> Path:
    directory = _new_directory(parent)
    await join(StateDir(directory), Token.parse(token), UdpNetwork(), host=host)
    return directory


async def device(token: str, host: str, parent: Path = Path()) -> Mesh:
    """A new member on this address, yet to be opened."""
    return Mesh.joined(await joined_directory(token, host, parent), bind=f"{host}:0")


def _new_directory(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix="state-", dir=parent.absolute()))
