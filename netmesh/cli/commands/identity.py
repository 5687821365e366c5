"""`net-mesh identity`."""

from typing import Annotated

from netmesh.base import ids, paths
from netmesh.base.errors import UsageError
from netmesh.base.limits import SUBJECT_REVOKED
from netmesh.cli.options import (
    InsecurePermissions,
    InspectTarget,
    RevocationStorePath,
    argument,
    flag,
    option,
)
from netmesh.cli.plan import NAMED_AT_RUNTIME, LocalPlan, Place, Signer
from netmesh.cli.values import parse_unsigned
from netmesh.store.identity_file import IdentityFile, load_identity
from netmesh.store.revocations import RevocationStore

IdentityPath = Annotated[str, argument("PATH", "The identity file.")]


def generate(
    out: Annotated[
        str | None,
        option("--out", "PATH", "Where to write it. Default: identities/ beside the config file."),
    ] = None,
    note: Annotated[str | None, option("--note", "TEXT", "A note to keep in the file.")] = None,
    force: Annotated[
        bool, flag("--force", "Replace an existing file, unless it holds another kind of key.")
    ] = False,
    inspect_target: InspectTarget = False,
) -> object:
    """Create an identity file that only you can read."""
    if inspect_target:
        pattern = str(paths.identity_file("<generated-operator-id>"))
        return LocalPlan(
            destination=NAMED_AT_RUNTIME if out is None else Place(out, "flag"),
            signer=Signer("unavailable", "runtime", reason="execution generates the identity"),
            details={"destination_pattern": pattern} if out is None else {},
        )
    file = IdentityFile.generate(note)
    path = (
        str(paths.identity_file(ids.format_id(file.identity.origin_hash))) if out is None else out
    )
    try:
        file.save(path, replace=force)
    except FileExistsError:
        raise UsageError(f"{path} already exists; --force replaces it") from None
    return _summary(path, file)


def show(
    path: IdentityPath,
    insecure_permissions: InsecurePermissions = False,
    inspect_target: InspectTarget = False,
) -> object:
    """Print the public part of an identity."""
    if inspect_target:
        return LocalPlan(source=Place(path, "argument"))
    return _summary(path, IdentityFile.load(path, insecure_permissions=insecure_permissions))


def fingerprint(
    path: IdentityPath,
    insecure_permissions: InsecurePermissions = False,
    inspect_target: InspectTarget = False,
) -> object:
    """Print a short digest of an identity's public key."""
    if inspect_target:
        return LocalPlan(source=Place(path, "argument"))
    identity = load_identity(path, insecure_permissions=insecure_permissions)
    return {
        "operator_id_hex": ids.format_id(identity.origin_hash),
        "fingerprint": ids.fingerprint(identity.entity_id),
    }


def revoke(
    issuer: Annotated[str, argument("ISSUER", "The entity id (public key), as 64 hex digits.")],
    generation: Annotated[
        str, option("--generation", "N", "Revoke what it signed below this generation.")
    ] = "1",
    subject: Annotated[
        bool, flag("--subject", "Revoke every generation, and the entity itself. This is final.")
    ] = False,
    revocation_store: RevocationStorePath = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Raise an issuer's revocation floor on this machine.

    A floor never falls: a generation at or below the present one changes nothing.
    """
    entity_id = ids.parse_hex(issuer, "ISSUER")
    wanted = parse_unsigned(generation, "--generation", bits=32)
    store = Place.chosen(revocation_store, paths.revocation_store())
    if inspect_target:
        return LocalPlan(store=store, details={"subject_fingerprint": ids.fingerprint(entity_id)})
    floor = RevocationStore(store.path).raise_floor(
        entity_id, SUBJECT_REVOKED if subject else wanted
    )
    return {
        "issuer_hex": entity_id.hex(),
        "generation": wanted,
        "floor": floor,
        "subject_revoked": subject,
        "store": store.path,
    }


def _summary(path: str, file: IdentityFile) -> dict[str, object]:
    return {
        "path": path,
        "operator_id_hex": ids.format_id(file.identity.origin_hash),
        "public_key_hex": file.identity.entity_id.hex(),
        "node_id_hex": ids.format_id(file.identity.node_id),
        "created_at": file.created_at,
        **({} if file.note is None else {"note": file.note}),
    }
