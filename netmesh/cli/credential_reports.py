"""Credentials, revocations and control facts as JSON."""

from typing import Any

from netmesh.authority import org, subnet
from netmesh.authority.rights import format_rights
from netmesh.authority.subnet import SubnetRights, format_scope
from netmesh.base.ids import format_id
from netmesh.store.subnet_files import SubnetFile

Report = dict[str, Any]

ORG_ARTIFACTS: dict[type[org.OrgRecord], str] = {
    org.OrgCertificate: "certificate",
    org.DispatcherGrant: "dispatcher-grant",
    org.CapabilityGrant: "capability-grant",
    org.Floors: "floors",
    org.RevokedGrants: "grant-revocation",
}
_FACT_KINDS = {
    subnet.Descriptor: "descriptor",
    subnet.GatewayAdvertisement: "gateway_advertisement",
    subnet.ExportPolicy: "export_policy",
    subnet.SubnetFloor: "revocation_floor",
    subnet.SubjectFloor: "subject_floor",
}


def describe_org(record: org.OrgRecord, tag: str | None = None) -> Report:
    """A grant holds only the digest of its capability's `tag`."""
    report: Report = {"org_id_hex": record.signed_with.hex()}
    match record:
        case org.OrgCertificate():
            report |= {"member_hex": record.member.hex(), "generation": record.generation}
        case org.DispatcherGrant():
            is_any = record.reach == org.Reach.ANY
            report["dispatcher_hex"] = record.dispatcher.hex()
            report["capability"] = "any" if is_any else tag or f"id:{record.capability.hex()}"
        case org.CapabilityGrant():
            rights = format_rights(org.GrantRights(record.rights)).split(",")
            reach = "node" if record.target_kind == org.Target.NODE else "any-owned-by"
            report = {
                "grant_id_hex": record.grant_id.hex(),
                "issuer_org_hex": record.org.hex(),
                "grantee_org_hex": record.grantee.hex(),
                "capability": tag or f"id:{record.capability.hex()}",
                "rights": ",".join(reversed(rights)),
                "target": f"{reach}:{record.target.hex()}",
            }
        case org.Floors():
            report["floors"] = len(record.floors)
        case org.RevokedGrants():
            report["grants"] = [describe_revoked(*each) for each in record.grants]
    return report | _times(record)


def describe_revoked(kind: int, grant_id: bytes, not_after: int) -> Report:
    name = "capability" if kind == org.GrantKind.CAPABILITY else "dispatcher"
    return {"grant_id": grant_id.hex(), "kind": name, "not_after": not_after}


def describe_subnet(held: SubnetFile) -> Report:
    if isinstance(held, subnet.ControlFact):
        return _describe_fact(held)
    grant: subnet.IssuerGrant | subnet.SubnetGrant
    if isinstance(held, subnet.IssuerGrant):
        grant, artifact, subject, rights = held, "issuer-grant", held.issuer, held.max_rights
    else:
        grant, subject, rights = held.leaf, held.leaf.subject, held.leaf.rights
        artifact = f"credential-set-{'delegated' if held.issuer else 'direct'}"
    return {
        "artifact": artifact,
        "authority_hex": grant.authority.hex(),
        "subject_hex": subject.hex(),
        "scope": format_scope(grant.scope),
        "rights": format_rights(SubnetRights(rights)),
        "topology_epoch": grant.epoch,
        "generation": grant.generation,
        **_times(grant),
    }


def inspect_subnet(held: SubnetFile) -> Report:
    report = describe_subnet(held)
    if isinstance(held, subnet.IssuerGrant):
        report |= {"issuer_hex": report.pop("subject_hex"), "max_rights": report.pop("rights")}
    elif isinstance(held, subnet.SubnetCredential) and held.issuer:
        report["issuer_hex"] = held.issuer.issuer.hex()
        report["issuer_max_rights"] = format_rights(SubnetRights(held.issuer.max_rights))
        report["issuer_scope"] = format_scope(held.issuer.scope)
    return report


def verified(report: Report, now: float) -> Report:
    """For a file that has been decoded, which is what checks its signatures."""
    validity = {}
    if "not_after" in report:
        late = "expired" if now >= report["not_after"] else "current"
        validity["validity"] = "not_yet_valid" if now < report["not_before"] else late
    return report | validity | {"signature": "verified"}


def _describe_fact(fact: subnet.ControlFact) -> Report:
    report: Report = {
        "artifact": "control-fact",
        "kind": _FACT_KINDS[type(fact)],
        "authority_hex": fact.authority.hex(),
        "scope": format_scope(fact.scope),
        "topology_epoch": fact.epoch,
        **_fields(fact, "revision"),
    }
    match fact:
        case subnet.GatewayAdvertisement():
            report["gateway_hex"] = fact.gateway.hex()
            report["gateway_node"] = format_id(fact.gateway_node)
        case subnet.ExportPolicy():
            report["channel_hashes"] = [format_id(each) for (each,) in fact.channels]
        case subnet.SubjectFloor():
            report["subject_hex"] = fact.subject.hex()
            report["rights"] = format_rights(SubnetRights(fact.rights))
    return report | _fields(fact, "minimum_generation") | _times(fact)


def _times(record: object) -> Report:
    return _fields(record, "not_before", "not_after", "issued_at")


def _fields(record: object, *names: str) -> Report:
    return {name: getattr(record, name) for name in names if hasattr(record, name)}
