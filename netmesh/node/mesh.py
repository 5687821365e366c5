"""The SDK's node: a `Node`, with the ways to serve and call tools, and to use credentials."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from netmesh.authority.delegation import DelegationChain
from netmesh.authority.rules import Delegated
from netmesh.base import paths
from netmesh.base.errors import UsageError
from netmesh.contracts.announcement import PROTECTED
from netmesh.contracts.functions import functions_in
from netmesh.contracts.names import tool_id
from netmesh.node.core import Node
from netmesh.rpc.access import Access
from netmesh.rpc.peer import Peer
from netmesh.services.delegation_floors import apply_floors, follow_floors
from netmesh.services.protected import OrgAccess, Protection
from netmesh.store.authority_dir import AuthorityDir
from netmesh.store.org_files import OrgCredentials, read_org_file
from netmesh.store.revocations import RevocationStore
from netmesh.transport.network import Network

if TYPE_CHECKING:
    from netmesh.contracts.tool import Tool
    from netmesh.node.channels import Channels
    from netmesh.node.device import Device
    from netmesh.node.genesis_desk import GenesisDesk
    from netmesh.node.tool_desk import ToolDesk
    from netmesh.services.catalog import Catalog
    from netmesh.services.catalog_index import Capability
    from netmesh.services.org_client import OrgClient
    from netmesh.services.tool_calls import Tools

T = TypeVar("T")


class Mesh(Node):
    """Use as `async with Mesh(psk=...) as mesh`, or `async with Mesh.joined(directory) as mesh`.

    `bind` is `HOST:PORT`; without it the node takes any port on every interface.
    `identity` defaults to a new one. `network` puts the node on a simulated host.
    `metrics_addr` is a `HOST:PORT` at which to serve /metrics, /healthz and /readyz.
    """

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        try:
            if self.verifier.enrollment:
                await self.genesis_desk.open()
            self.verifier.watchers.append(self._notice_enrollment)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await super().__aexit__()
        finally:
            if "genesis_desk" in vars(self):  # Last: calls that were just ended leave evidence.
                await self.genesis_desk.close()

    def _notice_enrollment(self) -> None:
        if self.verifier.enrollment:
            self.genesis_desk.begin()

    @staticmethod
    def joined(
        directory: str | Path | None = None,
        *,
        endpoint: str | None = None,
        bind: str | None = None,
        network: Network | None = None,
        metrics_addr: str | None = None,
    ) -> "Device":
        """A node that runs as the device, or the operator, whose state directory this is.

        A provider that gives its `endpoint` a name is found again after a restart, even while the
        operator is down.
        """
        from netmesh.node.device import Device

        directory = directory or paths.state_dir(os.environ.get("NET_MESH_PROFILE") or "default")
        return Device(
            directory, endpoint=endpoint, bind=bind, network=network, metrics_addr=metrics_addr
        )

    @cached_property
    def catalog(self) -> "Catalog":
        """Every tool of this endpoint, native or wrapped."""
        from netmesh.services.catalog import Catalog

        return Catalog(self.gate, guard=lambda *offer: self.genesis_desk.guard(*offer))

    @cached_property
    def channels(self) -> "Channels":
        from netmesh.node.channels import Channels

        return Channels(self)

    @cached_property
    def tool_desk(self) -> "ToolDesk":
        from netmesh.node.tool_desk import ToolDesk

        return ToolDesk(self, self.workers)

    @cached_property
    def genesis_desk(self) -> "GenesisDesk":
        from netmesh.node.genesis_desk import GenesisDesk

        return GenesisDesk(self)

    @property
    def direct_provider(self) -> Peer | None:
        """A peer whose tools count although no directory lists them: the one attached to."""
        return self.require_discovery().directory

    def serve_tool(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        access: Access = Access.OWNER,
        server: str | None = None,
    ) -> "Tool":
        """Publish an annotated function, as `SERVER/NAME`. `server` defaults to its module."""
        return self.tool_desk.served.publish([function], access, server, name=name)[0]

    def serve_tools(
        self, source: object, *, access: Access = Access.OWNER, server: str | None = None
    ) -> list["Tool"]:
        """Publish a list of functions, or those of a module or object that are marked `@tool`."""
        return self.tool_desk.served.publish(functions_in(source), access, server)

    def withdraw_tools(self, *tools: "Tool") -> None:
        self.tool_desk.served.withdraw(tools)

    def tools(self, peer: Peer | None = None) -> "Tools":
        """The tools of one peer, or else of every provider that the directory lists."""
        return self.tool_desk.of(peer) if peer else self.tool_desk.listed

    def call(
        self, tool: str, arguments: object = None, *, timeout: float | None = None
    ) -> Coroutine[Any, Any, Any]:
        return self.tool_desk.listed.call(tool, arguments, timeout=timeout)

    def call_typed(
        self, tool: str, arguments: object, response: type[T], *, timeout: float | None = None
    ) -> Coroutine[Any, Any, T]:
        return self.tool_desk.listed.call_typed(tool, arguments, response, timeout=timeout)

    def stream(
        self, tool: str, arguments: object = None, item: Any = Any, *, timeout: float | None = None
    ) -> AsyncIterator[Any]:
        return self.tool_desk.listed.stream(tool, arguments, item, timeout=timeout)

    def hold_delegation(self, path: str | Path) -> None:
        """Show providers what `net-mesh identity delegate` wrote for this node's identity."""
        chain = read_org_file(path, DelegationChain)
        if chain.leaf.subject != self.identity.entity_id:
            raise UsageError(f"{path} is a delegation to another identity than this node's")
        if chain.leaf.not_after <= self.network.wall_clock():
            raise UsageError(f"the delegation in {path} has expired")
        self._chains.append(chain.encode())
        if self._is_open:
            self.verifier.hold(self.verifier.wallet)

    def delegates_of(self, root: bytes, revocations: str | Path | None = None) -> Access:
        """The holders of a delegation from `root` that `net-mesh identity revoke` has not ended."""
        store = RevocationStore(revocations or paths.revocation_store())
        apply_floors(self.verifier, store)
        self.switchboard.start(follow_floors(self.verifier, store))
        return Access(rules=frozenset([Delegated(root)]))

    def install_org_authority(self, directory: str | Path) -> None:
        """Use a directory that `net-mesh node adopt` wrote. A joined node uses its own unasked."""
        if (found := AuthorityDir(directory)).owner() is None:
            raise UsageError(f"{found.path} holds no org certificate; see `net-mesh node adopt`")
        self.verifier.use(found)

    def serve_org(self, service: str, access: OrgAccess, function: Callable[..., Any]) -> "Tool":
        """Publish a function to an org's dispatchers. It may take a parameter of type OrgCaller."""
        if tool_id(service) != service:
            raise UsageError(f"{service!r} is not made of lower-case letters, digits and ._/-")
        guard = Protection(self.verifier.trust, service, access)
        served = self.tool_desk.served
        return served.publish([function], guard.access, PROTECTED, None, service, guard)[0]

    def org_access(self, service: str, access: OrgAccess) -> Access:
        """The policy of `serve_org`, for a raw service."""
        return Protection(self.verifier.trust, service, access).access

    def org(self, credentials: OrgCredentials) -> "OrgClient":
        return self.tool_desk.acting_with(credentials)

    def use_genesis(self, directory: str | Path) -> None:
        """Use a state directory that `net-mesh genesis enroll` wrote. A joined node has its own."""
        from netmesh.node.genesis_desk import require_core
        from netmesh.store.state_dir import StateDir

        state = StateDir(directory)
        if state.authority.genesis.read() is None:
            raise UsageError(f"{state.path} is not enrolled; see `net-mesh genesis enroll`")
        require_core()
        self.verifier.use(state.authority)

    async def petition(self, capability: "Capability", request: bytes) -> bytes:
        """A request to a governed tool, with the policy decision that lets it run once."""
        return await self.genesis_desk.petition(capability, request)
