"""A program on a host. Its output goes to files, so it never blocks on a reader."""

import contextlib
import json
import shlex
import signal
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from netmesh_harness.backend import Handle, Launch
from netmesh_harness.errors import CheckFailed
from netmesh_harness.redaction import Secrets
from netmesh_harness.waiting import PATIENCE, until


class Process:
    def __init__(
        self,
        launch: Launch,
        handle: Handle,
        secrets: Secrets,
        again: Callable[[], "Process"],
        scrape: Callable[[], str],
    ) -> None:
        self.launch = launch
        self._handle = handle
        self._secrets = secrets
        self._again = again
        self._scrape = scrape
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._offset = 0

    def __str__(self) -> str:
        return self._secrets.redact(shlex.join(self.launch.argv))

    @property
    def status(self) -> int | None:
        """None while it runs. Death by signal N is 128 + N."""
        return self._handle.poll()

    @property
    def stdout(self) -> str:
        return self.launch.stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self.launch.stderr.read_text(errors="replace")

    def write(self, data: str | bytes, timeout: float = PATIENCE) -> None:
        __tracebackhide__ = True
        try:
            self._handle.write(data.encode() if isinstance(data, str) else data, timeout)
        except TimeoutError:
            raise self.failure(f"did not read its input within {timeout:g} s") from None
        except OSError as error:
            raise error.with_traceback(None) from None  # The frames below hold the data.

    def finish(self, data: str | bytes, timeout: float = PATIENCE) -> int:
        """Give it the last of its input and wait for its status, all within `timeout`."""
        __tracebackhide__ = True
        began = time.monotonic()
        with contextlib.suppress(ConnectionError):  # Its status says why it stopped reading.
            self.write(data, timeout)
        self.close_input()
        self._await(lambda: self.status is not None, timeout, "exit", time.monotonic() - began)
        return self.wait()

    def close_input(self) -> None:
        self._handle.close_input()

    def line(self, timeout: float = PATIENCE) -> str:
        """The next line of stdout."""
        self._await(self._has_line, timeout, "print a line")
        return self._lines.popleft().decode(errors="replace")

    def json(self, timeout: float = PATIENCE) -> Any:
        """The next line of stdout, parsed."""
        line = self.line(timeout)
        try:
            return json.loads(line)
        except ValueError:
            shown = self._secrets.redact(line)[:200]
            raise self.failure(f"printed {shown!r}, which is not JSON") from None

    def event(self, name: str, timeout: float = PATIENCE) -> dict[str, Any]:
        """Skip lines up to the next JSON object whose `event` is `name`."""

        def find() -> dict[str, Any] | None:
            while self._has_line():
                with contextlib.suppress(ValueError):
                    event = json.loads(self.line())
                    if isinstance(event, dict) and event.get("event") == name:
                        return event
            return None

        return dict(self._await(find, timeout, f"report {name!r}"))

    def await_log(self, text: str, timeout: float = PATIENCE) -> None:
        self._await(lambda: text in self.stderr, timeout, f"log {text!r}")

    def wait(self, timeout: float = PATIENCE) -> int:
        self._await(lambda: self.status is not None, timeout, "exit")
        assert self.status is not None
        return self.status

    def signal(self, number: int) -> None:
        if self.status is None:
            self._handle.signal(number)

    def stop(self, timeout: float = PATIENCE) -> int:
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        if self.status is not None:
            raise self.failure("had ended before it could be killed")
        self.signal(signal.SIGKILL)
        self.wait()

    def restart(self) -> "Process":
        """Start the same command again, killing this one first if it still runs."""
        self.signal(signal.SIGKILL)
        self.wait()
        return self._again()

    def metrics(self) -> str:
        """What it serves at `/metrics` on `$NET_MESH_METRICS_ADDR`, or nothing."""
        return self._scrape()

    def failure(self, what: str) -> CheckFailed:
        state = "running" if self.status is None else f"exit status {self.status}"
        log = self._secrets.redact(self.stderr)[-2000:]
        return CheckFailed(f"`{self}` {what} ({state}); its stderr ends:\n{log}")

    def _await(
        self, condition: Callable[[], Any], timeout: float, what: str, spent: float = 0
    ) -> Any:
        try:
            found = until(lambda: condition() or self.status is not None, timeout - spent)
        except CheckFailed:
            raise self.failure(f"did not {what} within {timeout:g} s") from None
        # It may have met the condition between the look and its exit.
        if found is True and not (found := condition()):
            raise self.failure(f"ended, and did not {what}")
        return found

    def _has_line(self) -> bool:
        if not self._lines:
            with self.launch.stdout.open("rb") as output:
                output.seek(self._offset)
                fresh = output.read()
            self._offset += len(fresh)
            self._partial += fresh
            if b"\n" in fresh:
                *lines, self._partial = self._partial.split(b"\n")
                self._lines.extend(map(bytes, lines))
        return bool(self._lines)
