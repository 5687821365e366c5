"""A host as a locked-down container, with its home on a volume.

One more container, the only privileged one, holds the routers and reaches into the hosts' network
namespaces. None of them has a route out.
"""

import io
import secrets
import tarfile
from typing import Any

import docker.errors
from docker.types import Mount

from netmesh_harness.backend import Launch
from netmesh_harness.containers.engine import Engine
from netmesh_harness.containers.execution import Execution
from netmesh_harness.errors import CheckFailed, HarnessError
from netmesh_harness.settings import Settings
from netmesh_harness.topology import Topology

_HOME = "/home/lab"
_ROUTERS = "_routers"


class ContainerHosts:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._engine = Engine()
        self._api = self._engine.api
        self._lab = secrets.token_hex(4)
        self._ids: dict[str, str] = {}
        self._executions: list[Execution] = []
        self.pids: dict[str, int] = {}
        """Of each host's first process, as the routers' container sees it."""

    def start(self, topology: Topology) -> None:
        self._engine.sweep()
        images = {name: host.image or self._settings.image for name, host in topology.hosts.items()}
        for image in set(images.values()):
            self._engine.require(
                image,
                "build or pull it (`make images` in a checkout of netmesh builds netmesh/node), "
                "or name another with Host(image=...) or the harness_image setting",
            )
        network_image = self._settings.network_image
        self._engine.require(
            network_image, f"run `python -m netmesh_harness build --tag {network_image}`"
        )
        wanted = {name: (image, _host_options(name)) for name, image in images.items()}
        wanted[_ROUTERS] = (network_image, {"privileged": True, "pid_mode": "host"})
        self._ids = self._engine.start(self._lab, wanted)
        for name, image in images.items():
            self.pids[name] = self._state(name)["Pid"]
            if not self.pids[name]:
                raise HarnessError(f"{name} stopped at once; its image {image} needs `sleep`")

    def claim_homes(self) -> list[str]:
        """Commands that give each home to its image's user, whoever that is."""
        return [
            f"chown --reference=/proc/{pid} /proc/{pid}/root{_HOME}; "
            f"chmod 700 /proc/{pid}/root{_HOME}"
            for pid in self.pids.values()
        ]

    def administer(self, *commands: str) -> str:
        """Run shell commands in the routers' container."""
        argv = ["bash", "-ec", "\n".join(commands)]
        status, stdout, stderr = Execution(self._api, self._ids[_ROUTERS], argv).finish()
        if status:
            raise HarnessError(
                f"cannot set up the network: {stderr.strip()}; the engine must run as root, on a "
                "kernel with veth, nftables with NAT, and the htb queue"
            )
        return stdout

    def home(self, host: str) -> str:
        return _HOME

    def launch(self, host: str, launch: Launch) -> Execution:
        execution = Execution(self._api, self._ids[host], launch.argv, dict(launch.env), _HOME)
        self._executions.append(execution)
        execution.follow(launch)
        return execution

    def read(self, host: str, path: str) -> bytes | None:
        try:
            chunks, _ = self._api.get_archive(self._ids[host], path)
        except docker.errors.NotFound:
            return None
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            member = archive.next()
            file = archive.extractfile(member) if member and member.isfile() else None
            return file.read() if file else b""

    def kill(self, host: str) -> None:
        Execution(self._api, self._ids[host], ["sh", "-c", "kill -KILL -1"]).finish()

    def freeze(self, host: str, frozen: bool) -> None:
        (self._api.pause if frozen else self._api.unpause)(self._ids[host])
        if self._state(host)["Paused"] != frozen:
            raise CheckFailed(f"the engine did not {'pause' if frozen else 'resume'} {host}")

    def close(self) -> None:
        try:
            self._engine.remove_lab(self._lab)
        finally:
            for execution in self._executions:
                execution.close()
            self._engine.close()

    def _state(self, host: str) -> Any:
        return self._api.inspect_container(self._ids[host])["State"]


def _host_options(name: str) -> dict[str, Any]:
    return {
        "hostname": name,
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "mounts": [Mount(_HOME, None), Mount("/tmp", None, "tmpfs", tmpfs_mode=0o1777)],
    }
