"""A process in a container, with its three streams on one socket to the engine."""

import contextlib
import socket
import struct
import threading
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import IO, Any

import docker.errors

from netmesh_harness.backend import Launch, feed
from netmesh_harness.errors import HarnessError
from netmesh_harness.waiting import PATIENCE, until

_FRAME = struct.Struct(">B3xI")
_STDOUT = 1
# It waits for a line first: output that came with the engine's HTTP reply would be lost in the
# client's buffer. Then it tells its process id, which the engine knows only from outside, and waits
# again, so that the id is alone in the first frame.
_PRELUDE = ["sh", "-c", 'read -r _ && echo $$ && read -r _ && exec "$@"', "sh"]


class Execution:
    def __init__(
        self,
        api: Any,
        container: str,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        workdir: str = "/",
    ) -> None:
        self._api = api
        self._container = container
        self._status: int | None = None
        self._pump: threading.Thread | None = None
        command = [*_PRELUDE, *argv]
        self._id = api.exec_create(container, command, stdin=True, environment=env, workdir=workdir)
        self._stream = api.exec_start(self._id, socket=True)
        self._socket: socket.socket = getattr(self._stream, "_sock", self._stream)
        self._socket.settimeout(PATIENCE)
        self._reader = self._socket.makefile("rb")
        self.write(b"\n")
        pid = (self._frame() or (0, b""))[1].strip()
        if not pid.isdigit():
            self.close()
            raise HarnessError(
                f"cannot run a command in a container: {pid.decode(errors='replace')}; "
                "check that its image has `sh`"
            )
        self._pid = int(pid)
        self.write(b"\n")
        self._socket.settimeout(None)

    def follow(self, launch: Launch) -> None:
        """Copy the output to the launch's files, in the background."""
        stdout, stderr = launch.stdout.open("wb"), launch.stderr.open("wb")

        def pump() -> None:
            with stdout, stderr:
                self._copy(stdout, stderr)

        self._pump = threading.Thread(target=pump, daemon=True)
        self._pump.start()

    def finish(self) -> tuple[int, str, str]:
        """Wait for the status, stdout and stderr."""
        stdout, stderr = BytesIO(), BytesIO()
        with contextlib.closing(self):
            self._socket.settimeout(PATIENCE)
            self._copy(stdout, stderr)
        until(lambda: self.poll() is not None, what="a command in a container to end")
        assert self._status is not None
        texts = [each.getvalue().decode(errors="replace") for each in (stdout, stderr)]
        return self._status, texts[0], texts[1]

    def write(self, data: bytes, timeout: float = PATIENCE) -> None:
        feed(self._socket.fileno(), self._socket.sendall, data, timeout)

    def close_input(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def signal(self, number: int) -> None:
        kill = ["sh", "-c", f"kill -{int(number)} {self._pid}"]
        try:
            Execution(self._api, self._container, kill).finish()
        except docker.errors.APIError as error:
            raise HarnessError(
                f"cannot signal a process: {error.explanation}; heal any pause of its host first"
            ) from None

    def poll(self) -> int | None:
        if self._status is None and not (self._pump and self._pump.is_alive()):
            state = self._api.exec_inspect(self._id)
            self._status = None if state["Running"] else state["ExitCode"]
        return self._status

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._pump:
            self._pump.join()
        self._reader.close()
        if response := getattr(self._stream, "_response", None):
            response.close()
        self._socket.close()

    def _frame(self) -> tuple[int, bytes] | None:
        with contextlib.suppress(ConnectionError):
            if len(header := self._reader.read(_FRAME.size)) == _FRAME.size:
                stream, size = _FRAME.unpack(header)
                return stream, self._reader.read(size)
        return None

    def _copy(self, stdout: IO[bytes], stderr: IO[bytes]) -> None:
        for stream, data in iter(self._frame, None):
            sink = stdout if stream == _STDOUT else stderr
            sink.write(data)
            sink.flush()
