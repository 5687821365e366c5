"""Where a wrapped server's stderr goes.

It is ours, unless the logger `netmesh.server` has a handler of its own. Then each line becomes a
record of that logger, which keeps a structured log free of the server's plain text.
"""

import asyncio
import logging
import os
import time

from netmesh.base.limits import KIB
from netmesh.mcp.lines import LineSplitter, LongLine

log = logging.getLogger("netmesh.server")

MAX_RECORD = 16 * KIB
_READ_SIZE = KIB
"""Small, so that a flood of short lines leaves the event loop its turns."""
_DRAIN_TIME = 0.1


class ServerLog:
    def __init__(self) -> None:
        self.stderr: int | None = None
        """The descriptor to give the server, or None if it should share ours."""
        if log.handlers:
            self._reading, self.stderr = os.pipe()
            self._splitter = LineSplitter(MAX_RECORD)
            os.set_blocking(self._reading, False)
            asyncio.get_running_loop().add_reader(self._reading, self._read)

    def close(self) -> None:
        """Log the last words of a server that has ended."""
        if self.stderr is None:
            return
        asyncio.get_running_loop().remove_reader(self._reading)
        # A descendant that left the process group may never stop writing.
        give_up = time.monotonic() + _DRAIN_TIME
        while self._read() and time.monotonic() < give_up:
            pass
        self._record(b"\n")
        os.close(self._reading)
        os.close(self.stderr)

    def _read(self) -> bool:
        try:
            self._record(os.read(self._reading, _READ_SIZE))
        except BlockingIOError:
            return False
        return True

    def _record(self, data: bytes) -> None:
        for line in self._splitter.feed(data):
            kept = b" [...] ".join(line) if isinstance(line, LongLine) else line
            if text := kept.decode(errors="replace").rstrip():
                log.info("%s", text)
