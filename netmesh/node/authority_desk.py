"""What the `org` and `subnet` commands ask of a running node. Arguments and results are JSON."""

from collections import defaultdict
from typing import Any

import msgspec

from netmesh.authority.attestation import Attestation
from netmesh.authority.subnet import Descriptor, SubnetRights, covers, format_scope, lineage
from netmesh.base import ids
from netmesh.node.control_server import Operation
from netmesh.node.courier import Courier
from netmesh.node.mesh import Mesh
from netmesh.node.operator import Operator

Report = dict[str, Any]
_Subnet = tuple[bytes, int]
"""An authority and a scope."""


class AuthorityDesk:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._attestor = mesh.attestor
        self.courier = Courier(mesh, self._attestor)
        self.operations: dict[str, Operation] = {
            "carriers": self.carriers,
            "reload_authority": self.reload,
            "inquire": self.inquire,
            "observe": self.observe,
            "topology": self.topology,
        }

    async def carriers(self) -> list[str]:
        return [each.hex() for each in self.courier.carriers]

    async def reload(self) -> None:
        """Put into force, and spread, what a command has just stored in the directory."""
        self._mesh.verifier.reload()

    async def inquire(self, verifiers: list[str], inquiry: str, wait: float) -> Any:
        answers = await self.courier.ask_each(verifiers, bytes.fromhex(inquiry), wait)
        return msgspec.to_builtins(answers)

    async def observe(self, root: str | None, scope: int | None) -> Report:
        """The members of a scope, or with none of an org. The node's owner needs no root key."""
        key, own = bytes.fromhex(root or ""), self._attestor
        if scope is None:
            seen = Attestation(enforces_org=own.enforces(key), members=tuple(own.org_members(key)))
        else:
            inside = (each for each in own.admitted() if covers(scope, each.scope))
            seen = Attestation(admitted=tuple(e for e in inside if key in (b"", e.authority)))
        return {
            "responder": self._mesh.identity.entity_id.hex(),
            "observed_at": int(self._mesh.verifier.now()),
            "is_operator": isinstance(self._mesh, Operator),
            "seen": msgspec.to_builtins(seen),
        }

    async def topology(self) -> Report:
        """The results of `subnet show`, `ls` and `tree`."""
        own, facts = self._mesh.identity.entity_id, self._mesh.verifier.trust.facts
        members: defaultdict[_Subnet, set[bytes]] = defaultdict(set)
        members |= {(each.authority, each.scope): set() for each in facts.statements(Descriptor)}
        for each in self._attestor.admitted():
            if each.rights & SubnetRights.ATTACH:
                members[each.authority, each.scope].add(each.subject)
        local = [subnet for subnet in sorted(members) if own in members[subnet]]
        tree = {(root, above) for root, scope in members for above in lineage(scope)}
        home = _describe(local[0]) if local else {}
        return {
            "show": {
                "local_subnet": home.get("subnet"),
                "depth": home.get("depth"),
                "known_peer_count": len(set().union(*members.values()) - {own}),
                "attachments": [_describe(each) for each in local],
            },
            "ls": [
                _describe(subnet, member_count=len(entities), members=_node_ids(entities))
                for subnet, entities in sorted(members.items())
            ],
            "tree": [
                _describe(subnet, parent=_parent(subnet[1]), is_local=subnet in local)
                for subnet in sorted(tree)
            ],
        }


def _describe(subnet: _Subnet, **more: object) -> Report:
    authority, scope = subnet
    depth = len(scope.to_bytes(4).rstrip(b"\0"))
    return {"subnet": format_scope(scope), "depth": depth, **more, "authority": authority.hex()}


def _parent(scope: int) -> str | None:
    return format_scope(sorted(lineage(scope))[-2]) if scope else None


def _node_ids(entities: set[bytes]) -> list[str]:
    return sorted(ids.format_id(ids.node_id(each)) for each in entities)
