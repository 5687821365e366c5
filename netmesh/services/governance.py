"""The provider's hook for governed tools, and whom the gate lets through to them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from netmesh.authority.rules import CERTIFIED
from netmesh.contracts.tool import Tool
from netmesh.rpc.access import Access, Caller

Handler = Callable[[Any], Awaitable[Any]]
Guard = Callable[[Tool, Handler], Handler]
"""Makes a handler that runs only under a policy decision, and leaves evidence."""


@dataclass(frozen=True)
class Certified(Access):
    """Those whom `basis` admits and who also hold a live Genesis certificate.

    A decision outlives the revocation of its caller, so a governed tool cannot rest on that alone.
    """

    basis: Access = Access.OWNER

    @classmethod
    def among(cls, basis: Access) -> Self:
        return cls(rules=basis.rules | {CERTIFIED}, owner=False, basis=basis)

    @property
    def for_discovery(self) -> Access:
        return self.basis.for_discovery

    def admits(self, caller: Caller, owner: bytes) -> bool:
        return self.basis.admits(caller, owner) and caller.objection(CERTIFIED) is None
