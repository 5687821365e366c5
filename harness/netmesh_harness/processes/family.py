"""The processes of one host. They are noted in a file, so that a later run can end them."""

import contextlib
import signal
from pathlib import Path

import psutil

from netmesh_harness import owner
from netmesh_harness.waiting import until

_MARKER = "NETMESH_HARNESS_HOST"


class Family:
    def __init__(self, register: Path) -> None:
        self._register = register
        self.marker = {_MARKER: f"{register.parent.name}/{register.stem}"}
        """For the environment of each process, whose descendants inherit it."""

    def adopt(self, pid: int) -> None:
        """It must be in a session that holds only this host's processes."""
        if found := owner.entry(pid):
            self._note(found)

    def members(self) -> list[psutil.Process]:
        """The live ones. Each is noted, to be found again after its relatives' death."""
        try:
            stamps = set(self._register.read_text().split())
        except FileNotFoundError:
            return []
        members = []
        for each in self._trace(stamps):
            if each.stamp not in stamps:
                self._note(each)
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(each.pid)
                if owner.stamp(each.pid) == each.stamp:
                    members.append(process)
        return members

    def _trace(self, stamps: set[str]) -> set[owner.Entry]:
        """The noted and the marked, their descendants, and all that share a session with one."""
        if not stamps:
            return set()
        first = min(int(stamp.partition(".")[2]) for stamp in stamps)
        table = [each for each in map(owner.entry, psutil.pids()) if each and each.started >= first]
        found: set[owner.Entry] = set()
        fresh = {each for each in table if each.stamp in stamps or self._is_marked(each.pid)}
        while fresh:
            found |= fresh
            pids, sessions = {each.pid for each in fresh}, {each.session for each in fresh}
            fresh = {each for each in table if each.parent in pids or each.session in sessions}
            fresh -= found
        return found

    def _is_marked(self, pid: int) -> bool:
        try:
            variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        except OSError:
            return False
        return f"{_MARKER}={self.marker[_MARKER]}".encode() in variables

    def _note(self, process: owner.Entry) -> None:
        # Without the directory, another run has finished sweeping it.
        with contextlib.suppress(FileNotFoundError), self._register.open("a") as file:
            print(process.stamp, file=file)

    def kill(self) -> None:
        def none_left() -> bool:
            members = self.members()
            # Stopped first, or a parent could see its child die and exit by itself.
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in members:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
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
