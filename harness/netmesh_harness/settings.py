"""What a project can set once for all of its labs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    image: str = "netmesh/node:latest"
    """The image of every host that names none."""
    network_image: str = "netmesh/harness-network:latest"
    """Holds the routers. `python -m netmesh_harness build` makes it."""
