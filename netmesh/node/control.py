"""How a command finds and asks the node that runs on a state directory.

The lock alone says whether a node runs, since it ends with its holder. A request and its answer
are a line of JSON each, on a socket that only the owner can open. This side needs no event loop.
"""

import contextlib
import errno
import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from netmesh.base import files
from netmesh.base.answers import result_of
from netmesh.base.errors import ConnectError, DeadlineError, NetMeshError

VERSION = 1
PATIENCE = 10.0

_LONGEST_ADDRESS = 100
_POLL = 0.01
_LOCK_PATIENCE = 0.5
"""A command that only looks at the lock holds it for an instant, which must not stop a start."""
_TIME_TO_EXIT = 2.0


class NotRunning(ConnectError):
    """No node runs on the state directory."""


class Busy(NetMeshError):
    """A node runs on the state directory."""


class NodeControl:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.socket_path = directory / "node" / "control.sock"
        self._lock = directory / "node" / "up"

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Be the directory's one node, or raise Busy."""
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(files.lock(self._lock, _LOCK_PATIENCE))
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                raise self.busy() from None
            yield

    def busy(self) -> Busy:
        return Busy(f"a node is already running on {self.directory}; `net-mesh down` stops it")

    def is_running(self) -> bool:
        try:
            with files.open_regular(self._lock.with_suffix(".lock")) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def has_crashed(self) -> bool:
        """Whether the last node ended without tidying up."""
        return self.socket_path.exists() and not self.is_running()

    def ask(self, operation: str, patience: float = PATIENCE, /, **arguments: object) -> Any:
        """Return the node's answer, or raise its refusal with its exit code."""
        request = {"version": VERSION, "operation": operation, "arguments": arguments}
        try:
            with self._connect(patience) as connection, connection.makefile("rb") as answers:
                connection.sendall(json.dumps(request).encode() + b"\n")
                line = answers.readline()
        except TimeoutError:
            raise DeadlineError(
                f"the node on {self.directory} did not answer within {patience:g} s; "
                "see `net-mesh node status`"
            ) from None
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            raise NotRunning(f"the node on {self.directory} stopped before it answered")
        return result_of(json.loads(line))

    def stop(self, wait: float) -> str | None:
        """Drain and stop the node within `wait` seconds. Return its incarnation, if one ran."""
        give_up = time.monotonic() + wait
        drain = max(wait - _TIME_TO_EXIT, wait / 2)
        try:
            incarnation: str | None = self.ask("stop", max(wait, 1.0), drain=drain)
        except NotRunning:
            incarnation = None
        while self.is_running():
            if time.monotonic() >= give_up:
                raise DeadlineError(
                    f"the node on {self.directory} is stopping, but has not ended after "
                    f"{wait:g} s; raise --wait"
                )
            time.sleep(_POLL)
        return incarnation

    @contextlib.contextmanager
    def address(self) -> Iterator[str]:
        """A name for the socket that fits in a socket address, however deep the directory is."""
        path = self.socket_path
        if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
            yield str(path)
        elif Path("/proc/self/fd").is_dir():
            descriptor = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
            try:
                yield f"/proc/self/fd/{descriptor}/{path.name}"
            finally:
                os.close(descriptor)
        else:
            with contextlib.chdir(path.parent):
                yield path.name

    def _connect(self, patience: float) -> socket.socket:
        """A node holds its lock a little before it listens, and a little after."""
        give_up = time.monotonic() + patience
        while self.is_running():
            with contextlib.ExitStack() as unless_connected:
                connection = unless_connected.enter_context(socket.socket(socket.AF_UNIX))
                connection.settimeout(min(patience, 1e9))
                too_soon = (FileNotFoundError, ConnectionRefusedError, BlockingIOError)
                with contextlib.suppress(*too_soon), self.address() as address:
                    connection.connect(address)
                    unless_connected.pop_all()
                    return connection
            if time.monotonic() >= give_up:
                raise TimeoutError
            time.sleep(_POLL)
        raise NotRunning(f"no node is running on {self.directory}; start one with `net-mesh up`")
