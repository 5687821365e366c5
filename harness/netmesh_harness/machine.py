"""A running host: its addresses, its home directory and its processes."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from netmesh_harness.backend import Hosts, Launch, NotAFile, Wires
from netmesh_harness.errors import HarnessError
from netmesh_harness.process import Process
from netmesh_harness.redaction import Secrets
from netmesh_harness.waiting import PATIENCE

Word = str | int | os.PathLike[str]

_FIRST_METRICS_PORT = 19464
_WRITE = 'umask 077 && mkdir -p -- "$1" && cat > "$2" && chmod "$3" -- "$2"'


class Machine:
    def __init__(self, name: str, hosts: Hosts, wires: Wires, logs: Path, secrets: Secrets) -> None:
        self.name = name
        self.home = PurePosixPath(hosts.home(name))
        """The working directory of every process. It outlasts them."""
        self.processes: list[Process] = []
        self.paused = False
        self._hosts = hosts
        self._wires = wires
        self._logs = logs
        self._secrets = secrets

    def __repr__(self) -> str:
        return f"<host {self.name}>"

    @property
    def ip(self) -> str:
        """Its address on its own network."""
        return self._wires.ip(self.name)

    @property
    def public_ip(self) -> str:
        """Its address as other networks see it."""
        return self._wires.public_ip(self.name)

    @property
    def namespace(self) -> str:
        """Names its network namespace."""
        return self._wires.namespace(self.name)

    def bind(self, port: int = 0) -> str:
        """The `HOST:PORT` for a program on this host to listen on."""
        return f"{self._wires.bind_ip(self.name)}:{port}"

    def address(self, port: int) -> str:
        """The `HOST:PORT` at which other hosts dial `bind(port)`, by UDP or TCP."""
        self._wires.expose(self.name, port)
        return f"{self.ip}:{port}"

    def start(self, *argv: Word, env: Mapping[str, str] | None = None) -> Process:
        words = [str(word) for word in argv]
        self._secrets.refuse_in([*words, *(env or {}).values()])
        if not words:
            raise HarnessError(f"nothing to start on {self.name}; give a program")
        if self.paused:
            raise HarnessError(f"{self.name} is paused; heal that fault before running a command")
        number = len(self.processes)
        port = _FIRST_METRICS_PORT + number
        log = f"{number:02}-{PurePosixPath(words[0]).name}"
        launch = Launch(
            words,
            {**self._environment(port), **(env or {})},
            self._logs / f"{log}.stdout",
            self._logs / f"{log}.stderr",
        )
        handle = self._hosts.launch(self.name, launch)
        process = Process(
            launch,
            handle,
            self._secrets,
            again=lambda: self.start(*words, env=env),
            scrape=lambda: self._scrape(port),
        )
        self.processes.append(process)
        return process

    def run(
        self,
        *argv: Word,
        stdin: str | bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float = PATIENCE,
        check: bool = True,
    ) -> Process:
        """Run a command to its end. With `check`, it must exit 0."""
        __tracebackhide__ = True
        process = self.start(*argv, env=env)
        if process.finish(stdin, timeout) != 0 and check:
            raise process.failure(f"failed on {self.name}")
        return process

    def write(
        self, path: str, data: str | bytes, *, secret: bool = False, executable: bool = False
    ) -> None:
        """Make a file that only the host's user can read. A `secret` is kept out of saved logs."""
        __tracebackhide__ = True
        if secret:
            self._secrets.add(data)
        file = self._in_home(path, self._hosts.destination)
        parent, mode = PurePosixPath(file).parent, "700" if executable else "600"
        done = self.run("sh", "-c", _WRITE, "write", parent, file, mode, stdin=data, check=False)
        if done.status != 0:
            raise HarnessError(
                f"cannot write {path} on {self.name}: {done.stderr.strip()}; "
                "give a path inside the host's home, on a disk with room"
            )

    def copy(self, source: Path, path: str) -> None:
        """Copy a local file or directory to the host."""
        if not source.is_dir():
            self.write(path, source.read_bytes(), executable=bool(source.stat().st_mode & 0o100))
        elif source.name != "__pycache__":
            for child in source.iterdir():
                self.copy(child, f"{path}/{child.name}")

    def read(self, path: str) -> str:
        """The text of a file in its home, even while the host is paused."""
        data = self._hosts.read(self.name, self._in_home(path))
        if data is None:
            raise FileNotFoundError(f"{self.name} has no {path}")
        return data.decode()

    def exists(self, path: str) -> bool:
        try:
            return self._hosts.read(self.name, self._in_home(path)) is not None
        except NotAFile:
            return True

    def running(self) -> list[Process]:
        return [process for process in self.processes if process.status is None]

    def _in_home(self, path: str, follow: Callable[[str], str] = str) -> str:
        """On local processes, any other path would be one of the real machine."""
        file = follow(os.path.normpath(self.home / path))
        if not PurePosixPath(file).is_relative_to(follow(str(self.home))):
            raise HarnessError(
                f"{path} leads out of the home of {self.name}; give a path inside the host's home"
            )
        return file

    def _environment(self, metrics_port: int) -> dict[str, str]:
        return {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "XDG_DATA_HOME": str(self.home / ".local/share"),
            "XDG_STATE_HOME": str(self.home / ".local/state"),
            "NET_MESH_METRICS_ADDR": self.bind(metrics_port),
        }

    def _scrape(self, port: int) -> str:
        reply = self._wires.ask(self.name, port, "GET /metrics HTTP/1.0\r\n\r\n")
        return reply.partition("\r\n\r\n")[2]
