"""The metrics of a lasting node: its place in the mesh and, for an operator, its members."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from netmesh.node.managed import ManagedMesh
from netmesh.node.mesh import Mesh
from netmesh.node.metrics import gauge
from netmesh.node.operator import Operator
from netmesh.node.relay_metrics import relay_metrics


def managed_metrics(mesh: Mesh) -> Iterator[Metric]:
    yield gauge("attached", "1 while attached to the directory.", mesh.attachment.is_attached)
    yield gauge("directory_entries", "Announcements listed here.", len(mesh.directory.rows))
    links = mesh.switchboard.driver.router.relays.values()
    registered = {each.name: float(bool(each.transport)) for each in links}
    yield gauge("relay_registered", "1 while registered at a relay.", registered, "relay")
    if isinstance(mesh, ManagedMesh) and (expiry := mesh.grant.membership.claim.not_after):
        yield gauge("membership_expiry_timestamp_seconds", "Unless it is renewed.", expiry)
    if isinstance(mesh, Operator):
        yield from _members(mesh)
        yield from relay_metrics(mesh.relay_server)


def _members(operator: Operator) -> Iterator[Metric]:
    members = operator.members()
    states = Counter(online=0, offline=0, removed=0)
    states.update(
        "removed" if each.member.removed_at else "online" if each.is_online else "offline"
        for each in members
    )
    yield gauge("members", "Devices in the ledger.", states, "state")
    behind = sum(each.is_online and not each.has_removals for each in members)
    yield gauge("members_behind", "Online members that have not confirmed a removal.", behind)
