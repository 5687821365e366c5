"""Runs the images through the docker command, as locked down as docs/images.md promises."""

import json
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

from tests.support.cli import Result
from tests.support.mcp import until

ROOT = Path(__file__).parents[2]
NODE = "netmesh/node:latest"
RELAY = "netmesh/relay:latest"
ANCHOR = "netmesh/anchor:latest"
AUTHORITY = "netmesh/genesis-authority:latest"
TIME_SERVER = "netmesh/time-server:latest"
STATE = "/var/lib/netmesh"
LOCKED_DOWN = ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges")
KEYS = ("--identity", "/run/secrets/identity", "--psk-from", "file:/run/secrets/psk")


def run(*argv, **options):
    done = subprocess.run(
        list(map(str, argv)), capture_output=True, text=True, cwd=ROOT, check=False, **options
    )
    return Result(done.returncode, done.stdout, done.stderr)


def docker(*args):
    """Return the output of a docker command that must succeed."""
    result = run("docker", *args)
    assert result.code == 0, result.err
    return result.out.strip()


def inspect(name):
    return json.loads(docker("inspect", name))[0]


def mount(source, target, mode="ro"):
    return [f"--volume={source}:{target}:{mode}"]


class Container:
    def __init__(self, name):
        self.name = name

    @property
    def state(self):
        return inspect(self.name)["State"]

    def exec(self, *command):
        return run("docker", "exec", self.name, *command)

    def logs(self):
        return run("docker", "logs", self.name)

    def wait_for(self, condition):
        def holds():
            assert self.state["Running"], self.logs()
            return condition()

        return until(holds, timeout=60)

    def wait_until_healthy(self):
        self.wait_for(lambda: self.state["Health"]["Status"] == "healthy")

    def first_line(self):
        return self.wait_for(lambda: self.logs().out).splitlines()[0]

    def target(self):
        """The flags that reach this container's `wrap` from its own network namespace."""
        node = json.loads(self.first_line())["connection"]
        address = node["bind"].replace("0.0.0.0", "127.0.0.1")
        return [
            *("--node-addr", address, "--node-id", node["node_id"]),
            *("--node-pubkey", node["node_pubkey"]),
        ]

    def stop(self):
        """Return the exit code, which is 137 if the engine ran out of patience."""
        docker("stop", self.name)
        return self.state["ExitCode"]


class Engine(ExitStack):
    """Removes what it made. No container has a route out."""

    def run(self, *args, options=(), image=NODE, network="none"):
        return run("docker", "run", *self._options(_name(), network), *options, image, *args)

    def python(self, image, code):
        """Return what the code leaves in `answer`."""
        script = f"import json\n{code}\nprint(json.dumps(answer))"
        return self.run("python", "-c", script, image=image).json()

    def start(self, *args, options=(), image=NODE):
        name = _name()
        docker("run", "--detach", *self._options(name, "none"), *options, image, *args)
        return Container(name)

    def volume(self):
        name = docker("volume", "create", _name())
        self.callback(docker, "volume", "rm", name)
        return name

    def _options(self, name, network):
        self.callback(run, "docker", "rm", "--force", "--volumes", name)
        return ["--name", name, "--network", network, *LOCKED_DOWN]


def _name():
    return f"netmesh-image-test-{uuid.uuid4().hex[:12]}"
