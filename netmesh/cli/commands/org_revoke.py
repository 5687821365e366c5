"""`net-mesh org`: revocations, and getting them to nodes."""

import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli import issuing
from netmesh.cli.invocation import Invocation
from netmesh.cli.issuing import OrgKeyOptions
from netmesh.cli.options import argument, option
from netmesh.cli.service_options import StateOptions
from netmesh.cli.verifier_options import VERIFIER, CarrierOptions, DryRun
from netmesh.crypto.identity import Identity

if TYPE_CHECKING:
    from netmesh.authority.attestation import Attestation
    from netmesh.authority.org import Floors, RevokedGrants
    from netmesh.cli.inquiries import Named, Reply

log = logging.getLogger(__name__)

BundleOut = Annotated[str | None, option("--out", "PATH", "Write the bundle here, for `org load`.")]
_NOT_TAKEN = "it has not taken the bundle; it may have no room for an org that it does not know"


def remove(
    invocation: Invocation,
    member: Annotated[str, argument("MEMBER", "The member's entity id.")],
    root: OrgKeyOptions,
    minimum_generation: Annotated[
        str, option("--minimum-generation", "N", "Revoke its certificates below this generation.")
    ],
    verifier: Annotated[list[str], VERIFIER],
    carrier: CarrierOptions,
    dry_run: DryRun = False,
) -> object:
    """Revoke a member's certificates. The running node stores that and spreads it to the mesh.

    It fails unless every verifier attests that it has stored the floor.
    """
    from netmesh.authority.org import Floors
    from netmesh.cli import inquiries
    from netmesh.cli.roster import Roster

    subject, floor = ids.parse_hex(member, "MEMBER"), issuing.parse_floor(minimum_generation)
    key, named = root.load(), inquiries.parse_verifiers(verifier)
    terms = {"member": subject.hex(), "minimum_generation": floor}
    if dry_run:
        effect = "none: nothing was signed or sent"
        return {"dry_run": True, "effect": effect, **terms, "verifiers": verifier}
    bundle = Floors(org=key.entity_id, issued_at=int(time.time()), floors=((subject, floor),))
    before = Roster.read(carrier.control(invocation), key.entity_id.hex(), None)
    replies = _publish(invocation, carrier, key, named, bundle, subject=subject)
    if before.misses(subject):
        log.warning(
            "the operator has not enrolled this member in the key's org, nor sees it there; "
            "unless it is offline, check MEMBER and --org-key"
        )
    rows = [
        _row(reply, lambda seen: _NOT_TAKEN if seen.floor < floor else None)
        | {"floor": min((seen.floor for seen in reply.attestations), default=None)}
        | {"still_admitted": any(seen.subject_is_admitted for seen in reply.attestations)}
        for reply in replies
    ]
    if any(row["still_admitted"] for row in rows):
        log.warning("the member is still admitted: raise --minimum-generation above its own")
    return _conclude(invocation, key, rows, scope=inquiries.SPREAD, **terms)


def revoke_grant(
    invocation: Invocation,
    root: OrgKeyOptions,
    carrier: CarrierOptions,
    grant: Annotated[
        list[str] | None, option("--grant", "PATH", "A capability grant to revoke.")
    ] = None,
    dispatcher_grant: Annotated[
        list[str] | None, option("--dispatcher-grant", "PATH", "A dispatcher grant to revoke.")
    ] = None,
    out: BundleOut = None,
    verifier: Annotated[list[str] | None, VERIFIER] = None,
    dry_run: DryRun = False,
) -> object:
    """Revoke grants that this org has issued. Calls in progress under them end."""
    from netmesh.authority.org import CapabilityGrant, DispatcherGrant, GrantKind, RevokedGrants
    from netmesh.cli import inquiries
    from netmesh.cli.credential_reports import describe_revoked
    from netmesh.store.org_files import read_org_file

    if not (inputs := [*(grant or ()), *(dispatcher_grant or ())]):
        raise UsageError("name what to revoke with --grant or --dispatcher-grant")
    key, named, revoked = root.load(), inquiries.parse_verifiers(verifier), set()
    for at, path in enumerate(inputs):
        is_capability = at < len(grant or ())
        held: Any = read_org_file(path, CapabilityGrant if is_capability else DispatcherGrant)
        if held.org != key.entity_id:
            raise UsageError(f"{path} was issued by another org than that of {root.org_key}")
        kind = GrantKind.CAPABILITY if is_capability else GrantKind.DISPATCHER
        revoked.add((kind, held.grant_id, held.not_after))
    _require_somewhere(out, named, root.org_key, *inputs)
    grants = [describe_revoked(*each) for each in sorted(revoked)]
    if dry_run:
        effect, named_as = "none: nothing was signed, written or sent", verifier or []
        return {
            "dry_run": True,
            "effect": effect,
            "grants": grants,
            "out": out,
            "verifiers": named_as,
        }
    bundle = RevokedGrants(
        org=key.entity_id, issued_at=int(time.time()), grants=tuple(sorted(revoked))
    )
    replies = _publish(invocation, carrier, key, named, bundle, out)
    rows = [_row(each, lambda seen: None if seen.holds_fact else _NOT_TAKEN) for each in replies]
    done = [{"grant_id": e["grant_id"], "kind": e["kind"], "state": "revoked"} for e in grants]
    rows = [row | {"grants": done if row["state"] == "applied" else []} for row in rows]
    scope = inquiries.SPREAD if named else "no node has the bundle yet; `org load` gives it to one"
    return _conclude(invocation, key, rows, grants=grants, out=out, scope=scope)


def heartbeat(
    invocation: Invocation,
    root: OrgKeyOptions,
    carrier: CarrierOptions,
    verifier: Annotated[list[str] | None, VERIFIER] = None,
    out: BundleOut = None,
) -> object:
    """Sign that the org's revocations are current, for `up --require-fresh-revocations`."""
    from netmesh.authority.org import Floors
    from netmesh.cli import inquiries

    key, named, now = root.load(), inquiries.parse_verifiers(verifier), int(time.time())
    _require_somewhere(out, named, root.org_key)
    bundle = Floors(org=key.entity_id, issued_at=now, floors=())
    replies = _publish(invocation, carrier, key, named, bundle, out)
    rows = [
        _row(each, lambda seen: _NOT_TAKEN if seen.heard_at < now else None) for each in replies
    ]
    return _conclude(invocation, key, rows, issued_at=now, out=out)


def load(
    invocation: Invocation,
    files: Annotated[list[str], argument("FILE...", "Floors, revoked grants or heartbeats.")],
    state: StateOptions,
) -> object:
    """Give a node bundles that an org has signed. It spreads them whenever it runs."""
    from netmesh.authority.org import Floors, RevokedGrants
    from netmesh.cli.credential_reports import ORG_ARTIFACTS, describe_org
    from netmesh.cli.loading import load_files
    from netmesh.store.org_files import read_org_file
    from netmesh.store.state_dir import StateDir

    given = []
    for path in files:
        bundle: Any = read_org_file(path, Floors, RevokedGrants)
        given.append(
            (path, bundle, {"artifact": ORG_ARTIFACTS[type(bundle)], **describe_org(bundle)})
        )
    return load_files(StateDir(state.directory(invocation)), given)


def _require_somewhere(out: str | None, verifiers: list["Named"], *inputs: str) -> None:
    if out is not None:
        issuing.free_path(out, *inputs)
    elif not verifiers:
        raise UsageError("give --verifier, --out or both, or the bundle would go nowhere")


def _publish(
    invocation: Invocation,
    carrier: CarrierOptions,
    key: Identity,
    verifiers: list["Named"],
    bundle: "Floors | RevokedGrants",
    out: str | None = None,
    subject: bytes = b"",
) -> list["Reply"]:
    from netmesh.cli.inquiries import RunningNode, inquire
    from netmesh.store.org_files import org_file

    wait, bundle = carrier.patience, bundle.signed_by(key)
    node = RunningNode(carrier.control(invocation)) if verifiers else None
    if out is not None:
        issuing.write_signed(out, org_file(bundle))
    return inquire(node, key, verifiers, wait, bundle, about="org", subject=subject) if node else []


def _row(reply: "Reply", objection: "Callable[[Attestation], str | None]") -> dict[str, Any]:
    from netmesh.cli.inquiries import outcome

    state, detail = outcome(reply, objection)
    return {"verifier": reply.verifier, "state": state, **({"detail": detail} if detail else {})}


def _conclude(invocation: Invocation, key: Identity, rows: list[Any], **more: object) -> object:
    from netmesh.cli.inquiries import conclude, tally

    report = {"org": key.entity_id.hex(), "verifiers": rows, **tally(rows), **more}
    conclude(invocation, dict(sorted(report.items())), rows, "applied")
    return None
