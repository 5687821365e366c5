"""The rows of `peer ls`: the peers of `node status`, with what each says of itself."""

import msgspec

from netmesh.node import status
from netmesh.node.mesh import Mesh
from netmesh.node.status import Report
from netmesh.node.survey import survey
from netmesh.services.vitals import Vitals

SLOW_ROUND_TRIP_MS = 250

_UNTOLD = dict.fromkeys(Vitals.__struct_fields__)


async def peer_table(mesh: Mesh) -> list[Report]:
    found = await survey(mesh)
    told = {
        (link.caller.entity_id.hex(), str(link.address)): vitals
        for link, vitals in found.answers.items()
    }
    rows = []
    for row in await status.peers(mesh):
        vitals, health = told.get((row["entity_id"], row["address"])), row["health"]
        if health is None:
            health = "Unreachable" if bytes.fromhex(row["entity_id"]) in found.silent else "Unknown"
        elif health == "Healthy":
            is_sound = vitals and not vitals.failing_daemons and row["rtt_ms"] <= SLOW_ROUND_TRIP_MS
            health = health if is_sound else "Degraded"
        said = msgspec.structs.asdict(vitals) if vitals else _UNTOLD
        rows.append(row | {"health": health} | said)
    return rows
