"""Spent decisions and their evidence, in one SQLite file that a directory's processes share.

A row is written before the tool runs, with signed evidence that the call was interrupted. That is
replaced when the call ends, and queued as it stands if its process dies. So no decision is spent
twice and no call is without evidence.
"""

import contextlib
import errno
import time
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from netmesh.base import files
from netmesh.base.errors import CredentialError, SdkError
from netmesh.genesis.mesh.home import Home
from netmesh.store.database import Database

MAX_QUEUED = 100_000
KEPT = 20_000
"""Rows that the authority has answered for."""
STATES = ("running", "queued", "uploaded", "rejected")
_PRUNED_AT_ONCE = 500
_PAST_EXPIRY = 600
"""How long a row outlives its decision, in case the clock is set back."""

_MIGRATIONS = [
    [
        """CREATE TABLE calls (
            number INTEGER PRIMARY KEY, decision_id TEXT NOT NULL UNIQUE, valid_until REAL NOT NULL,
            state TEXT NOT NULL, runner INTEGER NOT NULL, problem TEXT,
            decision TEXT NOT NULL, context TEXT NOT NULL, evidence TEXT NOT NULL)""",
        "CREATE INDEX by_state ON calls (state, number)",
    ]
]


class Row(NamedTuple):
    number: int
    state: str
    problem: str | None
    decision: str
    context: str
    evidence: str


class Ledger:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._db = Database(
            home.evidence, "the evidence queue", _MIGRATIONS, patience=10, concurrent_reads=True
        )
        self._held = contextlib.ExitStack()
        self._runner = 0

    def close(self) -> None:
        self._db.close()
        self._held.close()

    def spend(
        self, decision_id: str, until: float, decision: str, context: str, fallback: str
    ) -> None:
        """Raises CredentialError if the decision was spent before."""
        self._runner = self._runner or self._take_runner()
        with self._db.transaction() as db:
            [(span,)] = db.execute(
                "SELECT (SELECT max(number) FROM calls) - min(number) + 1 FROM calls "
                "WHERE state = 'queued'"
            )
            if (span or 0) >= MAX_QUEUED:
                raise SdkError(f"{MAX_QUEUED} records of evidence are waiting for the authority")
            added = db.execute(
                "INSERT OR IGNORE INTO calls VALUES (NULL, ?, ?, 'running', ?, NULL, ?, ?, ?)",
                (decision_id, until, self._runner, decision, context, fallback),
            )
            if not added.rowcount:
                raise CredentialError("the decision has been spent")

    def finish(self, decision_id: str, evidence: str) -> None:
        with self._db.transaction() as db:
            db.execute(
                "UPDATE calls SET state = 'queued', evidence = ? "
                "WHERE decision_id = ? AND state = 'running'",
                (evidence, decision_id),
            )

    def recover(self) -> None:
        """Queue the evidence of calls whose process has died."""
        with self._db.transaction(write=False) as db:
            runners = db.execute("SELECT DISTINCT runner FROM calls WHERE state = 'running'")
            others = {runner for (runner,) in runners} - {self._runner}
        for runner in others:
            with contextlib.ExitStack() as held:
                self._inherit(runner, held)

    def queued(self, limit: int) -> list[Row]:
        return self._select("state = 'queued' ORDER BY number LIMIT ?", limit)

    def rows(self) -> Iterator[Row]:
        """Oldest first."""
        after = 0
        while page := self._select("number > ? ORDER BY number LIMIT 500", after):
            yield from page
            after = page[-1].number

    def counts(self) -> dict[str, int]:
        with self._db.transaction(write=False) as db:
            found = dict(db.execute("SELECT state, count(*) FROM calls GROUP BY state"))
        return dict.fromkeys(STATES, 0) | found

    def settle(self, problems: dict[int, str | None]) -> None:
        """Note the authority's answer for these rows: None, or why it rejected one for good."""
        with self._db.transaction() as db:
            db.executemany(
                "UPDATE calls SET state = ?, problem = ? WHERE number = ?",
                [("rejected" if why else "uploaded", why, row) for row, why in problems.items()],
            )
            db.execute(
                "DELETE FROM calls WHERE number IN "
                "(SELECT number FROM calls ORDER BY number LIMIT ?) "
                "AND +state IN ('uploaded', 'rejected') AND valid_until < ? "
                "AND number <= (SELECT max(number) FROM calls) - ?",
                (_PRUNED_AT_ONCE, time.time() - _PAST_EXPIRY, KEPT),
            )

    def _select(self, condition: str, value: int) -> list[Row]:
        query = f"SELECT {', '.join(Row._fields)} FROM calls WHERE {condition}"
        with self._db.transaction(write=False) as db:
            return [Row(*each) for each in db.execute(query, (value,))]

    def _take_runner(self) -> int:
        return next(runner for runner in count(1) if self._inherit(runner, self._held))

    def _inherit(self, runner: int, held: contextlib.ExitStack) -> bool:
        """Take a runner's lock and queue what it left, unless it is alive."""
        try:
            held.enter_context(files.lock(self._home.path / f"runner.{runner}", timeout=0))
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            return False
        with self._db.transaction() as db:
            db.execute(
                "UPDATE calls SET state = 'queued' WHERE state = 'running' AND runner = ?",
                (runner,),
            )
        return True
