"""Enrolling the configured node, and checking that it is still a member."""

from typing import Any

import msgspec
from genesis_mesh.models.certificates import JoinCertificate
from genesis_mesh.models.revocation import CertificateRevocationList

from netmesh.genesis.client import public_key
from netmesh.genesis.offline.records import parse_exact
from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.errors import ToolError, invalid_argument
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result
from netmesh.genesis.workflows import journal
from netmesh.genesis.workflows.journal import Operation, OperationId
from netmesh.genesis.workflows.parties import AuthorityName, Hours, history_of, is_vouched
from netmesh.store.record_file import RecordFile


class Membership(msgspec.Struct):
    certificate: Json


def node_join(
    call: Call,
    operation_id: OperationId,
    authority: AuthorityName = DEFAULT,
    invitation: Json | None = None,
    edge: bool = False,
    validity_hours: Hours | None = None,
) -> Result:
    """`invitation` is the handle of one that this authority made.

    Without it, the config's invite_token is used, at the default authority only. `edge`
    also registers the executor key.
    """
    party, key = call.authority(authority), call.node_key()
    executor = call.executor_key() if edge else None
    body = {} if validity_hours is None else {"validity_hours": validity_hours}

    def work(operation: Operation) -> Json:
        # The invitation goes only to an authority that the pinned root key vouches for.
        history = history_of(party)
        joined = operation.step(
            "join",
            lambda: party.client.node_request(
                "/join", body | {"invite_token": call.invite_token(party)}, key, executor=executor
            ),
        )
        issued = {name: value for name, value in joined.items() if name != "edge"}
        certificate = parse_exact(JoinCertificate, issued, "certificate")
        fault = _fault(certificate, history)
        if certificate.node_public_key != public_key(key):
            fault = "certificate_of_another_node"
        if fault is None:
            _kept(call, party).write(Membership(issued))
        return {
            "verified": fault is None,
            "reason": fault,
            "certificate": issued,
            "edge": joined.get("edge"),
        }

    return journal.run(call, [party], work)


def node_status(
    call: Call, authority: AuthorityName = DEFAULT, certificate: JoinCertificate | None = None
) -> Json:
    """Without `certificate`, the one that gm_workflow_node_join kept. A renewal supersedes it."""
    party = call.authority(authority)
    if certificate is None:
        kept = _kept(call, party).read()
        if kept is None:
            raise invalid_argument("certificate", "is required until gm_workflow_node_join has run")
        certificate = parse_exact(JoinCertificate, kept.certificate, "certificate")
    history = history_of(party)
    revocations = parse_exact(CertificateRevocationList, party.get("/crl").require(), "crl")
    if not is_vouched(revocations, history) or revocations.is_expired():
        message = "the revocation list is expired or is not the authority's, so nothing is known"
        raise ToolError("authority_not_trusted", message)
    fault = _fault(certificate, history)
    for entry in revocations.revoked_certificates:
        if entry.certificate_id == certificate.cert_id:
            fault = f"revoked:{entry.reason}"
    return {
        "valid": fault is None,
        "reason": fault,
        "certificate": certificate,
        "crl_sequence": revocations.sequence,
    }


def _fault(certificate: Any, history: Any) -> str | None:
    if not is_vouched(certificate, history):
        return "invalid_signature"
    if certificate.network_name != history.sovereign_id:
        return "another_network"
    return None if certificate.is_valid() else "outside_validity"


def _kept(call: Call, authority: Authority) -> RecordFile[Membership]:
    path = journal.state_dir(call) / "certificates" / f"{authority.name}.json"
    return RecordFile(path, Membership)
