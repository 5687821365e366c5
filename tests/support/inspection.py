"""Preloaded into a fork server, this ends an `--inspect-target` run at its first side effect."""

import os
import sys

EFFECT = 99
_EFFECTS = (
    *("socket.bind", "socket.connect", "socket.getaddrinfo", "socket.sendto"),
    *("subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn"),
    *("os.mkdir", "os.rename", "os.remove", "os.link", "os.chmod", "sqlite3.connect"),
)


def _watch(event, details):
    is_write = (
        event == "open"
        and details[0] != os.devnull
        and details[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    )
    if (is_write or event in _EFFECTS) and any("--inspect-target" in each for each in sys.argv):
        os.write(2, f"side effect: {event} {details}".encode())
        os._exit(EFFECT)


def _begin():
    sys.dont_write_bytecode = True
    sys.addaudithook(_watch)


if __name__ in sys.argv[1:]:
    os.register_at_fork(after_in_child=_begin)
