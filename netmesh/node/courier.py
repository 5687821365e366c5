"""Carries a root's inquiry to a verifier, after making sure that it has every fact held here.

A member behind NAT is reached over the connection that it keeps to the operator.
"""

import asyncio
import contextlib
from typing import Annotated, NamedTuple

import msgspec

from netmesh.base.errors import ConnectError, NetMeshError
from netmesh.node.device import Device
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.link import Link
from netmesh.services import attestor
from netmesh.transport.contact import Contact
from netmesh.wire.status import Status

SERVICE = "netmesh.attest.forward"
SELF = "self"

_LONGEST_FORWARD = 300.0
_LOOK = 0.1
_STRAGGLERS = 1.0
"""Seconds for a member's other processes, once one has answered. Some may be dead."""


class Answer(NamedTuple):
    """An attestation from each process of the verifier, or else why there is none."""

    attestations: list[bytes]
    problem: str | None = None


class _Forward(msgspec.Struct):
    who: Annotated[str, msgspec.Meta(max_length=64)]
    inquiry: bytes
    wait: Annotated[float, msgspec.Meta(ge=0, le=_LONGEST_FORWARD)]


class Courier:
    def __init__(self, mesh: Mesh, own: attestor.Attestor) -> None:
        self._mesh = mesh
        self._own = own
        self._entity = mesh.identity.entity_id
        mesh.serve(SERVICE, self._forward, access=Access.PUBLIC)

    @property
    def carriers(self) -> list[bytes]:
        """This node, and then its operator if it has one."""
        mesh = self._mesh
        return [self._entity, *([mesh.standing.door.operator] if isinstance(mesh, Device) else [])]

    async def ask_each(self, verifiers: list[str], inquiry: bytes, wait: float) -> list[Answer]:
        """Each is `self`, a contact, or a member's name or entity id."""
        return await asyncio.gather(*(self._ask(each, inquiry, wait) for each in verifiers))

    async def _ask(self, who: str, inquiry: bytes, wait: float) -> Answer:
        try:
            async with asyncio.timeout(wait):
                return Answer(await self._reach(who, inquiry, wait))
        except TimeoutError:
            doubt = "" if "@" in who else "; it is offline, or `net-mesh member ls` has no such one"
            return Answer([], f"no answer within {wait:g} s{doubt}")
        except RpcError as error:
            return Answer([], error.message)
        except NetMeshError as error:
            return Answer([], str(error))

    async def _reach(self, who: str, inquiry: bytes, wait: float) -> list[bytes]:
        mesh = self._mesh
        if "@" in who:
            with contextlib.closing(await mesh.connect(Contact.parse(who))) as peer:
                return [await self._ask_on(await peer.link(), inquiry)]
        if not isinstance(mesh, Device) or who in (SELF, self._entity.hex()):
            return await self._ask_member(who, inquiry)
        link = await mesh.require_discovery().directory.link()
        await mesh.verifier.facts.compare(link)
        request = _Forward(who, inquiry, min(wait + _STRAGGLERS, _LONGEST_FORWARD))
        reply = await link.call(SERVICE, msgspec.msgpack.encode(request))
        try:
            return msgspec.msgpack.decode(reply, type=list[bytes])
        except msgspec.DecodeError:
            raise ConnectError("the operator's answer is malformed") from None

    async def _forward(self, request: bytes) -> bytes:
        try:
            order = msgspec.msgpack.decode(request, type=_Forward)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise Refused(Status.BAD_REQUEST, "the request is malformed") from None
        attestor.open_inquiry(order.inquiry, current_caller().entity_id)
        try:
            async with asyncio.timeout(order.wait):
                return msgspec.msgpack.encode(await self._ask_member(order.who, order.inquiry))
        except TimeoutError:
            raise RpcError(Status.TIMEOUT, "it is not connected to the operator") from None

    async def _ask_member(self, who: str, inquiry: bytes) -> list[bytes]:
        while True:
            if who in (SELF, self._entity.hex()):
                return [self._own.attest(inquiry, self._entity)]
            members = self._mesh.switchboard.members
            links = [e for e in members if who in (e.caller.entity_id.hex(), e.caller.name)]
            if any(each.caller.entity_id == self._entity for each in links):
                who = SELF
            elif links and (attestations := await self._ask_processes(links, inquiry)):
                return attestations
            else:
                await asyncio.sleep(_LOOK)

    async def _ask_processes(self, links: list[Link], inquiry: bytes) -> list[bytes]:
        attestations: list[bytes] = []
        refusals: list[RpcError] = []

        async def ask(link: Link) -> None:
            try:
                attestations.append(await self._ask_on(link, inquiry))
            except RpcError as error:
                refusals.extend([] if error.status == Status.UNREACHABLE else [error])
            if attestations and deadline.when() is None:
                deadline.reschedule(asyncio.get_running_loop().time() + _STRAGGLERS)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as deadline:
                await asyncio.gather(*map(ask, links))
        if refusals and not attestations:
            raise refusals[0]
        return attestations

    async def _ask_on(self, link: Link, inquiry: bytes) -> bytes:
        await self._mesh.verifier.facts.compare(link)
        return await link.call(attestor.SERVICE, inquiry)
