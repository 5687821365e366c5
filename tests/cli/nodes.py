"""Real `net-mesh up` processes on loopback, each with a state directory named after it."""

import json
from contextlib import ExitStack
from itertools import count

from netmesh_harness import until
from tests.support.mcp import SERVER, Running, read_lines

LOOPBACK = ("--bind", "127.0.0.1:0")


class Nodes(ExitStack):
    """The operator's directory is `op`."""

    def __init__(self, cli):
        super().__init__()
        self.cli = cli
        self._numbers = count()

    def start(self, *args, program=None):
        argv = [*program, *map(str, args)] if program else self.cli.argv(*args)
        running = Running(self.cli, argv, self.cli.home / f"stderr.{next(self._numbers)}")
        self.callback(running.close)
        return running

    def launch(self, name, *flags, **options):
        return self.start("up", "--state-dir", name, *LOOPBACK, *flags, **options)

    def up(self, name, *flags, **options):
        return await_ready(self.launch(name, *flags, **options))

    def operator(self, *flags, **options):
        return self.up("op", "--enroll", *flags, **options)

    def run(self, name, line, *more, **options):
        return self.cli.run(*line.split(), *more, "--state-dir", name, **options)

    def json(self, name, line, *more, **options):
        return self.run(name, line, *more, **options).json()

    def invite(self, *flags):
        return self.json("op", "invite create", *flags)

    def join(self, name, token, *flags, **options):
        return self.run(name, "join --yes", token, *LOOPBACK, *flags, **options)

    def device(self, name, *flags):
        self.invite("--out", f"{name}.token")
        return self.up(name, "--join-from", f"file:{name}.token", "--name", name, *flags)

    def status(self, name):
        return self.json(name, "node status")

    def until(self, name, condition):
        """The first status that satisfies the condition."""
        return until(lambda: condition(status := self.status(name)) and status)

    def members(self):
        return {each["name"]: each for each in self.json("op", "member ls")}

    def services(self, **others):
        """A services file with the fixture server as `tools`, open to members."""
        record = ["--record", str(self.cli.home / "record")]
        tools = {"command": SERVER[0], "args": [*SERVER[1:], *record], "allow": "members"}
        text = json.dumps({"mcpServers": {"tools": tools, **others}})
        return "--services", self.cli.write("services.json", text)

    def invocations(self):
        return read_lines(self.cli.home / "record")


def await_ready(node):
    node.ready = node.next()
    assert node.ready, node.stderr
    assert node.ready["event"] == "ready"
    return node


def await_event(node, name):
    while (event := node.next()) is not None:
        if event["event"] == name:
            return event
    raise AssertionError(f"no {name} event; stderr: {node.stderr}")


def refused(result, code, cause):
    """Assert one line on stderr that names the cause, and nothing on stdout."""
    assert (result.code, result.out) == (code, ""), result.err
    assert cause in result.err.splitlines()[-1]
    assert "Traceback" not in result.err
