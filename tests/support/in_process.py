"""Runs commands in the test's own process, which saves the interpreter's start-up on each."""

import logging
import os

from netmesh.cli import failures
from netmesh.cli.main import _dispatch
from tests.support.cli import Result


class Commands:
    """`cli` is the same home directory, for real processes."""

    def __init__(self, cli, monkeypatch, capsys):
        self.cli, self.home, self._capture = cli, cli.home, capsys
        monkeypatch.chdir(cli.home)
        for name in [each for each in os.environ if each.startswith("NET_MESH_")]:
            monkeypatch.delenv(name)
        for name, value in cli.env.items():
            monkeypatch.setenv(name, value)

    def run(self, line, *more):
        arguments, text = [*line.split(), *map(str, more)], ""
        root, own = logging.getLogger(), logging.getLogger("netmesh")
        handlers, levels, root.handlers = root.handlers, (root.level, own.level), []
        try:
            code = _dispatch(arguments)
        except Exception as error:
            if (described := failures.describe(error, arguments)) is None:
                raise
            code, text = described
        finally:
            root.handlers = handlers
            root.setLevel(levels[0])
            own.setLevel(levels[1])
        out, err = self._capture.readouterr()
        return Result(code, out, err + text)

    def json(self, line, *more):
        return self.run(line, *more).json()

    def files(self):
        return {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}
