"""Spreads the list of removed members over every connection, and acts on it.

Two nodes compare lists when they connect, and again when either has news. So a node that was away
learns from the first member that it meets, whether or not the operator is up.
"""

import contextlib
from collections.abc import Awaitable, Callable
from weakref import WeakKeyDictionary

import msgspec

from netmesh.authority.membership import Admission
from netmesh.base.changes import Changes
from netmesh.base.errors import CredentialError
from netmesh.base.limits import MIB
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import RpcError
from netmesh.rpc.link import Link
from netmesh.rpc.switchboard import Switchboard
from netmesh.wire.record import REMOVED
from netmesh.wire.status import Status

SERVICE = "netmesh.removals"
_MAX_LIST = 8 * MIB

Call = Callable[[str, bytes], Awaitable[bytes]]


class _Note(msgspec.Struct, array_like=True):
    serial: int
    """Of the list that the sender has applied."""
    removals: bytes


class RemovalGossip:
    def __init__(
        self, switchboard: Switchboard, admission: Admission, keep: Callable[[bytes], None]
    ) -> None:
        """`keep` stores a newer list."""
        self.changes = Changes()
        self._switchboard = switchboard
        self._admission = admission
        self._keep = keep
        self._applied: WeakKeyDictionary[Caller, int] = WeakKeyDictionary()
        switchboard.gate.serve(SERVICE, self._answer, access=Access.PUBLIC)
        switchboard.greeters.append(self._greet)

    def adopt(self, signed: bytes) -> None:
        """Apply a list if it is newer, and pass it on. Raises CredentialError."""
        admission, driver = self._admission, self._switchboard.driver
        if admission.learn(signed):
            removed = admission.removals.members.__contains__
            driver.endpoint.expel(removed, REMOVED, driver.clock())
            for link in self._switchboard.members:
                self._greet(link)
            self._keep(signed)
            self.changes.notify()

    def is_current(self, link: Link) -> bool:
        """Whether the peer has said that it applies the newest list."""
        return self._applied.get(link.caller, 0) >= self._admission.removals.serial

    async def compare(self, call: Call) -> int:
        """Leave both ends with the newer list. Return the serial that the other has applied."""
        theirs = self._take(await call(SERVICE, self._note(None)))
        if theirs < self._admission.removals.serial:
            theirs = self._take(await call(SERVICE, self._note(theirs)))
        return theirs

    def _greet(self, link: Link) -> None:
        if self._admission.removals.serial and link.is_member:
            self._switchboard.start(self._tell(link))

    async def _tell(self, link: Link) -> None:
        with contextlib.suppress(RpcError):
            self._record(link.caller, await self.compare(link.insist))

    async def _answer(self, request: bytes) -> bytes:
        self._record(current_caller(), theirs := self._take(request))
        return self._note(theirs)

    def _record(self, caller: Caller, serial: int) -> None:
        self._applied[caller] = max(serial, self._applied.get(caller, 0))
        self.changes.notify()

    def _note(self, theirs: int | None) -> bytes:
        serial = self._admission.removals.serial
        behind = theirs is not None and theirs < serial
        return msgspec.msgpack.encode(
            _Note(serial, self._admission.signed_removals if behind else b"")
        )

    def _take(self, data: bytes) -> int:
        try:
            note = msgspec.msgpack.decode(data[:_MAX_LIST], type=_Note)
            if note.removals and note.serial > self._admission.removals.serial:
                self.adopt(note.removals)
        except (msgspec.DecodeError, RecursionError, CredentialError) as error:
            raise RpcError(
                Status.BAD_REQUEST, f"the list of removals is unusable: {error}"
            ) from None
        return note.serial
