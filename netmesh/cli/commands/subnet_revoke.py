"""`net-mesh subnet remove` and `subnet load`."""

import logging
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base.errors import SdkError, UsageError
from netmesh.cli.commands.subnet_facts import FactOptions, RemovalOptions
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import argument, option
from netmesh.cli.psk import choose_psk
from netmesh.cli.service_options import StateOptions
from netmesh.cli.verifier_options import VERIFIER, CarrierOptions, DryRun
from netmesh.store.root_key_file import IDENTITY, load_key

if TYPE_CHECKING:
    from netmesh.authority.attestation import Attestation
    from netmesh.authority.subnet import SubjectFloor
    from netmesh.cli.inquiries import Carrier, Reply

log = logging.getLogger(__name__)


def remove(
    invocation: Invocation,
    about: FactOptions,
    removal: RemovalOptions,
    verifier: Annotated[list[str], VERIFIER],
    carrier: CarrierOptions,
    psk_hex: Annotated[
        str | None, option("--psk-hex", "HEX", "Reach the verifiers with this PSK, not by a node.")
    ] = None,
    psk_from: Annotated[
        str | None, option("--psk-from", "SOURCE", "Read that PSK from file:PATH or from stdin.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Take a node's rights in a scope away. Every node that hears of it stores and spreads it.

    It fails unless every verifier attests that it has stored the floor. With --dry-run, the
    verifiers report what they hold now.
    """
    from netmesh.cli import inquiries
    from netmesh.cli.credential_reports import describe_subnet
    from netmesh.cli.roster import Roster

    key, named, wait = about.load(), inquiries.parse_verifiers(verifier), carrier.patience
    floor = removal.floor(**about.fields(key)).signed_by(key)
    are_contacts = all(each.node_id is not None for each in named)
    has_psk = psk_hex is not None or psk_from is not None
    if has_psk and carrier.state_dir is None and not are_contacts:
        raise UsageError("with a PSK, each verifier is ENTITY@HOST:PORT#KEY; or give --state-dir")
    psk = choose_psk(invocation, psk_hex, psk_from)
    node: Carrier
    is_stranger = False
    if psk and are_contacts and carrier.state_dir is None:
        node = inquiries.TemporaryNode(psk.read())
    else:
        node = inquiries.RunningNode(control := carrier.control(invocation))
        everywhere = Roster.read(control, key.entity_id.hex(), scope=0)
        is_stranger = everywhere.misses(floor.subject, floor.scope)
    question = {name: getattr(floor, name) for name in ("subject", "scope", "epoch", "rights")}
    fact = None if dry_run else floor
    replies = inquiries.inquire(node, key, named, wait, fact, about="subnet", **question)
    rows = [_row(reply, floor, dry_run) for reply in replies]
    if not dry_run and any(row["still_admitted"] for row in rows):
        log.warning(
            "the subject is still admitted: check --minimum-generation and --topology-epoch"
        )
    is_repeat = any(any(seen.floors_before) for each in replies for seen in each.attestations)
    if is_stranger and not is_repeat:
        log.warning(
            "the operator has not enrolled this subject in that subnet, nor sees it there; "
            "unless it is offline, check --subject, --scope and --root-key"
        )
    terms = describe_subnet(floor)
    report = {
        "action": "dry_run" if dry_run else "remove",
        **inquiries.tally(rows),
        **{name: terms[name] for name in _REPORTED},
        "coverage": inquiries.SPREAD,
        "verifiers": rows,
    }
    inquiries.conclude(invocation, report, rows, "applied", *["not_applied"] * dry_run)


_REPORTED = ("authority_hex", "scope", "subject_hex", "rights", "revision", "minimum_generation")


def load(
    invocation: Invocation,
    files: Annotated[list[str], argument("FILE...", "Control facts, or this node's credentials.")],
    state: StateOptions,
    identity: Annotated[
        str | None, option("--identity", "PATH", "The key, of a node that `up --identity` starts.")
    ] = None,
) -> object:
    """Give a node credentials to show, or control facts to enforce and spread.

    It may be running.
    """
    from netmesh.authority.subnet import IssuerGrant, SubnetCredential
    from netmesh.cli.credential_reports import describe_subnet
    from netmesh.cli.loading import load_files
    from netmesh.cli.node_identity import settled_entity, usual_entity
    from netmesh.store.state_dir import StateDir
    from netmesh.store.subnet_files import read_subnet_file

    node, entity = StateDir(state.directory(invocation)), None
    given: list[Any] = []
    for path in files:
        if isinstance(held := read_subnet_file(path), IssuerGrant):
            raise UsageError(f"{path} is an issuer grant, which `up --subnet-issuer-grant` takes")
        given.append((path, held, describe_subnet(held)))
    if identity is not None:
        if settled_entity(node) not in (None, entity := load_key(identity, IDENTITY).entity_id):
            raise SdkError(f"the node of {node.path} has another identity; leave out --identity")
    elif any(isinstance(held, SubnetCredential) for _, held, _ in given):
        entity = usual_entity(invocation, node)
    return load_files(node, given, entity)


def _row(reply: "Reply", floor: "SubjectFloor", dry_run: bool) -> dict[str, Any]:
    from netmesh.authority.subnet import SubnetRights
    from netmesh.cli.inquiries import outcome

    def suffice(floors: tuple[int, ...]) -> bool:
        held = zip(SubnetRights, floors, strict=True)
        return all(n >= floor.minimum_generation for right, n in held if right & floor.rights)

    def objection(seen: "Attestation") -> str | None:
        if seen.epoch > floor.epoch:
            return f"topology epoch {seen.epoch} is in force, and this floor is of an earlier one"
        return None if suffice(seen.floors) else "it holds no such floor"

    (state, reason), answers = outcome(reply, objection), reply.attestations
    least = min(answers, key=lambda each: each.floors, default=None)
    apply = "unchanged" if all(suffice(each.floors_before) for each in answers) else "applied"
    return {
        "verifier": reply.verifier,
        "state": state,
        "apply": "not_requested" if dry_run else apply if state == "applied" else None,
        "attested": bool(answers),
        "persisted": any(each.is_stored and suffice(each.floors) for each in answers),
        "reason": reason,
        "revision": least and least.revision,
        "generations": least
        and dict(zip(("attach", "route", "export"), least.floors, strict=True)),
        "still_admitted": any(each.subject_is_admitted for each in answers),
    }
