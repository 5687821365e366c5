"""An operator's record of invitations and members. Each change is one SQLite transaction."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from netmesh.authority.invitation import Invitation
from netmesh.authority.issuer import OPERATOR_NAME
from netmesh.authority.relations import MESH_ONLY, Relations
from netmesh.base.errors import NetMeshError, NotAMember, UsageError
from netmesh.store import deeds
from netmesh.store.database import Database

_MIGRATIONS = (
    (
        "CREATE TABLE mesh (issuer BLOB NOT NULL)",
        """CREATE TABLE offers (
            id BLOB PRIMARY KEY, created_at INTEGER NOT NULL, expires_at INTEGER NOT NULL,
            uses INTEGER NOT NULL, needs_approval INTEGER NOT NULL, subject BLOB,
            revoked INTEGER NOT NULL DEFAULT 0)""",
        """CREATE TABLE claims (
            offer BLOB NOT NULL REFERENCES offers, entity BLOB NOT NULL, name TEXT NOT NULL,
            state TEXT NOT NULL, receipt BLOB, PRIMARY KEY (offer, entity))""",
        "CREATE INDEX claims_by_entity ON claims (entity)",
        """CREATE TABLE members (
            entity BLOB PRIMARY KEY, name TEXT NOT NULL, offer BLOB NOT NULL REFERENCES offers,
            joined_at INTEGER NOT NULL, not_after INTEGER NOT NULL, removed_at INTEGER,
            removal_serial INTEGER)""",
        "CREATE UNIQUE INDEX names ON members (name) WHERE removed_at IS NULL",
    ),
    (
        "ALTER TABLE offers ADD COLUMN relations BLOB",
        "ALTER TABLE claims ADD COLUMN issued_at INTEGER",
        "ALTER TABLE claims ADD COLUMN certificate BLOB",
        "ALTER TABLE claims ADD COLUMN audience BLOB",
    ),
    (deeds.TABLE,),
)

PENDING, READY, ISSUED, DENIED = "pending_approval", "ready", "issued", "denied"
REMOVED = (
    "the operator has removed this device from the mesh; to return, join with a new invitation and "
    "an empty state directory"
)
_LISTED_AFTER_EXPIRY = 7 * 86_400
"""How long a removal stays listed past its last certificate, for nodes whose clocks are behind."""
_MEMBER = "SELECT entity, name, offer, joined_at, not_after, removed_at FROM members"


class Claim(NamedTuple):
    entity: bytes
    name: str
    state: str
    receipt: bytes | None
    issued_at: int | None
    certificate: bytes | None
    """Of the org, from its approval."""
    audience: bytes | None

    def __repr__(self) -> str:
        return f"Claim({self.entity.hex()}, {self.state})"


class Offer(NamedTuple):
    id: bytes
    created_at: int
    expires_at: int
    uses: int
    needs_approval: bool
    subject: bytes | None
    revoked: bool
    relations: Relations
    claims: list[Claim]

    def state(self, now: float) -> str:
        states = [claim.state for claim in self.claims]
        is_spent = len(states) >= self.uses and not {PENDING, READY} & {*states}
        if is_spent and not self.revoked:
            return ISSUED if ISSUED in states else DENIED
        if self.revoked or now >= self.expires_at:
            return "revoked" if self.revoked else "expired"
        return next((state for state in (PENDING, READY) if state in states), "offered")


class Member(NamedTuple):
    entity: bytes
    name: str
    offer: bytes
    joined_at: int
    not_after: int
    """When the last certificate that it was given expires."""
    removed_at: int | None


class Ledger:
    """A refusal is a NetMeshError whose text and exit code are meant for the device or the user."""

    def __init__(self, directory: Path, issuer: bytes) -> None:
        self.path = self.file_in(directory)
        self._database = Database(self.path, "the ledger", _MIGRATIONS, patience=5)
        self.deeds = deeds.Deeds(self._database)
        try:
            self._claim(issuer)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def file_in(directory: Path) -> Path:
        return directory / "ledger.sqlite3"

    def close(self) -> None:
        with contextlib.suppress(NetMeshError):  # The next write does it otherwise.
            self.deeds.forget_audited()
        self._database.close()

    def add_offer(self, invitation: Invitation) -> None:
        each = invitation
        with self._transaction() as db:
            db.execute(
                "INSERT INTO offers VALUES (?, ?, ?, ?, ?, ?, 0, ?)",
                (
                    *(each.offer, each.created_at, each.expires_at),
                    *(each.uses, each.needs_approval, each.subject),
                    msgspec.msgpack.encode(each.relations),
                ),
            )
            self.deeds.add(
                "invite",
                offer_id=each.offer.hex(),
                uses=each.uses,
                expires_at=each.expires_at,
                relations=each.relations.names,
            )

    def offers(self) -> list[Offer]:
        with self._transaction() as db:
            rows = db.execute("SELECT id FROM offers ORDER BY rowid").fetchall()
            return [self._offer(offer) for (offer,) in rows]

    def offer(self, offer: bytes, claimant: bytes | None = None) -> Offer:
        """With a `claimant`, it has only that one's claim."""
        with self._transaction():
            return self._offer(offer, claimant)

    def revoke(self, offer: bytes) -> None:
        with self._transaction() as db:
            if self._offer(offer).state(0) == ISSUED:
                raise NetMeshError(
                    "this invitation has been used; `net-mesh member remove` evicts a member"
                )
            db.execute("UPDATE offers SET revoked = 1 WHERE id = ?", (offer,))
            query = "UPDATE claims SET audience = NULL WHERE offer = ? AND state != ?"
            db.execute(query, (offer, ISSUED))
            self.deeds.add("revoke_invitation", offer_id=offer.hex())

    def decide(
        self,
        offer: bytes,
        entity: bytes,
        *,
        approve: bool,
        certificate: bytes | None = None,
        audience: bytes | None = None,
    ) -> None:
        with self._transaction() as db:
            found = self._offer(offer)
            waiting = [claim.entity for claim in found.claims if claim.state in (PENDING, READY)]
            if found.revoked or not waiting:
                raise NetMeshError(
                    "no device is waiting for a decision on this invitation; "
                    "see `net-mesh invite status`"
                )
            if entity not in waiting:
                raise NetMeshError("that is not the device that is waiting; see `invite status`")
            if approve and found.relations.org and not certificate:
                raise NetMeshError("this invitation is to an org, so it takes `org approve`")
            db.execute(
                "UPDATE claims SET state = ?, certificate = ?, audience = ? "
                "WHERE offer = ? AND entity = ?",
                (READY if approve else DENIED, certificate, audience, offer, entity),
            )
            kind = "approve_join" if approve else "deny_join"
            self.deeds.add(kind, offer_id=offer.hex(), entity_id=entity.hex())

    def redeem(
        self, offer: bytes, entity: bytes, name: str, *, exact: bool, now: int, not_after: int
    ) -> Member | None:
        """Admit a device, or return None while it needs approval. Asking again changes nothing.

        Unless the name is `exact`, one that is taken gets a suffix.
        """
        with self._transaction() as db:
            member = self._standing(entity)
            found = self._offer(offer, claimant=entity)
            if not found.relations.mesh:
                raise NetMeshError(
                    "this link is for a device that has joined, and admits none; "
                    "join with a token first"
                )
            state = found.claims[0].state if found.claims else None
            if state == ISSUED and member:
                return self._extend(member, not_after)
            self._require_open(found, entity, state, now)
            if state == READY:  # What was approved is what gets in.
                name = found.claims[0].name
            name = member.name if member and not exact else self._free_name(name, entity, exact)
            if not self._record_claim(found, entity, name, now):
                return None
            db.execute(
                """INSERT INTO members VALUES (?, ?, ?, ?, ?, NULL, NULL) ON CONFLICT (entity) DO
                UPDATE SET name = excluded.name, offer = excluded.offer,
                not_after = max(not_after, excluded.not_after)""",
                (entity, name, offer, now, not_after),
            )
            return self._standing(entity)

    def redeem_link(self, offer: bytes, entity: bytes, now: int) -> bool:
        """Give a member a standalone link, or return False while that needs approval."""
        with self._transaction():
            member, found = self._standing(entity), self._offer(offer, claimant=entity)
            if found.relations.mesh or member is None:
                raise NetMeshError(
                    "only a device that has joined redeems a standalone link; "
                    "join with a token first"
                )
            state = found.claims[0].state if found.claims else None
            if state == ISSUED:
                return True
            self._require_open(found, entity, state, now)
            return self._record_claim(found, entity, member.name, now)

    def renew(self, entity: bytes, not_after: int) -> Member:
        with self._transaction():
            if member := self._standing(entity):
                return self._extend(member, not_after)
        raise NetMeshError("the operator has no record of this device; join with a new invitation")

    def members(self) -> list[Member]:
        """Removed ones too."""
        with self._transaction() as db:
            return [Member(*row) for row in db.execute(f"{_MEMBER} ORDER BY rowid")]

    def remove(self, entity: bytes, now: int) -> list[bytes]:
        """Evict a member, and revoke and return every invitation that it has claimed."""
        with self._transaction() as db:
            # From the clock, so that the serial still rises after a restore from a backup.
            for (name,) in db.execute(
                "UPDATE members SET removed_at = ?, removal_serial = ? "
                "WHERE entity = ? AND removed_at IS NULL RETURNING name",
                (now, max(self._serial() + 1, now), entity),
            ).fetchall():
                self.deeds.add("remove_member", name=name, entity_id=entity.hex())
            claimed = db.execute("SELECT offer FROM claims WHERE entity = ?", (entity,)).fetchall()
            db.execute("UPDATE claims SET audience = NULL WHERE entity = ?", (entity,))
            db.executemany("UPDATE offers SET revoked = 1 WHERE id = ?", claimed)
            return [offer for (offer,) in claimed]

    def removals(self, now: int) -> tuple[int, frozenset[bytes]]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT entity FROM members WHERE removed_at IS NOT NULL AND not_after > ?",
                (now - _LISTED_AFTER_EXPIRY,),
            )
            return self._serial(), frozenset(entity for (entity,) in rows)

    def _claim(self, issuer: bytes) -> None:
        with self._transaction() as db:
            db.execute("INSERT INTO mesh SELECT ? WHERE NOT EXISTS (SELECT 1 FROM mesh)", (issuer,))
            if db.execute("SELECT issuer FROM mesh").fetchone() != (issuer,):
                raise UsageError(
                    f"{self.path} belongs to another issuer; pass its --issuer-identity"
                )

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database.transaction() as self._db:
            yield self._db
        self.deeds.announce()

    def _offer(self, offer: bytes, claimant: bytes | None = None) -> Offer:
        row = self._db.execute("SELECT * FROM offers WHERE id = ?", (offer,)).fetchone()
        if row is None:
            raise NetMeshError(
                f"the operator has no invitation {offer.hex()}; see `net-mesh invite status`"
            )
        query = f"SELECT {', '.join(Claim._fields)} FROM claims WHERE offer = ?"
        if claimant:
            claims = self._db.execute(f"{query} AND entity = ?", (offer, claimant))
        else:
            claims = self._db.execute(f"{query} ORDER BY rowid", (offer,))
        *head, needs_approval, subject, revoked, packed = row
        relations = msgspec.msgpack.decode(packed, type=Relations) if packed else MESH_ONLY
        rest = bool(needs_approval), subject, bool(revoked), relations
        return Offer._make((*head, *rest, [Claim(*claim) for claim in claims]))

    def _record_claim(self, offer: Offer, entity: bytes, name: str, now: int) -> bool:
        """Return whether it is issued. `offer` has this entity's claim alone."""
        waits = offer.needs_approval and not any(each.state == READY for each in offer.claims)
        outcome = (PENDING, None, None) if waits else (ISSUED, os.urandom(16), now)
        self._db.execute(
            """INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)
            ON CONFLICT (offer, entity) DO UPDATE SET name = excluded.name, state = excluded.state,
            receipt = excluded.receipt, issued_at = excluded.issued_at
            WHERE name != excluded.name OR state != excluded.state""",
            (offer.id, entity, name, *outcome),
        )
        if not waits:
            self.deeds.add(
                "join",
                by_owner=False,
                name=name,
                entity_id=entity.hex(),
                offer_id=offer.id.hex(),
                relations=offer.relations.names,
            )
        return not waits

    def _standing(self, entity: bytes) -> Member | None:
        row = self._db.execute(f"{_MEMBER} WHERE entity = ?", (entity,)).fetchone()
        if row and Member(*row).removed_at is not None:
            raise NotAMember(REMOVED)
        return Member(*row) if row else None

    def _require_open(self, offer: Offer, entity: bytes, state: str | None, now: int) -> None:
        if offer.revoked:
            raise NetMeshError("this invitation has been revoked; ask the operator for a new one")
        if state == DENIED:
            raise NetMeshError("the operator has denied this device; ask for a new invitation")
        if now >= offer.expires_at:
            raise UsageError("this invitation has expired; ask for a new one")
        if offer.subject not in (None, entity):
            remedy = "; pass the key that it names with --identity" * offer.relations.mesh
            raise NetMeshError(
                f"this invitation is for another device, and this one is {entity.hex()}{remedy}"
            )
        [(claims,)] = self._db.execute("SELECT count(*) FROM claims WHERE offer = ?", (offer.id,))
        if state is None and claims >= offer.uses:
            used = "another device" if offer.uses == 1 else f"all of its {offer.uses} devices"
            raise NetMeshError(f"this invitation has been claimed by {used}; ask for a new one")

    def _free_name(self, name: str, entity: bytes, exact: bool) -> str:
        query = "SELECT 1 FROM members WHERE name = ? AND removed_at IS NULL AND entity != ?"
        for each in (name,) if exact else (name, f"{name[:50]}-{entity.hex()[:8]}"):
            if each != OPERATOR_NAME and not self._db.execute(query, (each, entity)).fetchone():
                return each
        raise NetMeshError(f"the name {name!r} is taken; choose another with --name")

    def _extend(self, member: Member, not_after: int) -> Member:
        if not_after > member.not_after:
            query = "UPDATE members SET not_after = ? WHERE entity = ?"
            self._db.execute(query, (not_after, member.entity))
        return member

    def _serial(self) -> int:
        [(serial,)] = self._db.execute("SELECT max(removal_serial) FROM members")
        return int(serial or 0)
