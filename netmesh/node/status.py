"""What a running node says of itself, as JSON data. Each report is made when it is asked for."""

import asyncio
from typing import Any

from netmesh.authority.channel import ChannelRights
from netmesh.authority.invitation import issuer_fingerprint
from netmesh.authority.relations import Delegations
from netmesh.authority.rights import format_rights
from netmesh.authority.subnet import SubnetRights, format_scope
from netmesh.base import ids
from netmesh.node.device import Device
from netmesh.node.managed import ManagedMesh
from netmesh.node.mesh import Mesh
from netmesh.node.operator import Operator
from netmesh.rpc.link import Link

Report = dict[str, Any]

_PROBE_PATIENCE = 1.0
_NOT_REPORTED = dict.fromkeys(
    ("maintenance", "cpu_load_1m", "mem_used_bytes", "mem_total_bytes", "software_version")
)
"""Columns that scripts expect, of which peers tell each other nothing."""


def identity(mesh: Mesh) -> Report:
    return {
        "node_id": ids.format_id(mesh.identity.node_id),
        "entity_id": mesh.identity.entity_id.hex(),
        "public_key": mesh.identity.noise_key.hex(),
        "bind": str(mesh.contact.address),
        "trust_domain": mesh.admission.membership.trust_domain.hex(),
    }


def enrollment(operator: Operator) -> Report:
    issuer = operator.issuer
    report: Report = {
        "enrolling": operator.enrolling,
        "endpoint": issuer.addresses[0],
        "listen": str(operator.contact.address),
        "enrollment_key": operator.identity.noise_key.hex(),
        "issuer": issuer.key.entity_id.hex(),
        "issuer_fingerprint": issuer_fingerprint(issuer.key.entity_id),
        "domain_name": issuer.domain_name,
        "membership_ttl_secs": operator.membership_life,
        **_delegations(operator.dispenser.delegations),
    }
    named = [each for each in relays(operator) if each["relay"] in issuer.relays]
    if best := max(named, key=lambda each: each["transport"] is not None, default=None):
        report |= {
            "relay": best["relay"],
            "relay_state": best["state"],
            "relay_transport": best["transport"],
        }
    return report | ({"created": operator.created} if operator.created else {})


def _delegations(delegations: Delegations) -> Report:
    report: Report = {}
    if issuer := delegations.subnet:
        report["subnet"] = {
            "authority": issuer.grant.authority.hex(),
            "issuer_scope": format_scope(issuer.grant.scope),
            "max_rights": format_rights(SubnetRights(issuer.grant.max_rights)),
            "topology_epoch": issuer.grant.epoch,
            "not_after": issuer.grant.not_after,
            "verifier": True,
        }
    channels = [
        {
            "channel": name,
            "root": grant.issuer.hex(),
            "rights": format_rights(ChannelRights(grant.rights)),
            "not_after": grant.not_after,
        }
        for name, grant in delegations.channels.items()
    ]
    return report | ({"channels": channels} if channels else {})


def joined(device: Device) -> Report:
    grant, door = device.grant, device.standing.door
    return {
        "name": grant.membership.claim.name,
        "issuer_fingerprint": issuer_fingerprint(grant.issuer),
        "domain_name": grant.domain_name,
        "contact": door.addresses[0],
        **({"relay": door.relays[0]} if door.relays else {}),
        "attached": device.attachment.is_attached,
        "path": device.discovery and device.discovery.directory.path,
    }


def membership(mesh: ManagedMesh) -> Report:
    claim = mesh.grant.membership.claim
    return {
        "name": claim.name,
        "expires_at": claim.not_after or None,
        "renew_at": mesh.grant.renew_at or None,
        "renewal_problem": mesh.renewal_problem if isinstance(mesh, Device) else None,
    }


def link(device: Device, peers: list[Report]) -> Report:
    """The attachment. It counts only if the operator has just answered, as `peers` shows."""
    attachment, operator = device.attachment, device.grant.door.operator.hex()
    answers = any(each["entity_id"] == operator and each["health"] == "Healthy" for each in peers)
    attached = attachment.is_attached and answers
    problem = attachment.failure.message if attachment.failure else "the operator does not answer"
    return {
        "attached": attached,
        "path": device.discovery.directory.path if attached and device.discovery else None,
        "reattaches": max(attachment.attachments - 1, 0),
        "problem": None if attached else problem,
    }


def relays(mesh: Mesh) -> list[Report]:
    return [
        {
            "relay": each.name,
            "state": "registered" if each.transport else "unregistered",
            "transport": each.transport,
            "reflected": each.reflected and str(each.reflected),
            "problem": each.problem,
        }
        for each in mesh.switchboard.driver.router.relays.values()
        if each.transport != "local"
    ]


def peer_links(mesh: Mesh) -> list[Link]:
    """One for each other endpoint, although each side may have dialed the other."""
    links = sorted(mesh.switchboard.members, key=lambda each: each.connection.acks.heard_at)
    latest = {(each.caller.entity_id, each.connection.path.address): each for each in links}
    return [latest[key] for key in sorted(latest, key=str) if not _is_own(mesh, latest[key])]


async def peers(mesh: Mesh) -> list[Report]:
    """A row for each connected endpoint, probed now, and for each provider that has none."""
    links = peer_links(mesh)
    offered = {row["entity_id"]: row for row in _offered(mesh)}
    answers = await asyncio.gather(*(each.answers(_PROBE_PATIENCE) for each in links))
    connected = [
        (each.caller.entity_id, each.caller.name, _connection(mesh, each, answered))
        for each, answered in zip(links, answers, strict=True)
        if not each.connection.is_closed
    ]
    shown = {mesh.identity.entity_id.hex(), *(entity.hex() for entity, *_ in connected)}
    idle = dict.fromkeys(("health", "path", "address", "rtt_ms", "last_contact"))
    unconnected = [
        (bytes.fromhex(entity), row["name"], idle)
        for entity, row in offered.items()
        if entity not in shown
    ]
    return [
        {
            **_who(entity, name),
            **connection,
            "capability_count": len(offered.get(entity.hex(), {}).get("capabilities", ())),
        }
        for entity, name, connection in (*connected, *unconnected)
    ]


async def peer_table(mesh: Mesh) -> list[Report]:
    return [each | _NOT_REPORTED for each in await peers(mesh)]


async def capabilities(mesh: Mesh) -> list[Report]:
    """The service names that each identity announces to this one."""
    if mesh.discovery:
        await mesh.discovery.settle()
    return _offered(mesh)


def _offered(mesh: Mesh) -> list[Report]:
    names: dict[tuple[bytes, str], set[str]] = {}
    for provider in mesh.discovery.providers if mesh.discovery else ():
        names.setdefault((provider.entity_id, provider.member), set()).update(provider.services)
    return [{**_who(*who), "capabilities": sorted(offered)} for who, offered in names.items()]


def _who(entity: bytes, name: str | None) -> Report:
    return {"node": ids.node_id(entity), "name": name or None, "entity_id": entity.hex()}


def _connection(mesh: Mesh, link: Link, answered: bool) -> Report:
    network, connection = mesh.network, link.connection
    return {
        "health": "Healthy" if answered else "Unreachable",
        "path": link.path,
        "address": str(link.address),
        "rtt_ms": round(connection.sender.recovery.rtt.smoothed * 1000, 3),
        "last_contact": int(network.wall_clock() - (network.clock() - connection.acks.heard_at)),
    }


def _is_own(mesh: Mesh, link: Link) -> bool:
    """A node that is its own directory has a connection to itself."""
    is_same_identity = link.caller.entity_id == mesh.identity.entity_id
    return is_same_identity and link.address.port == mesh.contact.address.port
