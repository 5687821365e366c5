"""What `genesis status` and `genesis evidence` say."""

import contextlib
import json
import time
from collections import deque
from collections.abc import Iterator

from genesis_mesh.trust.evidence_store import ExecutorKey

from netmesh.base.errors import NetMeshError
from netmesh.genesis.client import Json
from netmesh.genesis.mesh import evidence
from netmesh.genesis.mesh.home import Home
from netmesh.genesis.mesh.judge import Judge
from netmesh.genesis.mesh.ledger import STATES, Ledger, Row
from netmesh.genesis.mesh.petitioner import attestations_in, capabilities_of
from netmesh.genesis.mesh.revocations import Revocations
from netmesh.genesis.mesh.signer import Signer, certificate_of
from netmesh.store.authority_dir import GenesisEnrollment


def describe(enrollment: GenesisEnrollment) -> Json:
    certificate = certificate_of(enrollment)
    return {
        "node_public_key": certificate.node_public_key,
        "authority": enrollment.url,
        "network": certificate.network_name,
        "node_sovereign_id": enrollment.sovereign_id,
        "cert_id": certificate.cert_id,
        "roles": certificate.roles,
        "expires_at": int(certificate.expires_at.timestamp()),
        "renew_at": int(enrollment.renew_at),
        "poll_interval": enrollment.poll_interval,
        "stale_after": enrollment.stale_after,
    }


def status(home: Home, signer: Signer) -> Json:
    """`state` is `enrolled` only if the authority's present list says so."""
    enrollment, judge = home.enrolled(), Judge()
    report = {"state": "unknown", **describe(enrollment)}
    with _ledger(home) as ledger:
        report["evidence"] = ledger.counts() if ledger else dict.fromkeys(STATES, 0)
    try:
        with home.client(enrollment) as client:
            lists = Revocations(home).fetch(client, enrollment, attestations=False)
            judge.learn(lists, now := time.time())
            shown = enrollment.certificate.encode()
            report["state"] = str(judge.objection(shown, signer.entity_id, "", now) or "enrolled")
            if report["state"] == "enrolled":
                state = signer.ask(client, enrollment, "/node/state", {}).require()
                report["attestations"] = [
                    {
                        "attestation_id": each["attestation_id"],
                        "capabilities": capabilities_of(each),
                        "names_this_key": each["subject_public_key"] == signer.public_key,
                    }
                    for each in attestations_in(state)
                ]
    except NetMeshError as error:
        report["problem"] = str(error)
    return report


def upload(home: Home) -> None:
    with home.client(home.enrolled()) as client, _ledger(home) as ledger:
        while ledger and evidence.upload_some(ledger, client):
            pass


def verify(home: Home, signer: Signer, limit: int) -> Json:
    """Every record that this node keeps is checked. The newest `limit` are listed."""
    enrollment, history = home.enrolled(), home.history()
    executor = ExecutorKey(
        signer.executor_id,
        signer.executor_public_key,
        enrollment.sovereign_id,
        resource_prefix=enrollment.resource_prefix,
    )
    counts, failures, newest = dict.fromkeys(STATES, 0), [], deque[Row](maxlen=limit)
    with _ledger(home) as ledger:
        for row in ledger.rows() if ledger else ():
            counts[row.state] += 1
            if flaw := evidence.flaw_in(row, history, executor):
                failures.append({"record": row.number, "reason": flaw})
            else:
                newest.append(row)
    listed = list(map(_summary, newest))
    return {"verified": not failures, **counts, "failures": failures, "records": listed}


def _summary(row: Row) -> Json:
    record, context = json.loads(row.evidence), json.loads(row.context)
    has_ended = row.state != "running"
    return {
        "record": row.number,
        "executed_at": record["executed_at"],
        "caller": context["requester_sovereign_id"],
        "capability": record["executed_capability"],
        "outcome": record["outcome"] if has_ended else None,
        "detail": record["outcome_detail"] if has_ended else None,
        "decision_id": record["decision_id"],
        "state": row.state,
        "problem": row.problem,
    }


@contextlib.contextmanager
def _ledger(home: Home) -> Iterator[Ledger | None]:
    if not home.evidence.exists():
        yield None
        return
    with contextlib.closing(Ledger(home)) as ledger:
        ledger.recover()
        yield ledger
