"""The Docker engine: reaching it, the harness's image, and removing containers by their labels."""

import contextlib
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Any

import docker.errors
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from netmesh_harness import owner
from netmesh_harness.errors import HarnessError
from netmesh_harness.waiting import until

OWNER_LABEL, LAB_LABEL = "netmesh.harness.owner", "netmesh.harness.lab"

_CONFLICT = 409


class Engine:
    def __init__(self) -> None:
        try:
            self.api: Any = DockerClient().client.api
            self.api.ping()
        except (docker.errors.DockerException, OSError) as error:
            raise HarnessError(
                f"cannot reach a Docker engine ({error}); start one or set DOCKER_HOST, "
                "or select only the tests on local processes with -m 'not containers'"
            ) from None

    def require(self, image: str, remedy: str) -> None:
        """A test never pulls: what it runs is what was put there."""
        try:
            self.api.inspect_image(image)
        except docker.errors.APIError:
            raise HarnessError(f"the engine has no image {image}; {remedy}") from None

    def build_network_image(self, tag: str, base: str | None, mirror: str | None) -> None:
        arguments = {"BASE_IMAGE": base, "DEBIAN_MIRROR": mirror}
        steps = self.api.build(
            fileobj=io.BytesIO(files(__package__).joinpath("Dockerfile").read_bytes()),
            tag=tag,
            buildargs={name: value for name, value in arguments.items() if value},
            network_mode="host",
            rm=True,
            forcerm=True,
            decode=True,
        )
        log = ""
        for step in steps:
            log += step.get("stream", "")
            if "error" in step:
                raise HarnessError(
                    f"cannot build {tag}: {step['error']}; give --base-image a Debian or Ubuntu "
                    "image that the engine has, and --mirror if its apt has no sources. "
                    f"The log ends:\n{log[-1000:]}"
                )

    def start(self, lab: str, containers: dict[str, tuple[str, dict[str, Any]]]) -> dict[str, str]:
        """Start an idle container with no network for each (image, options), and give the ids."""

        def start(name: str) -> str:
            image, options = containers[name]
            container = DockerContainer(image).with_name(f"netmesh-lab-{lab}-{name}")
            container.with_kwargs(
                # As process 1, this shell reaps orphans and outlives `kill -1`.
                entrypoint=["sh", "-c", "while sleep 86400 || [ $? = 137 ]; do :; done"],
                healthcheck={"test": ["NONE"]},
                labels={OWNER_LABEL: owner.mark(), LAB_LABEL: lab},
                network_mode="none",
                **options,
            )
            with contextlib.closing(container.get_docker_client().client):
                try:
                    return container.start().get_container_id()
                except docker.errors.APIError as error:
                    raise HarnessError(
                        f"cannot start {name} from {image}: {error.explanation}; an image needs "
                        "`sh`, and the engine must grant the routers NET_ADMIN and SYS_ADMIN"
                    ) from None

        with _without_ryuk(), ThreadPoolExecutor() as pool:
            return dict(zip(containers, pool.map(start, containers), strict=True))

    def remove_lab(self, lab: str) -> None:
        self._remove(self._labelled(f"{LAB_LABEL}={lab}"))

    def sweep(self) -> None:
        found = self._labelled(OWNER_LABEL)
        self._remove([each for each in found if owner.is_abandoned(each["Labels"][OWNER_LABEL])])

    def close(self) -> None:
        self.api.close()

    def _labelled(self, label: str) -> list[dict[str, Any]]:
        return list(self.api.containers(all=True, filters={"label": label}))

    def _remove(self, containers: list[dict[str, Any]]) -> None:
        def is_removed(container: str) -> bool:
            try:
                self.api.remove_container(container, force=True, v=True)
            except docker.errors.NotFound:
                pass
            except docker.errors.APIError as error:
                if error.status_code != _CONFLICT:  # Another run is sweeping it.
                    raise
                return False
            return True

        def remove(container: dict[str, Any]) -> None:
            until(lambda: is_removed(container["Id"]), what="a container to be removed")

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(remove, containers))


@contextlib.contextmanager
def _without_ryuk() -> Iterator[None]:
    """Ryuk would have to be pulled. The labels do its job."""
    before = testcontainers_config.ryuk_disabled
    testcontainers_config.ryuk_disabled = True
    try:
        yield
    finally:
        testcontainers_config.ryuk_disabled = before
