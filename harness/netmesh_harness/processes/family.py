"""The processes of one host. They are noted in a file, so that a later run can end them."""

import contextlib
from pathlib import Path

import psutil

from netmesh_harness import owner
from netmesh_harness.waiting import until


class Family:
    def __init__(self, register: Path) -> None:
        self._register = register

    def adopt(self, pid: int) -> None:
        if stamp := owner.stamp(pid):
            # Without the directory, another run has finished sweeping it.
            with contextlib.suppress(FileNotFoundError), self._register.open("a") as file:
                print(stamp, file=file)

    def members(self) -> list[psutil.Process]:
        """The live ones. Descendants are adopted, to be found again after their parent's death."""
        try:
            stamps = self._register.read_text().split()
        except FileNotFoundError:
            return []
        known = {pid for stamp in stamps if (pid := owner.live_pid(stamp))}
        found: set[psutil.Process] = set()
        for pid in known:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                found.update([process, *process.children(recursive=True)])
        for process in found:
            if process.pid not in known:
                self.adopt(process.pid)
        return [process for process in found if owner.stamp(process.pid)]

    def kill(self) -> None:
        def none_left() -> bool:
            members = self.members()
            for process in members:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            return not members

        until(none_left, what="killed processes to end")

    def freeze(self, frozen: bool) -> None:
        def settled() -> bool:
            done = True
            for process in self.members():
                with contextlib.suppress(psutil.NoSuchProcess):
                    if (process.status() == psutil.STATUS_STOPPED) != frozen:
                        (process.suspend if frozen else process.resume)()
                        done = False
            return done

        until(settled, what="processes to pause or resume")

    def holds_port(self, protocol: str, port: int) -> bool:
        for process in self.members():
            with contextlib.suppress(psutil.Error):
                if any(each.laddr[1] == port for each in process.net_connections(protocol)):
                    return True
        return False
