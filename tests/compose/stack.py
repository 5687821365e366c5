"""A compose file of this checkout, run as a project of its own on a network with no route out."""

import json
import os
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from testcontainers.compose import DockerCompose

from tests.images.engine import ROOT, docker
from tests.support.cli import Result
from tests.support.mcp import Host

DIRECTORY = ROOT / "compose"
TOKYO = {"timezone": "Asia/Tokyo"}


@dataclass
class Stack(DockerCompose):
    variables: dict[str, str] = field(default_factory=dict)
    """What the files read from the environment, the project's name included."""

    def _run_command(self, cmd, context=None):
        """testcontainers would pass on only this process's environment, and hide stderr."""
        done = self._run(cmd)
        assert done.returncode == 0, done.stderr.decode() + self.ask("logs", "--tail=30").out
        return done

    def _run(self, argv, stdin=b""):
        env = os.environ | self.variables
        return subprocess.run(argv, input=stdin, capture_output=True, cwd=self.context, env=env)

    def argv(self, *words):
        return [*self.compose_command_property, *words]

    def ask(self, *words, stdin=""):
        """A compose command that may fail."""
        done = self._run(self.argv(*words), stdin.encode())
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    def shell(self, service, script):
        return self.exec_in_container(["sh", "-ec", script], service)[0]

    def mesh(self, service, *words):
        return json.loads(self.exec_in_container(["net-mesh", *words], service)[0])

    def call(self):
        words = ("call", "time/get_current_time", "--args", json.dumps(TOKYO))
        return self.ask("exec", "-T", "consumer", "net-mesh", *words)

    @contextmanager
    def mcp_host(self):
        """A conversation with the `mcp` service, started as an MCP host would start it."""
        place = SimpleNamespace(home=self.context, env=os.environ | self.variables)
        with TemporaryDirectory() as directory:
            argv = self.argv("run", "--rm", "-T", "mcp")
            with closing(Host(place, argv, Path(directory, "log"))) as host:
                host.initialize()
                yield host
                host.finish()
                assert host.wait() == 0, host.stderr

    def inspect(self):
        """What the engine knows of each service's container."""
        containers = self.get_containers(include_all=True)
        details = json.loads(docker("inspect", *(each.ID for each in containers)))
        return {each.Service: detail for each, detail in zip(containers, details, strict=True)}


def check_tokyo_time(result):
    assert not result["isError"], result
    assert json.loads(result["content"][0]["text"])["datetime"].endswith("+09:00")


def check_hardened(container):
    host = container["HostConfig"]
    assert (host["ReadonlyRootfs"], host["CapDrop"], host["CapAdd"]) == (True, ["ALL"], None)
    assert host["SecurityOpt"] == ["no-new-privileges:true"]
    assert container["Config"]["User"] == "10001:10001"
