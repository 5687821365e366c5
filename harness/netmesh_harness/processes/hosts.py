"""A host as a directory and the local processes that run in it."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from netmesh_harness.backend import Launch, NotAFile, feed
from netmesh_harness.processes.family import Family
from netmesh_harness.topology import Topology

_PEEK = os.WEXITED | os.WNOHANG | os.WNOWAIT


class Child:
    def __init__(self, launch: Launch, home: str, family: Family) -> None:
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        with launch.stdout.open("wb") as stdout, launch.stderr.open("wb") as stderr:
            # Through a shell, so that a missing program is exit 127, as it is in a container.
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", 'exec "$@"', "sh", *launch.argv],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                cwd=home,
                env={"PATH": path, **launch.env, **family.marker},
                start_new_session=True,
            )
        assert self._process.stdin
        self._input = self._process.stdin
        self._family = family
        family.adopt(self._process.pid)

    def write(self, data: bytes, timeout: float) -> None:
        feed(self._input.fileno(), self._input.write, data, timeout)

    def close_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._input.close()

    def signal(self, number: int) -> None:
        self._family.members()  # Note its descendants while they can still be traced to it.
        self._process.send_signal(number)

    def poll(self) -> int | None:
        if self._process.returncode is None:
            with contextlib.suppress(ChildProcessError):
                if not os.waitid(os.P_PID, self._process.pid, _PEEK):
                    return None
            self._family.members()  # Until it is reaped, its id can name no other session.
        status = self._process.poll()
        return 128 - status if status and status < 0 else status

    def reap(self) -> None:
        self.close_input()
        self._process.wait()


class LocalHosts:
    def __init__(self, topology: Topology, directory: Path) -> None:
        self._directory = directory
        self._families = {name: Family(directory / f"{name}.pids") for name in topology.hosts}
        self._children: list[Child] = []
        for name in topology.hosts:
            (directory / name).mkdir(0o700)

    def home(self, host: str) -> str:
        return str(self._directory / host)

    def launch(self, host: str, launch: Launch) -> Child:
        self._children.append(child := Child(launch, self.home(host), self._families[host]))
        return child

    def read(self, host: str, path: str) -> bytes | None:
        if not Path(path).exists():
            return None
        if not Path(path).is_file():
            raise NotAFile(host, path)
        return Path(path).read_bytes()

    def destination(self, path: str) -> str:
        return os.path.realpath(path)

    def kill(self, host: str) -> None:
        self._families[host].kill()

    def freeze(self, host: str, frozen: bool) -> None:
        self._families[host].freeze(frozen)

    def holder_of(self, protocol: str, port: int) -> str | None:
        """The host that has a socket with this local port."""
        families = self._families.items()
        return next((name for name, each in families if each.holds_port(protocol, port)), None)

    def close(self) -> None:
        for family in self._families.values():
            family.kill()
        for child in self._children:
            child.reap()
