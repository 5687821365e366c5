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
    from netmesh.contracts.channels import Receipt as Receipt
    from netmesh.contracts.channels import Visibility as Visibility
    from netmesh.contracts.content_ref import Ref as Ref
    from netmesh.contracts.functions import tool as tool
    from netmesh.contracts.tool import Tool as Tool
    from netmesh.contracts.transfer import Transfer as Transfer
    from netmesh.crypto.identity import Identity as Identity
    from netmesh.node.blocking import BlockingMesh as BlockingMesh
    from netmesh.node.blocking import BlockingPeer as BlockingPeer
    from netmesh.node.blocking import BlockingStream as BlockingStream
    from netmesh.node.channels import Channels as Channels
    from netmesh.node.mesh import Mesh as Mesh
    from netmesh.node.transfer import recv_blob as recv_blob
    from netmesh.node.transfer import recv_dir as recv_dir
    from netmesh.node.transfer import serve_store as serve_store
    from netmesh.rpc.access import Access as Access
    from netmesh.rpc.access import Caller as Caller
    from netmesh.rpc.context import current_caller as current_caller
    from netmesh.rpc.errors import Refused as Refused
    from netmesh.rpc.errors import RpcError as RpcError
    from netmesh.rpc.peer import Peer as Peer
    from netmesh.rpc.stream import Stream as Stream
    from netmesh.services.catalog_view import UnknownCapability as UnknownCapability
    from netmesh.services.channels.publisher import Publisher as Publisher
    from netmesh.services.channels.subscription import ChannelGap as ChannelGap
    from netmesh.services.channels.subscription import ChannelMessage as ChannelMessage
    from netmesh.services.channels.subscription import Subscription as Subscription
    from netmesh.services.names import UnknownService as UnknownService
    from netmesh.services.org_client import OrgClient as OrgClient
    from netmesh.services.protected import OrgAccess as OrgAccess
    from netmesh.services.protected import OrgCaller as OrgCaller
    from netmesh.services.roster import Provider as Provider
    from netmesh.services.tool_calls import Tools as Tools
    from netmesh.services.transfer.admin import cancel_transfer as cancel_transfer
    from netmesh.services.transfer.admin import list_transfers as list_transfers
    from netmesh.services.transfer.admin import transfer_status as transfer_status
    from netmesh.services.transfer.fetcher import TransferCancelled as TransferCancelled
    from netmesh.services.transfer.receiver import Received as Received
    from netmesh.services.transfer.search import NotHeld as NotHeld
    from netmesh.store.content import ContentStore as ContentStore
    from netmesh.store.content_sources import send_blob as send_blob
    from netmesh.store.content_sources import send_dir as send_dir
    from netmesh.store.identity_file import load_identity as load_identity
    from netmesh.store.netdb.records import Change as Change
    from netmesh.store.netdb.records import Memory as Memory
    from netmesh.store.netdb.records import RecordExists as RecordExists
    from netmesh.store.netdb.records import Task as Task
    from netmesh.store.netdb.records import UnknownRecord as UnknownRecord
    from netmesh.store.netdb.store import NetDb as NetDb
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
        "Change": "store.netdb.records",
        "ChannelGap": "services.channels.subscription",
        "ChannelMessage": "services.channels.subscription",
        "Channels": "node.channels",
        "ConnectError": "base.errors",
        "Contact": "transport.contact",
        "ContentStore": "store.content",
        "Identity": "crypto.identity",
        "Memory": "store.netdb.records",
        "Mesh": "node.mesh",
        "NetDb": "store.netdb.store",
        "NetMeshError": "base.errors",
        "NotAMember": "base.errors",
        "NotHeld": "services.transfer.search",
        "OrgAccess": "services.protected",
        "OrgCaller": "services.protected",
        "OrgClient": "services.org_client",
        "OrgCredentials": "store.org_files",
        "Peer": "rpc.peer",
        "Provider": "services.roster",
        "Publisher": "services.channels.publisher",
        "Receipt": "contracts.channels",
        "Received": "services.transfer.receiver",
        "RecordExists": "store.netdb.records",
        "Ref": "contracts.content_ref",
        "Refused": "rpc.errors",
        "RpcError": "rpc.errors",
        "Status": "wire.status",
        "Stream": "rpc.stream",
        "Subscription": "services.channels.subscription",
        "Task": "store.netdb.records",
        "Tool": "contracts.tool",
        "Tools": "services.tool_calls",
        "Transfer": "contracts.transfer",
        "TransferCancelled": "services.transfer.fetcher",
        "UnknownCapability": "services.catalog_view",
        "UnknownRecord": "store.netdb.records",
        "UnknownService": "services.names",
        "UsageError": "base.errors",
        "Visibility": "contracts.channels",
        "cancel_transfer": "services.transfer.admin",
        "current_caller": "rpc.context",
        "list_transfers": "services.transfer.admin",
        "load_identity": "store.identity_file",
        "load_psk": "store.psk_file",
        "recv_blob": "node.transfer",
        "recv_dir": "node.transfer",
        "send_blob": "store.content_sources",
        "send_dir": "store.content_sources",
        "serve_store": "node.transfer",
        "tool": "contracts.functions",
        "transfer_status": "services.transfer.admin",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'netmesh' has no attribute {name!r}")
        return getattr(import_module(f"netmesh.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
