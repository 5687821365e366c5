"""compose/soak.yaml, run as a project of its own on networks with no route out."""

import ipaddress
import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from loadtests.soak import ROLES
from netmesh_harness import HarnessError, Settings
from netmesh_harness.containers.engine import Engine
from netmesh_harness.containers.execution import Execution

_COMPOSE = Path(__file__).parents[2] / "compose"
_TEST_RANGE = ipaddress.ip_network("198.18.0.0/15")
"""Set aside for tests of networks (RFC 2544)."""


def run(*argv: str, **options: Any) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    if done.returncode:
        raise HarnessError(f"`{' '.join(argv)}` failed: {done.stderr.strip()[-2000:]}")
    return done.stdout


class Deployment:
    def __init__(self, engine: Engine, variables: dict[str, str]) -> None:
        self.api = engine.api
        self._project = f"netmesh-soak-{secrets.token_hex(4)}"
        taken = [
            ipaddress.ip_network(each["Subnet"])
            for network in self.api.networks()
            for each in network["IPAM"]["Config"] or ()
        ]
        free = [n for n in _TEST_RANGE.subnets(new_prefix=24) if not any(map(n.overlaps, taken))]
        near, far = (str(n).removesuffix(".0/24") for n in secrets.SystemRandom().sample(free, 2))
        self._env = os.environ | variables | {"SOAK_NEAR": near, "SOAK_FAR": far}

    def compose(self, *words: str) -> str:
        files = ("--file=compose.yaml", "--file=soak.yaml", f"--project-name={self._project}")
        return run("docker", "compose", *files, *words, cwd=_COMPOSE, env=self._env)

    def container(self, role: str) -> str:
        return f"{self._project}-{role}-1"

    def inspect(self, role: str) -> dict[str, Any]:
        return self.api.inspect_container(self.container(role))

    def shell(self, role: str, script: str, stdin: str = "") -> str:
        execution = Execution(self.api, self.container(role), ["bash", "-ec", script])
        execution.write(stdin.encode())
        execution.close_input()
        status, stdout, stderr = execution.finish()
        if status:
            raise HarnessError(f"a command in {role} exited {status}: {stderr.strip()}")
        return stdout

    def is_ready(self, role: str) -> bool:
        return self.shell(role, "netmesh-healthcheck || :") == ""

    def ask_operator(self, command: str) -> Any:
        return json.loads(self.shell("operator", f"net-mesh {command}"))

    def log(self, role: str) -> str:
        return self.api.logs(self.container(role), timestamps=True).decode(errors="replace")


@contextmanager
def deployed(variables: dict[str, str]) -> Iterator[Deployment]:
    with closing(Engine()) as engine:
        engine.require(Settings().network_image, "`make soak` builds it")
        deployment = Deployment(engine, variables)
        try:
            deployment.compose("up", "--detach", "--no-build", *ROLES)
            yield deployment
        finally:
            deployment.compose("down", "--volumes", "--timeout=0")
