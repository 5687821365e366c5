"""Publish services on one machine and call them from another. See docs/sdk.md.

The names load on first use, so that commands which need no network start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netmesh.base.errors import ConnectError as ConnectError
    from netmesh.base.errors import NetMeshError as NetMeshError
    from netmesh.base.errors import NotAMember as NotAMember
    from netmesh.base.errors import UsageError as UsageError
    from netmesh.contracts.functions import tool as tool
    from netmesh.contracts.tool import Tool as Tool
    from netmesh.crypto.identity import Identity as Identity
    from netmesh.node.blocking import BlockingMesh as BlockingMesh
    from netmesh.node.blocking import BlockingPeer as BlockingPeer
    from netmesh.node.blocking import BlockingStream as BlockingStream
    from netmesh.node.mesh import Mesh as Mesh
    from netmesh.rpc.access import Access as Access
    from netmesh.rpc.access import Caller as Caller
    from netmesh.rpc.context import current_caller as current_caller
    from netmesh.rpc.errors import Refused as Refused
    from netmesh.rpc.errors import RpcError as RpcError
    from netmesh.rpc.peer import Peer as Peer
    from netmesh.rpc.stream import Stream as Stream
    from netmesh.services.catalog_view import UnknownCapability as UnknownCapability
    from netmesh.services.names import UnknownService as UnknownService
    from netmesh.services.org_client import OrgClient as OrgClient
    from netmesh.services.protected import OrgAccess as OrgAccess
    from netmesh.services.protected import OrgCaller as OrgCaller
    from netmesh.services.roster import Provider as Provider
    from netmesh.services.tool_calls import Tools as Tools
    from netmesh.store.identity_file import load_identity as load_identity
    from netmesh.store.org_files import OrgCredentials as OrgCredentials
    from netmesh.store.psk_file import load_psk as load_psk
    from netmesh.transport.contact import Contact as Contact
    from netmesh.wire.status import Status as Status
else:
    _HOMES = {
        "Access": "rpc.access",
        "BlockingMesh": "node.blocking",
        "BlockingPeer": "node.blocking",
        "BlockingStream": "node.blocking",
        "Caller": "rpc.access",
        "ConnectError": "base.errors",
        "Contact": "transport.contact",
        "Identity": "crypto.identity",
        "Mesh": "node.mesh",
        "NetMeshError": "base.errors",
        "NotAMember": "base.errors",
        "OrgAccess": "services.protected",
        "OrgCaller": "services.protected",
        "OrgClient": "services.org_client",
        "OrgCredentials": "store.org_files",
        "Peer": "rpc.peer",
        "Provider": "services.roster",
        "Refused": "rpc.errors",
        "RpcError": "rpc.errors",
        "Status": "wire.status",
        "Stream": "rpc.stream",
        "Tool": "contracts.tool",
        "Tools": "services.tool_calls",
        "UnknownCapability": "services.catalog_view",
        "UnknownService": "services.names",
        "UsageError": "base.errors",
        "current_caller": "rpc.context",
        "load_identity": "store.identity_file",
        "load_psk": "store.psk_file",
        "tool": "contracts.functions",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'netmesh' has no attribute {name!r}")
        return getattr(import_module(f"netmesh.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
