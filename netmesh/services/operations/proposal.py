"""A proposal is an action for one mesh, one span of time and one use, with its preview.

Each operator signs all of that, so a signature cannot be moved to anything else. No I/O.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from netmesh.base import ids
from netmesh.crypto.identity import Identity, is_signed_by
from netmesh.crypto.signed import SignedRecord
from netmesh.services.operations.actions import Action, Forced, Id
from netmesh.services.operations.blast import Blast, simulate
from netmesh.services.operations.model import Desired, Observed, Settings
from netmesh.services.operations.refusals import Refusal, not_an_operator

VERSION = 1
USUAL_LIFE_MS, LONGEST_LIFE_MS = 300_000, 86_400_000
COOLDOWN_MS = 300_000
MAX_OPERATORS = 64
_AHEAD_MS = 30_000

_Time = Annotated[int, Meta(ge=0, lt=2**47)]


class Signature(Struct, frozen=True):
    operator_id: Annotated[int, Meta(ge=0)]
    signature_hex: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{128}\Z")]


class Proposal(Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    mesh: Id
    """The node id of the hub."""
    action: Action
    issued_at_ms: _Time
    expires_at_ms: _Time
    nonce: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    blast: Blast | None

    @property
    def preview(self) -> dict[str, Any]:
        assert self.blast
        blast = msgspec.to_builtins(self.blast)
        return {"issued_at_ms": self.issued_at_ms, "blast_hash": self.blast.hash, "blast": blast}

    def signed_by(self, operator: Identity) -> Signature:
        return Signature(operator.origin_hash, operator.sign(self._signed_bytes()).hex())

    def has_signature_of(self, entity: bytes, signature: Signature) -> bool:
        return is_signed_by(entity, bytes.fromhex(signature.signature_hex), self._signed_bytes())

    def require_current(self, now_ms: int) -> None:
        if self.expires_at_ms <= now_ms:
            raise Refusal("stale", "the proposal has expired; make a new one")
        is_too_long = self.expires_at_ms - self.issued_at_ms > LONGEST_LIFE_MS
        if is_too_long or self.issued_at_ms > now_ms + _AHEAD_MS:
            raise Refusal("stale", "the proposal is dated in the future; check the clocks")

    def _signed_bytes(self) -> bytes:
        return b"netmesh proposal v1\0" + msgspec.json.encode(self, order="sorted")


class Inquiry(SignedRecord, frozen=True):
    """Asks for a proposal. It is signed, since any member's node may carry it."""

    domain: ClassVar[str] = "inquiry for a proposal"

    action: Action
    name: Annotated[str, Meta(max_length=64)] | None
    """Of the action's node, where the operator gave no id."""
    life_ms: Annotated[int, Meta(gt=0, le=LONGEST_LIFE_MS)]
    at_ms: _Time


def propose(
    action: Action, mesh: int, desired: Desired, observed: Observed, now_ms: int, life_ms: int
) -> Proposal:
    blast = simulate(action, desired, observed, now_ms) if isinstance(action, Forced) else None
    return Proposal(VERSION, mesh, action, now_ms, now_ms + life_ms, os.urandom(16).hex(), blast)


@dataclass(frozen=True)
class Policy:
    operators: frozenset[bytes] = frozenset()
    threshold: int = 1
    """Of signatures on a forced action. Any other needs one."""
    cooldown_ms: int = COOLDOWN_MS

    @classmethod
    def of(cls, owner: bytes, settings: Settings) -> "Policy":
        cooldown = COOLDOWN_MS if settings.cooldown_ms is None else settings.cooldown_ms
        return cls(
            frozenset([owner, *(settings.operators or ())]), settings.threshold or 1, cooldown
        )

    def report(self) -> dict[str, Any]:
        return {
            "operators": sorted(each.hex() for each in self.operators),
            "threshold": self.threshold,
            "cooldown_ms": self.cooldown_ms,
        }

    def signers(self, proposal: Proposal, signatures: Sequence[Signature]) -> list[int]:
        """Their operator ids, each once. Every signature must be an operator's, and good."""
        keys = {ids.origin_hash(entity): entity for entity in self.operators}
        for each in signatures:
            if each.operator_id not in keys:
                raise not_an_operator(f"the signer {each.operator_id}")
            if not proposal.has_signature_of(keys[each.operator_id], each):
                raise Refusal(
                    "bad_signature",
                    f"the signature of the operator {each.operator_id} is not for this proposal; "
                    "commit the file that was signed, with --proposal",
                )
        return list(dict.fromkeys(each.operator_id for each in signatures))
