"""Which browser has redeemed each credential, and which credentials are revoked.

A row is kept until its credential has expired. An anchor and `anchor credential revoke` share it.
"""

import sqlite3
from pathlib import Path

from netmesh.authority.browser import LONGEST_LIFE, CredentialRefused, Terms
from netmesh.store.database import Database

CAPACITY = 250_000

_MIGRATIONS = (
    (
        """CREATE TABLE credentials (
            id TEXT PRIMARY KEY, browser BLOB, expires_at INTEGER NOT NULL,
            revoked INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID""",
        "CREATE INDEX by_expiry ON credentials (expires_at)",
    ),
)
_KEPT_AFTER_EXPIRY = 3600
"""So that a clock that is set back does not make a spent credential new."""


class BrowserLedger:
    """A change waits for the disk, so an event loop makes it in a thread."""

    def __init__(self, path: Path, capacity: int = CAPACITY) -> None:
        self._database = Database(
            path, "the anchor's ledger", _MIGRATIONS, patience=10, concurrent_reads=True
        )
        self._capacity = capacity

    def close(self) -> None:
        self._database.close()

    def check(self, terms: Terms, browser: bytes, now: float) -> bool:
        """Refuse as `redeem` would, and change nothing. Return whether the browser holds it."""
        with self._database.transaction(write=False) as db:
            row = db.execute(
                "SELECT browser, revoked FROM credentials WHERE id = ?", (terms.id,)
            ).fetchone()
        holder, revoked = row or (None, False)
        if revoked:
            refusal, flaw = "revoked", "has been revoked"
        elif now >= terms.expires_at:
            refusal, flaw = "expired", "has expired"
        elif holder is None and now >= terms.redeem_by:
            refusal, flaw = "expired", "was not used in time"
        elif holder not in (None, browser):
            refusal, flaw = "spent", "has been used by another browser"
        else:
            return holder is not None
        raise CredentialRefused(refusal, f"the credential {flaw}; ask for a new one")

    def redeem(self, terms: Terms, browser: bytes, now: float) -> None:
        """Bind the credential to a key that the browser has proved, unless it is bound to it."""
        if self.check(terms, browser, now):
            return
        with self._database.transaction() as db:
            if self.check(terms, browser, now):
                return
            db.execute("DELETE FROM credentials WHERE expires_at < ?", (now - _KEPT_AFTER_EXPIRY,))
            if _size(db) >= self._capacity:
                raise CredentialRefused(
                    "ledger_full", "the anchor can take no new credential until some expire"
                )
            db.execute(
                "INSERT INTO credentials VALUES (?, ?, ?, 0)", (terms.id, browser, terms.expires_at)
            )

    def revoke(self, credential_id: str, now: float) -> bytes | None:
        """Revoke it, redeemed or not, even in a full ledger. Return the browser that held it."""
        with self._database.transaction() as db:
            [(browser,)] = db.execute(
                "INSERT INTO credentials VALUES (?, NULL, ?, 1) "
                "ON CONFLICT (id) DO UPDATE SET revoked = 1 RETURNING browser",
                (credential_id, int(now) + LONGEST_LIFE),
            ).fetchall()
        return bytes(browser) if browser else None

    def held_by(self, browser: bytes) -> list[str]:
        with self._database.transaction(write=False) as db:
            rows = db.execute("SELECT id FROM credentials WHERE browser = ?", (browser,))
            return [each for (each,) in rows]


def _size(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM credentials").fetchone()[0])
