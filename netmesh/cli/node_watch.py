"""What `up` offers to those who watch it: logs, failures, peers and aggregators."""

import contextlib
import logging
from collections.abc import AsyncIterator
from functools import partial

from netmesh.base.log_marks import marks
from netmesh.cli.node_journal import keep_journal
from netmesh.cli.node_plan import NodePlan
from netmesh.node.aggregators import Aggregators
from netmesh.node.capability_table import capability_table
from netmesh.node.mesh import Mesh
from netmesh.node.operations import Operations
from netmesh.node.peer_table import peer_table
from netmesh.services.tail_desk import TailDesk
from netmesh.store.aggregator_files import AggregatorConfig, load_config

log = logging.getLogger(__name__)

_ROWS_IN_A_SNAPSHOT = 256


class Watching:
    def __init__(self, plan: NodePlan) -> None:
        """Reads its inputs, before the node opens."""
        self._directory = plan.state.path
        self._config = (
            load_config(plan.aggregators) if plan.aggregators else AggregatorConfig({}, {})
        )

    def note(self, event: object) -> None:
        """Told of each event that the hosted services print."""
        if isinstance(event, dict) and event["event"] == "service_started":
            log.info("the service %s has started", event["name"], extra=marks(daemon=event["name"]))

    @contextlib.asynccontextmanager
    async def serving(self, mesh: Mesh, operations: Operations) -> AsyncIterator[None]:
        """Entered before the services start."""
        async with keep_journal(self._directory, mesh.identity.node_id) as journal:
            log.info("the node has started on %s", mesh.contact.address)
            agent = operations.agent
            tails = TailDesk(journal, lambda: (each.name for each in agent.report.daemons))
            operations.offer("log", tails.log_page)
            operations.offer("failures", tails.failure_page)
            operations.offer("peers", partial(peer_table, mesh))
            operations.offer("capabilities", partial(capability_table, mesh))
            operations.log_ring = partial(journal.logs.recent, _ROWS_IN_A_SNAPSHOT)
            operations.recent_failures = partial(journal.failures.recent, journal.failures.length)
            Aggregators(mesh, operations.exchange, self._config, self._directory)
            yield
