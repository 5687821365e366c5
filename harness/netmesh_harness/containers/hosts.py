"""A host as a locked-down container, with its home on a volume.

One more container holds the routers. It alone has capabilities, and it is handed the hosts' network
namespaces to wire them. None of them has a route out.
"""

import io
import secrets
import tarfile
from typing import Any

import docker.errors
from docker.types import Mount

from netmesh_harness.backend import Launch, NotAFile
from netmesh_harness.containers import layout
from netmesh_harness.containers.engine import Engine
from netmesh_harness.containers.execution import Execution
from netmesh_harness.errors import CheckFailed, HarnessError
from netmesh_harness.settings import Settings
from netmesh_harness.topology import Topology

_VOLUME = "/lab"
_HOME = f"{_VOLUME}/home"
_ROUTERS = "_routers"


class ContainerHosts:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._engine = Engine()
        self._api = self._engine.api
        self._lab = secrets.token_hex(4)
        self._ids: dict[str, str] = {}
        self._executions: list[Execution] = []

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
        self._ids = self._engine.start(self._lab, wanted)
        namespaces = {layout.place(topology, name).name: self._settle(name) for name in images}
        routers = {_ROUTERS: (network_image, _router_options(namespaces))}
        self._ids |= self._engine.start(self._lab, routers)

    def _settle(self, host: str) -> str:
        """Make the home, for whoever the image's user is. Returns the network namespace's file."""
        container = self._ids[host]
        try:
            ids = Execution(self._api, container, ["sh", "-c", "id -u && id -g"]).finish()[1]
            home = tarfile.TarInfo(_HOME.removeprefix(f"{_VOLUME}/"))
            home.type, home.mode = tarfile.DIRTYPE, 0o700
            home.uid, home.gid = map(int, ids.split())
            self._api.put_archive(container, _VOLUME, home.tobuf())
        except (docker.errors.APIError, ValueError) as error:
            raise HarnessError(
                f"cannot make the home of {host}: {error}; its image needs `id` and `sleep`, "
                "and the engine needs room for a volume"
            ) from None
        return str(self._api.inspect_container(container)["NetworkSettings"]["SandboxKey"])

    def administer(self, *commands: str) -> str:
        """Run shell commands in the routers' container."""
        argv = ["bash", "-ec", "\n".join(commands)]
        status, stdout, stderr = Execution(self._api, self._ids[_ROUTERS], argv).finish()
        if status:
            raise HarnessError(
                f"cannot set up the network: {stderr.strip()}; the engine must run as root, on a "
                "kernel with veth, nftables with NAT, the htb queue and TUN"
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
            chunks, status = self._api.get_archive(self._ids[host], path)
        except docker.errors.NotFound:
            return None
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            member = archive.next()
            if member and member.issym():
                return self.read(host, status["linkTarget"])
            if member and member.isfile() and (file := archive.extractfile(member)):
                return file.read()
        raise NotAFile(host, path)

    def destination(self, path: str) -> str:
        return path

    def kill(self, host: str) -> None:
        Execution(self._api, self._ids[host], ["sh", "-c", "kill -KILL -1"]).finish()

    def freeze(self, host: str, frozen: bool) -> None:
        (self._api.pause if frozen else self._api.unpause)(self._ids[host])
        if self._api.inspect_container(self._ids[host])["State"]["Paused"] != frozen:
            raise CheckFailed(f"the engine did not {'pause' if frozen else 'resume'} {host}")

    def close(self) -> None:
        try:
            self._engine.remove_lab(self._lab)
        finally:
            for execution in self._executions:
                execution.close()
            self._engine.close()


def _host_options(name: str) -> dict[str, Any]:
    return {
        "hostname": name,
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "mounts": [Mount(_VOLUME, None), Mount("/tmp", None, "tmpfs", tmpfs_mode=0o1777)],
    }


def _router_options(namespaces: dict[str, str]) -> dict[str, Any]:
    return {
        "cap_drop": ["ALL"],
        "cap_add": ["NET_ADMIN", "SYS_ADMIN", "MKNOD"],
        "device_cgroup_rules": ["c 10:200 rwm"],  # TUN, for a delay.
        # Docker's default profile forbids mounts, and a named namespace is one.
        "security_opt": ["apparmor=unconfined"],
        "mounts": [Mount(f"/run/netns/{name}", file, "bind") for name, file in namespaces.items()],
    }
