"""One authority comes to recognize another: a preview, then exactly that treaty."""

from datetime import UTC, datetime
from typing import Annotated, Any

from genesis_mesh.models.sovereign import RecognitionTreaty
from pydantic import Field

from netmesh.genesis.offline.records import parse_exact
from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.errors import ToolError, invalid_argument
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result
from netmesh.genesis.workflows import journal, treaties
from netmesh.genesis.workflows.journal import Operation, OperationId
from netmesh.genesis.workflows.parties import (
    AuthorityName,
    Hours,
    Roles,
    administered,
    history_of,
    is_vouched,
)


def federation_preview(
    call: Call,
    issuer: AuthorityName,
    roles: Roles,
    acceptor: AuthorityName = DEFAULT,
    claims: dict[str, str] | None = None,
    validity_hours: Hours = 168,
) -> Json:
    """The acceptor would accept the issuer's attestations for `roles`. Nothing is changed."""
    histories = histories_of(call.authority(acceptor, "acceptor"), call.authority(issuer, "issuer"))
    return _preview(*histories, roles, claims, validity_hours)


def federation_bootstrap(
    call: Call,
    operation_id: OperationId,
    preview_digest: Annotated[str, Field(description="From gm_workflow_federation_preview.")],
    issuer: AuthorityName,
    roles: Roles,
    acceptor: AuthorityName = DEFAULT,
    claims: dict[str, str] | None = None,
    validity_hours: Hours = 168,
) -> Result:
    """Give the preview's arguments again. Recognition goes one way, from acceptor to issuer."""
    parties = administered(call, acceptor, "acceptor"), call.authority(issuer, "issuer")

    def work(operation: Operation) -> Json:
        ours, theirs = histories_of(*parties)
        preview = _preview(ours, theirs, roles, claims, validity_hours)
        if preview["preview_digest"] != preview_digest and not operation.began("issue_treaty"):
            message = (
                "preview_digest: the arguments or keys differ from the preview's; preview again"
            )
            raise ToolError("preview_changed", message, field="preview_digest")
        treaty = treaties.issue(operation, "issue_treaty", parties[0], preview["treaty"])
        path = trust_path(parties[0], ours, theirs)
        return {
            "verified": is_vouched(parse_exact(RecognitionTreaty, treaty, "treaty"), ours),
            "trusted": path["trusted"],
            "treaty": treaty,
            "trust_path": path,
        }

    return journal.run(call, parties, work)


def histories_of(acceptor: Authority, issuer: Authority) -> tuple[Any, Any]:
    ours, theirs = history_of(acceptor), history_of(issuer)
    if ours.sovereign_id == theirs.sovereign_id:
        raise invalid_argument("issuer", "has the acceptor's network name; they must differ")
    return ours, theirs


def recognition(issuer: Any, roles: list[str], claims: dict[str, str] | None, hours: int) -> Json:
    """The request for a treaty with the keys of `issuer`, a key history, that are not retired."""
    now = datetime.now(UTC)
    keys = [key.public_key for key in issuer.keys if key.end is None or key.end > now]
    return {
        "subject_sovereign_id": issuer.sovereign_id,
        "subject_public_keys": keys,
        "scope": {"allowed_roles": roles, "accepted_statuses": ["active"], "claims": claims or {}},
        "validity_hours": hours,
    }


def trust_path(acceptor: Authority, ours: Any, theirs: Any) -> Json:
    ends = {"from": ours.sovereign_id, "to": theirs.sovereign_id}
    return dict(acceptor.get("/connectome/trust-path", **ends).require())


def _preview(
    ours: Any, theirs: Any, roles: list[str], claims: dict[str, str] | None, hours: int
) -> Json:
    preview = {
        "acceptor": {"sovereign_id": ours.sovereign_id, "root_public_key": ours.root_public_key},
        "issuer": {"sovereign_id": theirs.sovereign_id, "root_public_key": theirs.root_public_key},
        "treaty": recognition(theirs, roles, claims, hours),
    }
    return preview | {"preview_digest": journal.digest(preview)}
