"""The provider's side of protected calls: who may call, and what the handler is told of them."""

from dataclasses import dataclass
from enum import Enum
from weakref import WeakKeyDictionary

from netmesh.authority.bearer import Bearer, Trust
from netmesh.authority.org import capability_id, service_tag
from netmesh.authority.rules import Protected
from netmesh.base.errors import UsageError
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller


class OrgAccess(Enum):
    SameOrg = "same_org"
    """Members of the provider's own org that it has made dispatchers."""
    Granted = "granted"
    """Dispatchers of another org that holds a capability grant from the provider's."""


@dataclass(frozen=True, slots=True)
class OrgCaller:
    """What the gate verified about a protected call. Each is 32 bytes."""

    entity: bytes
    acting_org: bytes
    provider_org: bytes
    provider: bytes
    capability: bytes

    @property
    def is_same_org(self) -> bool:
        return self.acting_org == self.provider_org


class Protection:
    def __init__(self, trust: Trust, service: str, access: OrgAccess) -> None:
        if not isinstance(access, OrgAccess):
            raise TypeError("`access` must be OrgAccess.SameOrg or OrgAccess.Granted")
        if trust.certificate is None:
            raise UsageError(
                "this node belongs to no org; see `net-mesh node adopt` and install_org_authority"
            )
        capability = capability_id(service_tag(service))
        rule = Protected(trust.certificate.org, capability, access is OrgAccess.Granted)
        self.access = Access(rules=frozenset([rule]), owner=False)
        self._provider = (rule.org, trust.entity_id, capability)
        self._callers: WeakKeyDictionary[Bearer, OrgCaller] = WeakKeyDictionary()

    def caller(self) -> OrgCaller:
        """Of the call in progress."""
        bearer = current_caller().bearer
        assert bearer and bearer.certificate, "the gate has admitted it"  # noqa: PT018
        if (found := self._callers.get(bearer)) is None:
            found = OrgCaller(bearer.entity_id, bearer.certificate.org, *self._provider)
            self._callers[bearer] = found
        return found
