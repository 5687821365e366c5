"""The state of every node that this one can see, and the subnets that each is attached to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from netmesh.authority.subnet import SubnetRights, covers, lineage
from netmesh.contracts.aggregation import Reading, State
from netmesh.node.mesh import Mesh
from netmesh.node.survey import survey
from netmesh.services.vitals import ACTIVE, Vitals

MAX_SUBNETS = 256


class Subnet(NamedTuple):
    authority: bytes | None
    scope: int


class Census(NamedTuple):
    nodes: dict[bytes, Reading]
    subnets: dict[Subnet, set[bytes]]
    """The members of each occupied subnet, those of the subnets below it included."""
    taken_at: float

    def within(self, source: Subnet) -> Iterator[tuple[Subnet, list[Reading]]]:
        """The source, even if it is empty, then the largest of the subnets below it."""
        inside = [
            each
            for each in self.subnets
            if covers(source.scope, each.scope) and source.authority in (None, each.authority)
        ]
        if source.authority is None and not source.scope:
            yield source, list(self.nodes.values())
            inside = [each for each in inside if each.scope]
        elif not inside:
            yield source, []
        inside.sort(key=lambda each: (-len(self.subnets[each]), each))
        for each in sorted(inside[:MAX_SUBNETS]):
            yield each, [self.nodes[member] for member in self.subnets[each]]


async def take_census(mesh: Mesh) -> Census:
    found, own = await survey(mesh), mesh.identity.entity_id
    said: defaultdict[bytes, list[Vitals | None]] = defaultdict(list)
    said[own].append(mesh.vitals.measure())
    for link, vitals in found.answers.items():
        if not link.connection.is_closed:
            said[link.caller.entity_id].append(vitals)
    offered: defaultdict[bytes, set[str]] = defaultdict(set)
    for provider in mesh.discovery.providers if mesh.discovery else ():
        offered[provider.entity_id].update(provider.services)
    nodes = {who: _reading(said[who], len(offered[who])) for who in {*said, *found.silent}}
    subnets: defaultdict[Subnet, set[bytes]] = defaultdict(set)
    for held in mesh.attestor.admitted():
        if held.rights & SubnetRights.ATTACH and held.subject in nodes:
            for scope in lineage(held.scope):
                subnets[Subnet(held.authority, scope)].add(held.subject)
    return Census(nodes, dict(subnets), mesh.network.wall_clock())


def _reading(endpoints: Sequence[Vitals | None], capabilities: int) -> Reading:
    answers = [each for each in endpoints if each]
    if not answers:
        return Reading("faulty", capabilities)
    calls, machine = sum(each.calls_running for each in answers), answers[0]
    state: State = "busy" if calls else "idle"
    if any(each.cordoned or each.maintenance != ACTIVE for each in answers):
        state = "reserved"
    elif any(each.failing_daemons for each in answers):
        state = "faulty"
    memory = machine.mem_used_bytes, machine.mem_total_bytes
    return Reading(state, capabilities, calls, machine.cpu_load_1m, *memory)
