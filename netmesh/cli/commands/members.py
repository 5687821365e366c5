"""`net-mesh org members` and `subnet members`."""

from typing import TYPE_CHECKING, Annotated, Any

from netmesh.authority.rights import format_rights
from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.authority_keys import load_org_key, load_subnet_key, require_root
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InsecurePermissions, argument, option
from netmesh.cli.verifier_options import VERIFIER, CarrierOptions
from netmesh.crypto.identity import Identity

if TYPE_CHECKING:
    from netmesh.authority.attestation import Attestation

Report = dict[str, Any]


def org_members(
    invocation: Invocation,
    org: Annotated[str, argument("ORG", "The org's id.")],
    carrier: CarrierOptions,
    verifier: Annotated[list[str] | None, VERIFIER] = None,
    org_key: Annotated[
        str | None, option("--org-key", "PATH", "The org's root key, which --verifier needs.")
    ] = None,
    insecure_permissions: InsecurePermissions = False,
) -> None:
    """Show whom the running node has enrolled in an org, and how each member stands there."""
    target, key = ids.parse_hex(org, "ORG").hex(), None
    if org_key is not None:
        require_root(key := load_org_key(org_key, insecure_permissions), org_key, org, "ORG")
    elif verifier:
        raise UsageError("--verifier needs --org-key: a node tells only the root about its members")
    _members(invocation, carrier, target, target, None, verifier, key)


def subnet_members(
    invocation: Invocation,
    scope: Annotated[str, argument("SCOPE", "The scope. Its subtree is included.")],
    carrier: CarrierOptions,
    verifier: Annotated[list[str] | None, VERIFIER] = None,
    root_key: Annotated[
        str | None, option("--root-key", "PATH", "The authority's key, which --verifier needs.")
    ] = None,
    authority: Annotated[
        str | None,
        option("--authority", "HEX", "Only this authority's. Default: the key's, or any."),
    ] = None,
    insecure_permissions: InsecurePermissions = False,
) -> None:
    """Show whom the running node has enrolled in a subnet, and whom it admits there now."""
    from netmesh.authority.subnet import format_scope, parse_scope

    number, key = parse_scope(scope), None
    root = None if authority is None else ids.parse_hex(authority, "--authority").hex()
    if root_key is not None:
        key = load_subnet_key(root_key, insecure_permissions)
        require_root(key, root_key, root := root or key.entity_id.hex(), "--authority")
    elif verifier:
        raise UsageError(
            "--verifier needs --root-key: a node tells only the root about its members"
        )
    _members(invocation, carrier, format_scope(number), root, number, verifier, key)


def _members(
    invocation: Invocation,
    carrier: CarrierOptions,
    target: str,
    root: str | None,
    scope: int | None,
    verifiers: list[str] | None,
    key: Identity | None,
) -> None:
    """`scope` is None for an org."""
    from netmesh.cli import inquiries
    from netmesh.cli.roster import Roster

    kind, named = "org" if scope is None else "subnet", inquiries.parse_verifiers(verifiers)
    control, wait = carrier.control(invocation), carrier.patience
    local = Roster.read(control, root, scope)
    seen, issued = local.seen, local.issued
    if scope is None:
        standing = _standing([seen], issued, "here")
        observed: Report = {"enforces_this_org": seen.enforces_org, "standing": standing}
    else:
        observed = {"admitted_here": _admitted([seen])}
    report: Report = {
        "kind": kind,
        "target": target,
        "responder": local.responder,
        "observed_at": local.observed_at,
        "unrecorded_offers": 0,  # The ledger has the relations of every offer.
        "completeness": {
            "issued": "the links of this node; not what was issued offline or by another",
            "observed": "this node's floors, and the credentials shown to it on live connections",
        },
        "issued": issued,
        "observed": observed,
    }
    rows = []
    if key and named:
        node, question = inquiries.RunningNode(control), {"about": kind, "scope": scope or 0}
        for reply in inquiries.inquire(
            node, key, named, wait, None, wants_members=True, **question
        ):
            answers = reply.attestations
            rows.append(
                {
                    "verifier": reply.verifier,
                    "state": "observed" if answers else inquiries.NO_ANSWER,
                    "observed_at": min((each.observed_at for each in answers), default=None),
                    "admitted": _admitted(answers) if answers and kind == "subnet" else None,
                    "standing": _standing(answers, issued, "there")
                    if answers and kind == "org"
                    else None,
                    **({} if answers else {"detail": reply.problem}),
                }
            )
        report["remote"] = rows
        report["completeness"]["remote"] = "the named verifiers only, each by its own signed word"
    inquiries.conclude(invocation, report, rows, "observed", human=_table(report))


def _table(report: Report) -> list[Report]:
    """A row for each member in each node's view, and for one that is enrolled but not admitted."""
    observed, is_org = report["observed"], report["kind"] == "org"
    views = [("self", observed["standing" if is_org else "admitted_here"])]
    for row in report.get("remote", ()):
        views.append((row["verifier"][:16], row["standing" if is_org else "admitted"] or []))
    if is_org:
        return [each | {"seen_by": who} for who, members in views for each in members]

    def line(subject: str, scope: str, terms: Report, state: str, who: str) -> Report:
        place = {"subject": subject, "scope": scope, "rights": terms["rights"], "state": state}
        return place | {"authority": terms["authority"][:16], "seen_by": who}

    rows = [
        line(each["subject"], each["attachment"], each, "admitted", who)
        for who, members in views
        for each in members
    ]
    here = {(e["subject"], e["attachment"], e["authority"]) for e in observed["admitted_here"]}
    for subject, terms in ((each["subject"], each["subnet"]) for each in report["issued"]):
        if (subject, terms["scope"], terms["authority"]) not in here:
            rows.append(line(subject, terms["scope"], terms, "issued", "self"))
    return rows


def _admitted(answers: list["Attestation"]) -> list[Report]:
    from netmesh.authority.subnet import SubnetRights, format_scope

    return [
        {
            "attachment": format_scope(each.scope),
            "authority": each.authority.hex(),
            "expires_at": each.expires_at,
            "generation": each.generation,
            "peer_node": ids.format_id(ids.node_id(each.subject)),
            "rights": format_rights(SubnetRights(each.rights)),
            "subject": each.subject.hex(),
        }
        for each in sorted({each for seen in answers for each in seen.admitted})
    ]


def _standing(answers: list["Attestation"], issued: list[Report], where: str) -> list[Report]:
    """One that is not connected is judged by the generation that the operator last approved."""
    from netmesh.authority.attestation import OrgMember
    from netmesh.authority.rules import Reason

    approved: dict[bytes, int] = {}
    for row in issued:
        if row["subject"] and row["approved_generation"] is not None:
            subject = bytes.fromhex(row["subject"])
            approved[subject] = max(row["approved_generation"], approved.get(subject, 0))
    members = {subject: OrgMember(subject, 0) for subject in approved}
    told = (each for seen in answers for each in seen.members)
    members |= {e.subject: e for e in sorted(told, key=lambda e: e.generation is not None)}
    rows = []
    for subject, member in sorted(members.items()):
        is_connected, objection = member.generation is not None, member.objection
        if not is_connected and approved.get(subject, 0) < member.floor:
            objection = Reason.REVOKED
        rows.append(
            {
                "subject": subject.hex(),
                "floor": member.floor,
                "standing": f"{objection or 'admissible'}_{where}",
                "generation": member.generation if is_connected else approved.get(subject),
                "connected": is_connected,
            }
        )
    return rows
