"""Runs each command in a fork of one warm interpreter, for tests that walk the whole tree."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.cli import Cli, Result


class ForkedCli(Cli):
    def __init__(self, home, server):
        super().__init__(home)
        self._server = server

    def run(self, *args, env=None):
        order = [self.argv(*args), self.env | (env or {}), str(self.home)]
        print(json.dumps(order), file=self._server.stdin, flush=True)
        return Result(*json.loads(self._server.stdout.readline()))


@contextlib.contextmanager
def fork_server(*preloaded):
    """`preloaded` are modules that the commands would otherwise each import."""
    argv, pipe = [sys.executable, "-m", __name__, *preloaded], subprocess.PIPE
    root = Path(__file__).parents[2]
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, cwd=root) as server:
        yield server


def _serve():
    from netmesh.cli.main import main

    for module in sys.argv[1:]:
        importlib.import_module(module)
    for line in sys.stdin:
        argv, env, home = json.loads(line)
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            if not (child := os.fork()):
                for number, target in enumerate(
                    (os.open(os.devnull, 0), out.fileno(), err.fileno())
                ):
                    os.dup2(target, number)
                os.chdir(home)
                os.environ.clear()
                os.environ.update(env)
                sys.argv = argv
                main()
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            out.seek(0)
            err.seek(0)
            print(json.dumps([code, out.read(), err.read()]), flush=True)


if __name__ == "__main__":
    _serve()
