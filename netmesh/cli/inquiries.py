"""Handing a revocation to the mesh, asking verifiers about it, and checking their answers.

The root key stays in this process. The node that carries an inquiry is trusted for one thing only:
which entity a member's name stands for.
"""

import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from netmesh.authority.attestation import Attestation, Inquiry, check_attestation
from netmesh.authority.facts import Fact, encode_fact, fact_id
from netmesh.base import ids
from netmesh.base.errors import ConnectError, CredentialError, SdkError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.profiles import parse_peer_address
from netmesh.crypto.identity import Identity
from netmesh.node.control import PATIENCE, NodeControl
from netmesh.store.adoption import keep_facts
from netmesh.store.state_dir import StateDir
from netmesh.transport.contact import Contact

Report = dict[str, Any]
Answers = Sequence[tuple[list[bytes], str | None]]

NO_ANSWER = "no_answer"
SPREAD = (
    "only the named verifiers are attested; each node that has the revocation stores it and passes "
    "it on, so the others get it when they are next connected"
)


class Named(NamedTuple):
    """A `--verifier`."""

    who: str
    """As a courier takes it."""
    entity: bytes | None = None
    node_id: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Named":
        spelled = "".join(text.split()).lower()
        if contact := re.fullmatch(r"([^@#]+)@([^@#]+)#([^@#]+)", spelled):
            name = contact[1]
            entity = ids.parse_hex(name, "a verifier's entity id") if len(name) > 20 else None
            node = ids.node_id(entity) if entity else ids.parse_id(name, "a verifier's node id")
            address = parse_peer_address(contact[2], "a verifier's address")
            key = ids.parse_hex(contact[3], "a verifier's public key")
            return cls(str(Contact(address, node, key)), entity, node)
        if re.fullmatch(r"(0x)?[0-9a-f]{49,}", spelled):
            entity = ids.parse_hex(spelled, "a verifier's entity id")
            return cls(entity.hex(), entity)
        if not re.fullmatch(r"[a-z0-9._-]{1,64}", spelled):
            raise UsageError(
                "--verifier must be self, a member's name or entity id, or ENTITY@HOST:PORT#KEY"
            )
        return cls(spelled)


class Reply(NamedTuple):
    verifier: str
    """Its entity id, or as it was named if that is unknown."""
    attestations: list[Attestation]
    """One from each of its processes. Each has been checked."""
    problem: str | None = None


class Carrier(Protocol):
    entities: list[bytes]

    def carry(self, fact: Fact | None, who: list[str], inquiry: bytes, wait: float) -> Answers: ...


class RunningNode:
    def __init__(self, control: NodeControl) -> None:
        self._control = control
        self.entities = [bytes.fromhex(each) for each in control.ask("carriers")]

    def carry(self, fact: Fact | None, who: list[str], inquiry: bytes, wait: float) -> Answers:
        control = self._control
        if fact:
            keep_facts(StateDir(control.directory).authority, [fact])
            control.ask("reload_authority")
        asked = control.ask(
            "inquire", wait + PATIENCE, verifiers=who, inquiry=inquiry.hex(), wait=wait
        )
        return msgspec.convert(asked, list[tuple[list[bytes], str | None]])


class TemporaryNode:
    """For a holder of the PSK who runs no node."""

    def __init__(self, psk: bytes) -> None:
        self._psk = psk
        self._identity = Identity.generate()
        self.entities = [self._identity.entity_id]

    def carry(self, fact: Fact | None, who: list[str], inquiry: bytes, wait: float) -> Answers:
        from netmesh.cli.stopping import run_until_stopped
        from netmesh.node.authority_desk import AuthorityDesk
        from netmesh.node.mesh import Mesh

        async def work() -> Answers:
            async with Mesh(psk=self._psk, identity=self._identity) as mesh:
                mesh.verifier.facts.learn([encode_fact(fact)] if fact else [])
                return await AuthorityDesk(mesh).courier.ask_each(who, inquiry, wait)

        return run_until_stopped(lambda: work, hosted=False) or []


def parse_verifiers(texts: Sequence[str] | None) -> list[Named]:
    return list(dict.fromkeys(map(Named.parse, texts or ())))


def inquire(
    carrier: Carrier,
    root: Identity,
    verifiers: list[Named],
    wait: float,
    fact: Fact | None = None,
    **question: Any,
) -> list[Reply]:
    inquiry = Inquiry(
        nonce=os.urandom(16),
        issued_at=int(time.time()),
        carriers=tuple(carrier.entities),
        fact=fact_id(encode_fact(fact)) if fact else b"",
        **question,
    ).signed_by(root)
    answers = carrier.carry(fact, [each.who for each in verifiers], inquiry, wait)
    itself = Named("self", carrier.entities[0])
    return [
        _checked(itself if named.who == itself.who else named, *answer, inquiry)
        for named, answer in zip(verifiers, answers, strict=True)
    ]


def outcome(reply: Reply, objection: Callable[[Attestation], str | None]) -> tuple[str, str | None]:
    """Its state and the reason. `objection` says why an attestation shows no revocation."""
    if not reply.attestations:
        return NO_ANSWER, reply.problem
    if reason := next(filter(None, map(objection, reply.attestations)), None):
        return "not_applied", reason
    if not any(each.is_stored for each in reply.attestations):
        return "not_applied", "it is in force there but not stored, so a restart would lose it"
    return "applied", None


def tally(rows: list[Report]) -> Report:
    applied = sum(row["state"] == "applied" for row in rows)
    return {"applied": applied, "pending": len(rows) - applied, "complete": applied == len(rows)}


def conclude(
    invocation: Invocation, report: Report, rows: list[Report], *good: str, human: object = None
) -> None:
    """Print the report, and then fail if any verifier's state is not one of `good`."""
    if human is None and rows:
        human = [{"verifier": e["verifier"], "state": e["state"], "why": _why(e)} for e in rows]
    invocation.output.show(report, human=human)
    if missed := [row for row in rows if row["state"] not in good]:
        why = "; ".join(f"{row['verifier'][:16]}: {_why(row)}" for row in missed)
        error = ConnectError if any(row["state"] == NO_ANSWER for row in missed) else SdkError
        raise error(f"{len(missed)} of {len(rows)} verifiers did not confirm ({why})")


def _why(row: Report) -> object:
    return row.get("detail") or row.get("reason")


def _checked(named: Named, signed: list[bytes], problem: str | None, inquiry: bytes) -> Reply:
    label = named.entity.hex() if named.entity else named.who
    try:
        checked = [check_attestation(each, inquiry) for each in signed]
    except CredentialError as error:
        return Reply(label, [], str(error))
    if not checked:
        return Reply(label, [], problem or "it sent no attestation")
    expected = named.entity or checked[0][0]
    if {signer for signer, _ in checked} != {expected} or named.node_id not in (
        None,
        ids.node_id(expected),
    ):
        return Reply(label, [], "the attestation is signed by another node")
    return Reply(expected.hex(), [attestation for _, attestation in checked])
