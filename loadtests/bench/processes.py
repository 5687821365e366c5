"""Child processes that end with the block that started them."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]

STARTUP = 20.0
_SHUTDOWN = 2.0


class ChildError(Exception):
    """A process ended, fell silent or gave a wrong answer."""


class Child:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.pid = process.pid
        self.input = process.stdin.fileno()
        self.output = process.stdout.fileno()
        self._unread = b""

    def send(self, message: object) -> None:
        os.write(self.input, json.dumps(message).encode() + b"\n")

    def receive(self, timeout: float = STARTUP, end: bytes = b"\n") -> Any:
        """The next line of output, which is JSON."""
        deadline = time.monotonic() + timeout
        while end not in self._unread:
            if not select.select([self.output], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise ChildError(f"timed out: no output in {timeout:g} s")
            if not (chunk := os.read(self.output, 1 << 16)):
                raise ChildError("the process ended early")
            self._unread += chunk
        line, _, self._unread = self._unread.partition(end)
        return json.loads(line)


@contextlib.contextmanager
def started(command: Command, *, group: bool = False) -> Iterator[Child]:
    """With `group`, whatever the child starts is ended too, even if the child has hung."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=group) as process:
        try:
            yield Child(process)
        finally:
            try:
                process.stdin.close()
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SHUTDOWN)
            finally:
                process.kill()
                if group:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    if done.returncode:
        name = " ".join(map(str, command[:3]))
        raise ChildError(f"`{name}` exited {done.returncode}: {done.stderr.decode().strip()}")
    return done.stdout.decode()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def await_listener(port: int) -> None:
    deadline = time.monotonic() + STARTUP
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise ChildError(f"nothing listened on port {port} within {STARTUP:g} s")
