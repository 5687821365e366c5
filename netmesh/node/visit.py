"""A device's visit to its operator's door, from a socket of its own, to join or to renew."""

import os
from typing import NamedTuple

import msgspec

from netmesh.authority.invitation import Door, Grant, guest_identity
from netmesh.authority.relations import Delivery
from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError, ExitCode, NetMeshError, NotAMember, UsageError
from netmesh.crypto.identity import Identity
from netmesh.node.relays import Relays, operator_contact
from netmesh.rpc.errors import RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.peer import Peer
from netmesh.rpc.switchboard import Switchboard
from netmesh.services.door import REFUSED, Answer, Knock, door_credentials
from netmesh.transport.network import Network

_PATIENCE = 10.0
_REFUSALS: dict[int, type[NetMeshError]] = {
    ExitCode.USAGE: UsageError,
    ExitCode.POLICY_REJECTED: NotAMember,
}


class Visit(NamedTuple):
    grant: Grant | None
    path: str
    skew: float
    """Seconds by which this machine's clock is ahead of the operator's."""
    delivery: Delivery | None
    met: tuple[bool, ...]


async def visit(
    network: Network,
    identity: Identity,
    door: Door,
    service: str,
    *,
    host: str | None = None,
    invitation: bytes = b"",
    name: str = "",
    exact_name: bool = False,
) -> Visit:
    """Raise ConnectError, after which it is safe to ask again, or the operator's refusal."""
    credentials = door_credentials(identity, door.key)
    bind = HostPort(host, 0) if host else None
    board = Switchboard(network, bind, credentials, Gate(identity.entity_id, max_request=0), None)
    try:
        run = os.urandom(8)
        Relays(board, guest_identity(door.key), run, run).use(door, door.guest_pass)
        operator = Peer(board, operator_contact(door))
        try:
            await operator.connect()
        except NotAMember as error:  # Any holder of a token could have sent that answer.
            raise ConnectError(str(error)) from None
        knock = Knock(network.wall_clock(), invitation, name, exact_name)
        return await ask(network, operator, service, knock)
    finally:
        await board.close()


async def ask(network: Network, operator: Peer, service: str, knock: Knock) -> Visit:
    """As `visit`, on a connection that exists."""
    try:
        reply = await operator.call(service, msgspec.msgpack.encode(knock), timeout=_PATIENCE)
        answer = msgspec.msgpack.decode(reply, type=Answer)
    except RpcError as error:
        if error.status < REFUSED:
            raise ConnectError(f"the operator did not answer: {error.message}") from None
        raise _REFUSALS.get(error.status - REFUSED, NetMeshError)(error.message) from None
    except msgspec.DecodeError as error:
        raise NetMeshError(f"the operator's answer is unreadable: {error}") from None
    skew = network.wall_clock() - answer.now
    return Visit(answer.grant, operator.path or "direct", skew, answer.delivery, answer.met)
