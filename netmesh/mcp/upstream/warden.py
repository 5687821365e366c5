"""Ends the servers of a bridge that was killed outright.

The bridge runs this file as a script, and writes the process group of each server to its input.
The end of that input is the bridge's death. Only the standard library may be imported here.
"""

import contextlib
import os
import signal
import sys
import time

VARIABLE = "NET_MESH_CHILD"
_GRACE = 0.5
_SWEEPS = 10


def kill_marked(mark: str) -> None:
    """Kill each process whose environment has this mark, or a longer one that starts with it."""
    needle = f"\0{VARIABLE}={mark}".encode()
    killed: set[str] = set()
    for _ in range(_SWEEPS):  # One of them may fork during a sweep.
        before = len(killed)
        for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (pathlib costs memory)
            with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:  # noqa: PTH123
                if pid not in killed and needle in b"\0" + file.read():
                    os.kill(int(pid), signal.SIGKILL)
                    killed.add(pid)
        if len(killed) == before:
            return


def main(mark: str) -> None:
    if os.fork():  # Out of the bridge's tree, so that a kill of that tree spares it.
        return
    os.close(2)
    os.chdir("/")
    groups: set[int] = set()
    for group in map(int, sys.stdin.buffer):
        groups = groups | {group} if group > 0 else groups - {-group}
    for number in (signal.SIGTERM, signal.SIGKILL) if groups else ():
        time.sleep(_GRACE)
        for group in groups:
            with contextlib.suppress(OSError):
                os.killpg(group, number)
    kill_marked(mark)


if __name__ == "__main__":
    main(sys.argv[1])
