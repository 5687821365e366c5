"""Issuing and revoking treaties as steps, and replacing one treaty by another."""

from typing import Annotated, Literal

from pydantic import Field

from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.errors import invalid_argument
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result
from netmesh.genesis.workflows import journal
from netmesh.genesis.workflows.journal import Operation, OperationId
from netmesh.genesis.workflows.parties import AuthorityName, Hours, Roles, administered

TreatyId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$")]
Statuses = Annotated[list[Literal["active", "suspended", "revoked"]], Field(min_length=1)]


def treaty_renew(
    call: Call,
    operation_id: OperationId,
    treaty_id: TreatyId,
    authority: AuthorityName = DEFAULT,
    validity_hours: Hours = 168,
) -> Result:
    """The new treaty is issued first, so trust never lapses. A revoked one cannot be renewed."""
    return _succeed(call, authority, treaty_id, validity_hours, {}, "renew_of", "renewed_by")


def treaty_replace(
    call: Call,
    operation_id: OperationId,
    treaty_id: TreatyId,
    authority: AuthorityName = DEFAULT,
    validity_hours: Hours = 168,
    allowed_roles: Roles | None = None,
    accepted_statuses: Statuses | None = None,
    claims: dict[str, str] | None = None,
) -> Result:
    """What is left out of the scope stays as it was."""
    given = {
        "allowed_roles": allowed_roles,
        "accepted_statuses": accepted_statuses,
        "claims": claims,
    }
    scope = {name: value for name, value in given.items() if value is not None}
    return _succeed(call, authority, treaty_id, validity_hours, scope, "replace_of", "replaced_by")


def issue(operation: Operation, step: str, authority: Authority, body: Json) -> Json:
    """The treaty carries the step's mark, by which it is found if the reply is lost."""
    mark = operation.mark(step)
    marked = body | {"metadata": body.get("metadata", {}) | {"workflow_step": mark}}

    def find() -> Json | None:
        rows = listed(authority, subject_sovereign_id=body["subject_sovereign_id"])
        made = (row["treaty"] for row in rows)
        return next((each for each in made if each["metadata"].get("workflow_step") == mark), None)

    treaty: Json = operation.step(
        step, lambda: authority.admin("POST", "/admin/recognition-treaties", body=marked), find
    )
    return treaty


def revoke(operation: Operation, authority: Authority, treaty_id: str, reason: str) -> None:
    def find() -> Json | None:
        is_revoked = _row(authority, treaty_id)["status"] == "revoked"
        return {"treaty_id": treaty_id, "status": "revoked"} if is_revoked else None

    path = f"/admin/recognition-treaties/{treaty_id}/revoke"
    operation.step(
        "revoke_treaty", lambda: authority.admin("POST", path, body={"reason": reason}), find
    )


def listed(authority: Authority, **query: str) -> list[Json]:
    reply = authority.get("/recognition-treaties", **query).require()
    return list(reply["recognition_treaties"])


def _row(authority: Authority, treaty_id: str) -> Json:
    return dict(authority.get(f"/recognition-treaties/{treaty_id}").require())


def _succeed(
    call: Call, name: str, treaty_id: str, hours: int, scope: Json, link: str, reason: str
) -> Result:
    authority = administered(call, name)

    def work(operation: Operation) -> Json:
        row = _row(authority, treaty_id)
        if row["status"] == "revoked" and not operation.began("issue_treaty"):
            why = "was revoked or replaced; to recognize its subject again, issue a new treaty"
            raise invalid_argument("treaty_id", why)
        old = row["treaty"]
        kept = ("issuer_sovereign_id", "subject_sovereign_id", "subject_public_keys")
        body = {field: old[field] for field in kept} | {
            "scope": old["scope"] | scope,
            "validity_hours": hours,
            "metadata": old["metadata"] | {link: treaty_id},
        }
        treaty = issue(operation, "issue_treaty", authority, body)
        revoke(operation, authority, treaty_id, f"{reason}:{treaty['treaty_id']}")
        return {"treaty": treaty, "revoked_treaty_id": treaty_id}

    return journal.run(call, [authority], work)
