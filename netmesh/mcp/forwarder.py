"""The consumer's side of forwarding: which of its secrets go with one call.

The policy and the value are read for each call, so a change holds from the next one. A call that
should carry a secret and cannot is not sent, since it would run with the provider's credentials.
"""

import contextlib
from fnmatch import fnmatchcase
from weakref import WeakKeyDictionary

from netmesh.authority.bearer import Bearer
from netmesh.authority.rules import InOrg, parse_callers
from netmesh.base import ids
from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.contracts.forwarding import ACCEPTS
from netmesh.contracts.names import tool_id
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Caller
from netmesh.rpc.errors import Refused, RpcError
from netmesh.services.catalog_index import Capability
from netmesh.store import forwarded_values
from netmesh.store.forwarding import ForwardingStore, Grant, default_path
from netmesh.wire.status import Status


def parse_provider(text: str) -> int | bytes | InOrg | None:
    """A node id, an entity id or an org. None for anything that a provider cannot prove."""
    with contextlib.suppress(UsageError):
        if isinstance(provider := parse_callers(text, "a provider"), int | bytes | InOrg):
            return provider
    return None


def covers(pattern: str, key: ToolKey) -> bool:
    """A tool's id may hold a `/`, and must not pass for another server's path."""
    steps = pattern.strip().split("/")
    if len(steps) == 1:
        names = [key.tool_id]
    else:
        names = [key.path, key.cap_id, *([] if "/" in key.tool_id else [key.short_id])]
        if steps[0].lower().startswith("0x") and isinstance(node := parse_provider(steps[0]), int):
            steps[0] = str(node)
    # A name such as `getWeather` is published under another id.
    spellings = ("/".join([*steps[:-1], last]).lower() for last in (steps[-1], tool_id(steps[-1])))
    return any(fnmatchcase(name, each) for each in spellings for name in names)


class Forwarder:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._shown: WeakKeyDictionary[Caller, Bearer] = WeakKeyDictionary()

    async def headers_for(self, capability: Capability) -> dict[str, str] | None:
        if not any(tag.startswith(ACCEPTS) for tag in capability.tool.tags):
            return None
        try:
            grants = await self._grants(capability)
            return {each.header: await self._value(each.ref) for each in grants} or None
        except RpcError as error:
            raise Refused(error.status, error.message) from None
        except (NetMeshError, OSError) as error:
            raise Refused(Status.BAD_REQUEST, f"forwarding failed: {error}") from None

    async def _grants(self, capability: Capability) -> list[Grant]:
        policy, chosen = ForwardingStore(default_path()).read(), dict[str, Grant]()
        for grant in policy.secrets if policy.enabled else ():
            if (
                ACCEPTS + grant.header in capability.tool.tags
                and any(covers(pattern, capability.key) for pattern in grant.capabilities)
                and await self._is_named(capability, grant)
                and (first := chosen.setdefault(grant.header, grant)) is not grant
            ):
                raise UsageError(f"both {first.ref} and {grant.ref} would be its {grant.header}")
        return list(chosen.values())

    async def _is_named(self, capability: Capability, grant: Grant) -> bool:
        entity_id = capability.key.entity_id
        named = [*map(parse_provider, [] if isinstance(grant.providers, str) else grant.providers)]
        if entity_id in named or ids.node_id(entity_id) in named:
            return True
        if not (orgs := [each for each in named if isinstance(each, InOrg)]):
            return False
        link, verifier = await capability.peer.link(), self._mesh.verifier

        def is_member(bearer: Bearer | None) -> bool:
            return bool(bearer and any(not bearer.objection(org, verifier.now()) for org in orgs))

        if not is_member(self._shown.get(link.caller)):
            self._shown[link.caller] = await verifier.show(link, verifier.proof)
        return link.caller.entity_id == entity_id and is_member(self._shown[link.caller])

    async def _value(self, ref: str) -> str:
        if value := await self._mesh.workers.run(forwarded_values.load, ref):
            return value
        raise UsageError(f"{ref} has no value; run `net-mesh forwarding set-value {ref}`")
