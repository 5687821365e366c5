"""Lines in and out over two file descriptors, with one write for each turn of the loop.

The descriptors are driven directly because asyncio's pipe transports refuse regular files, and
mistake input for a hang-up when both descriptors are one socket.
"""

import asyncio
import contextlib
import fcntl
import os
import select
import stat
import sys
from collections.abc import Callable

from netmesh.base.limits import KIB
from netmesh.mcp.lines import MAX_LINE, LineSplitter, LongLine

_READ_SIZE = 64 * KIB
_LARGEST_PIPE = 1024 * KIB


def _widen(fd: int) -> None:
    """Fewer turns for a large message. It is done on need: a user's pipes share a budget."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # It is no pipe, or the budget is spent.
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _LARGEST_PIPE)


class LineChannel:
    """The caller owns the descriptors. `on_end` is called when either direction ends."""

    def __init__(
        self,
        read_fd: int,
        write_fd: int,
        on_line: Callable[[bytes | LongLine], None],
        on_end: Callable[[], None],
        *,
        pause_above: int | None = None,
        max_line: int = MAX_LINE,
    ) -> None:
        """With `pause_above`, reading stops while that many bytes wait to be written."""
        self._loop = asyncio.get_running_loop()
        self._read_fd, self._write_fd = read_fd, write_fd
        self._on_line, self._on_end = on_line, on_end
        self._pause_above = pause_above
        self._read_size = _READ_SIZE
        self._lines_this_turn = 0
        self._lines_come_singly = False
        self._splitter = LineSplitter(max_line)
        self._unsent = bytearray()
        self._flushed = asyncio.Event()
        self._flushed.set()
        self._input_open = self._output_open = True
        self._reading = self._awaiting_room = False
        self._next_read: asyncio.Handle | None = None
        self._was_blocking = {fd: os.get_blocking(fd) for fd in (read_fd, write_fd)}
        for fd in self._was_blocking:
            os.set_blocking(fd, False)
        mode = os.fstat(read_fd).st_mode
        self._pollable = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(read_fd)
        self._resume_reading()

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def is_heard(self) -> bool:
        """Whether anyone still holds the other end of the output."""
        if not self._output_open:
            return False
        poller = select.poll()
        poller.register(self._write_fd, select.POLLERR | select.POLLHUP)
        return not poller.poll(0)

    def send(self, line: bytes) -> None:
        """Queue one line, which must hold no line break."""
        if not self._output_open:
            return
        self._flushed.clear()
        self._unsent += line
        self._unsent += b"\n"
        self._lines_this_turn += 1
        if self._lines_this_turn == 1:
            if self._lines_come_singly and not self._awaiting_room:
                self._write_at_once()
            self._loop.call_soon(self._end_turn)
        if self._pause_above is not None and len(self._unsent) > self._pause_above:
            self._pause_reading()

    async def flush(self) -> None:
        await self._flushed.wait()

    def read_remainder(self) -> None:
        """Deliver what a writer that has exited left in the pipe, and end the input."""
        for _ in range(_LARGEST_PIPE // _READ_SIZE):
            if not self._input_open or not self._read():
                break
        self._end_input()

    def close_output(self) -> None:
        self._output_open = False
        self._unsent.clear()
        self._all_written()
        self._release(self._write_fd)

    def close(self) -> None:
        self._input_open = False
        self._pause_reading()
        self.close_output()
        self._release(self._read_fd)

    def _release(self, fd: int) -> None:
        # A terminal or an inherited pipe is shared with processes that expect it to block.
        if self._was_blocking.pop(fd, False):
            os.set_blocking(fd, True)

    def _resume_reading(self) -> None:
        if self._input_open and not self._reading:
            self._reading = True
            if self._pollable:
                self._loop.add_reader(self._read_fd, self._read)
            else:
                self._next_read = self._loop.call_soon(self._read_file)

    def _pause_reading(self) -> None:
        if self._reading:
            self._reading = False
            if self._next_read:
                self._next_read.cancel()
            else:
                self._loop.remove_reader(self._read_fd)

    def _read_file(self) -> None:
        self._next_read = self._loop.call_soon(self._read_file)
        self._read()

    def _read(self) -> bool:
        try:
            data = os.read(self._read_fd, self._read_size)
        except BlockingIOError:
            return False
        except OSError:  # A terminal that hung up, or a socket that was reset.
            data = b""
        if not data:
            self._end_input()
            return False
        is_full = len(data) >= _READ_SIZE
        if is_full and self._read_size == _READ_SIZE:
            _widen(self._read_fd)
        self._read_size = 4 * _READ_SIZE if is_full else _READ_SIZE
        self._deliver(data)
        return True

    def _deliver(self, data: bytes) -> None:
        for line in self._splitter.feed(data):
            if line and line != b"\r":
                self._on_line(line)

    def _end_input(self) -> None:
        if self._input_open:
            self._input_open = False
            self._pause_reading()
            self._deliver(b"\n")
            self._on_end()

    def _write_at_once(self) -> None:
        with contextlib.suppress(OSError):  # `_write` will meet it again, outside the sender.
            del self._unsent[: os.write(self._write_fd, self._unsent)]

    def _end_turn(self) -> None:
        self._lines_come_singly, self._lines_this_turn = self._lines_this_turn == 1, 0
        if not self._awaiting_room:
            self._write()

    def _write(self) -> None:
        if not self._output_open:
            return
        try:
            if self._unsent:
                del self._unsent[: os.write(self._write_fd, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.close_output()
            self._on_end()
            return
        if not self._unsent:
            self._all_written()
            self._resume_reading()
        elif not self._awaiting_room:
            self._awaiting_room = True
            _widen(self._write_fd)
            self._loop.add_writer(self._write_fd, self._write)

    def _all_written(self) -> None:
        if self._awaiting_room:
            self._awaiting_room = False
            self._loop.remove_writer(self._write_fd)
        self._flushed.set()
