"""Sending queued evidence to the authority, and verifying it without one. Both block."""

import json
import logging
import time

from genesis_mesh.models.context import BoundaryDecision, ContextRecord
from genesis_mesh.models.execution import ExecutionEvidence
from genesis_mesh.models.key_succession import NAKeyHistory
from genesis_mesh.trust.context import verify_boundary_decision
from genesis_mesh.trust.evidence_store import ExecutorKey, validate_execution

from netmesh.base.errors import CredentialError
from netmesh.genesis.client import AuthorityClient, AuthorityRefused
from netmesh.genesis.mesh import records
from netmesh.genesis.mesh.ledger import Ledger, Row
from netmesh.genesis.mesh.permit import Allowed, is_bound

log = logging.getLogger(__name__)

_BATCH, _BATCH_TIME = 100, 1.0


def upload_some(ledger: Ledger, client: AuthorityClient) -> bool:
    """Return whether any was waiting. Sending a record again is harmless."""
    ledger.recover()
    answered: dict[int, str | None] = {}
    enough = time.monotonic() + _BATCH_TIME
    try:
        for row in ledger.queued(_BATCH):
            answered[row.number] = _upload(row, client)
            if time.monotonic() > enough:
                break
    finally:
        if answered:
            ledger.settle(answered)
    return bool(answered)


def _upload(row: Row, client: AuthorityClient) -> str | None:
    try:
        body = {"evidence": json.loads(row.evidence)}
    except ValueError:
        log.error("evidence record %d is damaged", row.number)
        return "evidence_malformed"
    reply = client.request("POST", "/evidence/execution", body=body)
    code = str(reply.error.get("code"))
    if reply.status in (409, 422) and code.startswith(("evidence_", "resource_")):
        log.error("evidence record %d is rejected: %s", row.number, AuthorityRefused(reply))
        return code[:80]
    reply.require()
    return None


def flaw_in(row: Row, history: NAKeyHistory, executor: ExecutorKey) -> str | None:
    """Why a row is not evidence of a call that the authority allowed."""
    try:
        decision = records.parse(BoundaryDecision, records.loads(row.decision, "the decision"))
        context = records.parse(ContextRecord, records.loads(row.context, "the context"))
        evidence = records.parse(ExecutionEvidence, records.loads(row.evidence, "the evidence"))
    except CredentialError as error:
        return str(error)
    verdict = verify_boundary_decision(decision, history, at_record_time=True)
    if not (verdict.accepted and verdict.authorized):
        return str(verdict.reason)
    if not is_bound(Allowed(decision, context)) or evidence.decision_id != decision.decision_id:
        return "context_mismatch"
    code: str | None = validate_execution(
        evidence,
        executor_key=executor,
        decision=decision,
        context=context,
        prev_decision_record=None,
        resource_head=None,
    ).code
    return code
