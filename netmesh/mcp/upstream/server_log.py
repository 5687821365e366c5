"""Where a wrapped server's stderr goes.

It is ours, unless something is `listening` or the logger `netmesh.server` has a handler of its
own. Then it is read as lines, with the server's secrets hidden. They become records of that logger,
or else printable lines on our stderr, each behind the server's name.
"""

import asyncio
import contextlib
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator

from netmesh.base.limits import KIB
from netmesh.base.text import printable
from netmesh.mcp.lines import LineSplitter, LongLine
from netmesh.mcp.upstream.process import Command, hide

log = logging.getLogger("netmesh.server")

Listener = Callable[[str, list[str]], None]
"""Gets a server's name and some of its lines."""

MAX_RECORD = 16 * KIB
_READ_SIZE = 4 * KIB
"""Small, so that a flood of short lines leaves the event loop its turns."""
_REST_PER_WORK, _SHORTEST_REST = 9, 0.002
"""A flood gets a tenth of the node's time. Past that, the server waits on its full pipe."""
_DRAIN_TIME = 0.1

_listeners: list[Listener] = []


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Hear the servers that start inside the block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class ServerLog:
    def __init__(self, name: str, command: Command) -> None:
        self.stderr: int | None = None
        """The descriptor to give the server, or None if it should share ours."""
        if log.handlers or _listeners:
            self._name = name
            self._secrets = [line.strip() for each in command.secrets for line in each.splitlines()]
            self._reading, self.stderr = os.pipe()
            self._splitter = LineSplitter(MAX_RECORD)
            self._loop = asyncio.get_running_loop()
            os.set_blocking(self._reading, False)
            self._listen_after(0)

    def close(self) -> None:
        """Log the last words of a server that has ended."""
        if self.stderr is None:
            return
        self._rest.cancel()
        self._loop.remove_reader(self._reading)
        # A descendant that left the process group may never stop writing.
        give_up = time.thread_time() + _DRAIN_TIME
        while self._read() and time.thread_time() < give_up:
            pass
        self._record(b"\n")
        os.close(self._reading)
        os.close(self.stderr)

    def _listen_after(self, pause: float) -> None:
        loop = self._loop
        self._rest = loop.call_later(pause, loop.add_reader, self._reading, self._read_and_rest)

    def _read_and_rest(self) -> None:
        began = time.thread_time()
        self._loop.remove_reader(self._reading)
        try:
            self._read()
        finally:
            self._listen_after(max((time.thread_time() - began) * _REST_PER_WORK, _SHORTEST_REST))

    def _read(self) -> bool:
        try:
            self._record(os.read(self._reading, _READ_SIZE))
        except BlockingIOError:
            return False
        return True

    def _record(self, data: bytes) -> None:
        text = hide(self._secrets, "\n".join(map(self._text, self._splitter.feed(data))))
        if not (lines := [line for each in text.split("\n") if (line := each.rstrip())]):
            return
        for listener in _listeners:
            listener(self._name, lines)
        if log.handlers:
            for line in lines:
                log.info("%s", line)
        elif log.level <= logging.INFO and sys.stderr:
            shown = (printable(f"[{self._name}] {line.expandtabs()}") for line in lines)
            with contextlib.suppress(OSError):
                print("\n".join(shown), file=sys.stderr, flush=True)

    def _text(self, line: bytes | LongLine) -> str:
        if not isinstance(line, LongLine):
            return line.decode(errors="replace")
        # The cut may run through a secret, which is then no longer recognised.
        head, tail = (hide(self._secrets, each.decode(errors="replace")) for each in line)
        margin = max(map(len, self._secrets), default=0)
        return f"{head[: max(len(head) - margin, 0)]} [...] {tail[margin:]}"
