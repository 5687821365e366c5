"""What `up` offers to those who watch it: logs, failures, peers and aggregators."""

import contextlib
from collections.abc import AsyncIterator

from netmesh.cli.node_plan import NodePlan
from netmesh.node.mesh import Mesh
from netmesh.node.operations import Operations


class Watching:
    def __init__(self, plan: NodePlan) -> None:
        """Reads its inputs, before the node opens."""

    def note(self, event: object) -> None:
        """Told of each event that the hosted services print."""

    @contextlib.asynccontextmanager
    async def serving(self, mesh: Mesh, operations: Operations) -> AsyncIterator[None]:
        """Entered before the services start."""
        yield
