"""Runs `genesis authority` commands, and real servers, in one home directory."""

import json
import os
import signal
from contextlib import suppress

from netmesh.genesis.authority.state import State
from tests.support.forked import ForkedCli
from tests.support.genesis import Administrator


class Server(Administrator):
    def __init__(self, process, out):
        self.process = process
        line = process.stdout.readline()
        assert line, process.stderr.read()
        self.ready = json.loads(line)
        super().__init__(out, self.ready["url"])

    def stop(self):
        """Return the exit code and stderr."""
        self.process.terminate()
        _, log = self.process.communicate()
        return self.process.returncode, log

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)


class Rig:
    def __init__(self, home, forks, cleanup):
        self.cli = ForkedCli(home, forks)
        self.home, self.out, self.state = home, home / "out", State(home / "state")
        self._cleanup = cleanup

    def run(self, command, *flags, state="state", env=None):
        return self.cli.run("genesis", "authority", command, "--state-dir", state, *flags, env=env)

    def init(self, *flags, env=None):
        return self.run("init", "--bootstrap-out", "out", *flags, env=env).json()

    def refusal(self, command, *flags, code=2, **options):
        """The one line of a command that must fail and change nothing."""
        before = self.contents()
        result = self.run(command, *flags, **options)
        assert (result.code, result.out) == (code, ""), result
        assert self.contents() == before
        [line] = result.err.splitlines()
        return line

    def contents(self):
        return {
            path: path.read_bytes()
            for path in self.home.rglob("*")
            if path.is_file() and path.suffix not in (".lock", ".db-wal", ".db-shm")
        }

    def serve(self, *flags, state="state", env=None):
        words = ["genesis", "authority", "serve", "--state-dir", state, "--bind", "127.0.0.1:0"]
        process = self.cli.start(*words, *flags, env=env, start_new_session=True)
        self._cleanup.enter_context(process)
        self._cleanup.callback(_end, process)
        return Server(process, self.out)


def _end(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
