"""Writing what happens to the audit log, and the operations that read it."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from netmesh.base import ids
from netmesh.base.bounded import BoundedDict, TokenBucket
from netmesh.base.changes import Changes, wait_for_event
from netmesh.base.errors import NetMeshError
from netmesh.services.operations.exchange import LONGEST_WAIT
from netmesh.services.operations.model import MAX_TEXT
from netmesh.store.audit_log import AuditLog, Entry, Filter
from netmesh.store.deeds import Deeds

log = logging.getLogger(__name__)

MOST_ROWS = 10_000
_PAGE = 500

Event = dict[str, Any]


class Audit:
    def __init__(self, store: AuditLog, wall_clock: Callable[[], float], owner: bytes) -> None:
        self.store = store
        self.changes = Changes()
        self._clock = wall_clock
        self.owner = owner
        self._allowances: BoundedDict[bytes, TokenBucket] = BoundedDict(1024)
        self._shared_allowance = TokenBucket(1, 100)
        self._unrecorded = 0

    def now_ms(self) -> int:
        return int(self._clock() * 1000)

    def mirror(self, deeds: Deeds) -> None:
        """Give each deed of a ledger one row: those that a crash left, and those to come."""
        deeds.wall_clock, deeds.on_stored = self._clock, partial(self._copy, deeds)
        self._copy(deeds)

    def happened(self, kind: str) -> None:
        """For what has been done already, and stands even if it cannot be recorded."""
        self._append({"kind": kind}, [ids.origin_hash(self.owner)], "Accepted", False)

    def refused(
        self, event: Event, asker: bytes, error: NetMeshError, signers: list[int], forced: bool
    ) -> None:
        """Others' refusals are rationed, or a flood of them would push out the past."""
        if asker != self.owner:
            allowance = self._allowances.setdefault(asker, TokenBucket(0.1, 20))
            if not (allowance.take(now := self._clock()) and self._shared_allowance.take(now)):
                self._unrecorded += 1
                return
        event = event | {"asked_by": asker.hex()}
        if self._unrecorded:
            event["earlier_refusals_unrecorded"], self._unrecorded = self._unrecorded, 0
        why = {"kind": getattr(error, "kind", "refused"), "message": str(error)[:MAX_TEXT]}
        self._append(event, signers, {"Rejected": why}, forced)

    async def recent(self, wanted: Filter, limit: Annotated[int, Meta(ge=0, le=MOST_ROWS)]) -> Any:
        return self.store.read(wanted, limit, newest_first=True)

    async def follow(self, since: int, run: None, wait: float, wanted: Filter) -> Any:
        """A page like those of `tail_desk`. Numbers outlast a restart, so there is no `run`."""
        if renumbered := since > self.store.ends().head:  # The log is another, or an older copy.
            since, wait = 0, 0
        changed, wanted = self.changes.next, msgspec.structs.replace(wanted, since=since)
        if not (rows := self.store.read(wanted, _PAGE, newest_first=False)):
            await wait_for_event(changed, min(wait, LONGEST_WAIT))
            rows = self.store.read(wanted, _PAGE, newest_first=False)
        ends = self.store.ends()
        return {
            "rows": rows,
            "next": rows[-1]["seq"] if len(rows) == _PAGE else max(ends.head, since),
            "last": ends.head,
            "missed": max(ends.base - since, 0),
            "run": run,
            "renumbered": renumbered,
        }

    async def verify(self, witness: tuple[int, str] | None) -> Any:
        for checked in self.store.verify(witness):  # noqa: B007
            await asyncio.sleep(0)
        return {
            "intact": True,
            "rows": checked.head - checked.base,
            "first_seq": checked.base + 1,
            "head": f"{checked.head}:{checked.head_hash.hex()}",
        }

    def _copy(self, deeds: Deeds) -> None:
        try:
            if not (waiting := deeds.waiting()):
                return
            with self.store.transaction():
                marks = [deed.mark for deed in waiting]
                last = self.store.swap_last_deed(marks[-1])
                new = waiting[marks.index(last) + 1 if last in marks else 0 :]
                owner = [ids.origin_hash(self.owner)]
                self.store.extend(Entry(e.at_ms, e.event, owner if e.by_owner else []) for e in new)
            deeds.audited = waiting[-1].number
        except NetMeshError as error:
            log.error("a change to the ledger is audited with the next, or at a restart: %s", error)
        self.changes.notify()

    def _append(self, event: Event, operators: list[int], outcome: Any, forced: bool) -> None:
        try:
            self.store.append(self.now_ms(), event, operators, outcome, forced)
        except NetMeshError as error:
            log.error("%s could not be audited: %s", event["kind"], error)
        self.changes.notify()
