"""The offline verbs of `net-mesh org`."""

import logging
import os
import time
from typing import TYPE_CHECKING, Annotated

from netmesh.base import files, ids, paths
from netmesh.base.errors import UsageError
from netmesh.cli import issuing
from netmesh.cli.issuing import Generation, KeygenOptions, Life, OrgKeyOptions, OutputOptions
from netmesh.cli.options import InspectTarget, argument, flag, option
from netmesh.cli.plan import LocalPlan, Place
from netmesh.cli.values import parse_unsigned
from netmesh.store.root_key_file import ORG_KEY

if TYPE_CHECKING:
    from netmesh.authority.org import OrgRecord

log = logging.getLogger(__name__)

_YEAR = "31536000"
_CAPABILITY = option("--capability", "TAG", "The capability: nrpc:SERVICE for a served function.")


def keygen(options: KeygenOptions) -> object:
    """Create an org's root key. The org's id is its public half."""
    return options.generate(ORG_KEY, "org")


def issue_cert(
    root: OrgKeyOptions,
    member: Annotated[str, option("--member", "ENTITY", "The member's entity id.")],
    output: OutputOptions,
    generation: Generation = "0",
    ttl_secs: Life = _YEAR,
) -> object:
    """Certify that an entity belongs to the org, for at most two years."""
    from netmesh.authority.org import OrgCertificate

    key = root.load()
    if output.inspect_target:
        return output.plan(root.org_key, key)
    certificate = OrgCertificate(
        org=key.entity_id,
        member=ids.parse_hex(member, "--member"),
        generation=parse_unsigned(generation, "--generation", bits=32),
        nonce=issuing.nonce(),
        **issuing.window(ttl_secs),
    )
    if certificate.member == key.entity_id:
        log.warning("--member is the org's own id; `net-mesh member ls` has those of devices")
    return _write(certificate.signed_by(key), root, output)


def issue_floors(
    root: OrgKeyOptions,
    floor: Annotated[
        list[str], option("--floor", "MEMBER=GEN", "Revoke the member's certificates below GEN.")
    ],
    output: OutputOptions,
) -> object:
    """Sign a bundle of revocation floors, for `org load` or `node adopt --floors`."""
    from netmesh.authority.org import Floors

    key = root.load()
    if output.inspect_target:
        return output.plan(root.org_key, key)
    floors: dict[bytes, int] = {}
    for text, _, generation in (each.partition("=") for each in floor):
        if (member := ids.parse_hex(text, "MEMBER in --floor MEMBER=GEN")) in floors:
            raise UsageError(f"--floor names the member {member.hex()[:16]}... more than once")
        floors[member] = parse_unsigned(generation, "GEN in --floor MEMBER=GEN", bits=32)
    rows = tuple(sorted(floors.items()))
    bundle = Floors(org=key.entity_id, issued_at=int(time.time()), floors=rows)
    return _write(bundle.signed_by(key), root, output)


def grant_dispatcher(
    root: OrgKeyOptions,
    dispatcher: Annotated[str, option("--dispatcher", "ENTITY", "The caller's entity id.")],
    output: OutputOptions,
    capability: Annotated[str | None, _CAPABILITY] = None,
    any_capability: Annotated[bool, flag("--any-capability", "Every capability.")] = False,
    ttl_secs: Life = issuing.WEEK,
) -> object:
    """Let an entity call on the org's behalf, for at most 30 days."""
    from netmesh.authority import org

    key = root.load()
    if output.inspect_target:
        return output.plan(root.org_key, key)
    if (capability is None) != any_capability:
        raise UsageError("give one of --capability and --any-capability")
    _require_new(output, root)
    tag = None if capability is None else _tag(capability)
    grant = org.DispatcherGrant(
        org=key.entity_id,
        dispatcher=ids.parse_hex(dispatcher, "--dispatcher"),
        reach=org.Reach.EXACT if tag else org.Reach.ANY,
        capability=org.capability_id(tag) if tag else org.NO_KEY,
        nonce=issuing.nonce(),
        **issuing.window(ttl_secs),
    )
    return _write(grant.signed_by(key), root, output, tag)


def grant_capability(
    root: OrgKeyOptions,
    grantee_org: Annotated[str, option("--grantee-org", "ORG", "The id of the other org.")],
    capability: Annotated[str, _CAPABILITY],
    output: OutputOptions,
    invoke: Annotated[bool, flag("--invoke", "It may call the capability.")] = False,
    discover: Annotated[bool, flag("--discover", "It may find it. Needs --audience-out.")] = False,
    target_node: Annotated[
        str | None, option("--target-node", "ENTITY", "On this one provider.")
    ] = None,
    target_any_owned_by: Annotated[
        str | None, option("--target-any-owned-by", "ORG", "On any provider of this, your org.")
    ] = None,
    audience_out: Annotated[
        str | None, option("--audience-out", "PATH", "Where to write the secret for discovery.")
    ] = None,
    ttl_secs: Life = issuing.WEEK,
    accept_windows_dacl: issuing.WindowsAcl = False,
) -> object:
    """Let another org call or discover one capability, for at most 30 days."""
    from netmesh.authority import org
    from netmesh.store.org_files import audience_file

    key = root.load()
    if output.inspect_target:
        return output.plan(root.org_key, key, audience_destination=audience_out)
    if not (invoke or discover):
        raise UsageError("give --invoke, --discover or both")
    if discover != (audience_out is not None):
        raise UsageError("--discover and --audience-out go together")
    if (target_node is None) == (target_any_owned_by is None):
        raise UsageError("give one of --target-node and --target-any-owned-by")
    _require_new(output, root)
    audience = org.Audience(False, *(os.urandom(ids.KEY_SIZE) for _ in range(3)))
    grant = org.CapabilityGrant(
        grant_id=audience.scope,
        org=key.entity_id,
        grantee=ids.parse_hex(grantee_org, "--grantee-org"),
        capability=org.capability_id(tag := _tag(capability)),
        rights=org.GrantRights.INVOKE * invoke | org.GrantRights.DISCOVER * discover,
        target_kind=org.Target.ORG if target_node is None else org.Target.NODE,
        target=ids.parse_hex(target_node or target_any_owned_by or "", "the target"),
        has_audience=discover,
        audience_handle=audience.handle if discover else org.NO_KEY,
        audience_commitment=org.commitment(audience.key) if discover else org.NO_KEY,
        nonce=issuing.nonce(),
        **issuing.window(ttl_secs),
    ).signed_by(key)
    if grant.grantee == key.entity_id:
        log.warning("--grantee-org is the issuing org; its own members need `org grant-dispatcher`")
    if audience_out is None:
        return _write(grant, root, output, tag)
    secret = issuing.free_path(audience_out, root.org_key, output.out)
    files.write(secret, audience_file(audience), replace=False)
    try:
        report = _write(grant, root, output, tag)
    except BaseException:
        secret.unlink()
        raise
    return {"path": output.out, "audience_out": audience_out} | report


def audience_keygen(root: OrgKeyOptions, out: issuing.Out) -> object:
    """Create the secret with which the org's members discover its protected services."""
    from netmesh.store.adoption import new_audience
    from netmesh.store.org_files import audience_file

    audience = new_audience(root.load().entity_id)
    files.write(issuing.free_path(out, root.org_key), audience_file(audience), replace=False)
    return {"audience_handle": audience.handle.hex(), "file": out, "org": audience.scope.hex()}


def inspect(
    file: Annotated[str, argument("FILE", "A certificate, grant, bundle or audience file.")],
    inspect_target: InspectTarget = False,
) -> object:
    """Verify the signature on an org's file, and print what it says. No secret is printed."""
    if inspect_target:
        return LocalPlan(source=Place(file, "argument"))
    from netmesh.authority import org
    from netmesh.cli.credential_reports import ORG_ARTIFACTS, describe_org, verified
    from netmesh.store.org_files import read_audience, read_org_file

    with files.open_regular(paths.expand(file)) as opened:
        is_audience = opened.read(1) in (b"\x01", b"\x02")
    if is_audience:
        audience = read_audience(file, insecure_permissions=True)
        return {
            "artifact": "owner-audience" if audience.is_owners else "grant-audience",
            "org_id_hex" if audience.is_owners else "grant_id_hex": audience.scope.hex(),
            "audience_handle": audience.handle.hex(),
            "signature": "none",
        }
    record = read_org_file(file, *ORG_ARTIFACTS)
    report = {"artifact": ORG_ARTIFACTS[type(record)], **describe_org(record)}
    if isinstance(record, org.Floors):
        report["members"] = [{"member_hex": m.hex(), "floor": n} for m, n in record.floors]
    if isinstance(record, org.DispatcherGrant):
        report["grant_id_hex"] = record.grant_id.hex()
    return verified(report, time.time())


def _tag(text: str) -> str:
    if not text.strip():
        raise UsageError("--capability is empty; is a shell variable unset?")
    if not (tag := text.strip()).startswith("nrpc:"):
        log.warning("this grant opens no served function: their tags are nrpc:SERVICE")
    return tag


def _require_new(output: OutputOptions, root: OrgKeyOptions) -> None:
    if output.force:
        raise UsageError("--force never replaces a grant, since revoking one takes its file")
    issuing.free_path(output.out, root.org_key)


def _write(
    record: "OrgRecord", root: OrgKeyOptions, output: OutputOptions, tag: str | None = None
) -> dict[str, object]:
    from netmesh.cli.credential_reports import describe_org
    from netmesh.store.org_files import org_file

    return output.write(org_file(record), root.org_key) | describe_org(record, tag)
