"""`net-mesh subnet`: keys and credentials, offline."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.authority.rights import parse_rights
from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli import issuing
from netmesh.cli.authority_keys import load_subnet_key
from netmesh.cli.issuing import KeygenOptions, OutputOptions, RootKeyOptions, Subject, WindowOptions
from netmesh.cli.options import InsecurePermissions, InspectTarget, argument, option
from netmesh.cli.plan import LocalPlan, Place
from netmesh.cli.values import parse_unsigned
from netmesh.crypto.identity import Identity
from netmesh.store.root_key_file import SUBNET_KEY

if TYPE_CHECKING:
    from netmesh.authority.subnet import IssuerGrant, SubnetCredential, SubnetGrant

Rights = Annotated[str, option("--rights", "RIGHTS", "Any of attach, route and export: a,b.")]


@dataclass(frozen=True, kw_only=True)
class GrantOptions(WindowOptions):
    scope: issuing.Scope
    generation: issuing.Generation = "1"

    def fields(self) -> dict[str, Any]:
        from netmesh.authority.subnet import parse_scope

        generation = parse_unsigned(self.generation, "--generation", bits=32)
        return {"scope": parse_scope(self.scope), "generation": generation, **self.times()}


def keygen(options: KeygenOptions) -> object:
    """Create the key of a subnet authority, or of an issuer that one delegates to."""
    return options.generate(SUBNET_KEY, "subnet")


def issue_direct(
    root: RootKeyOptions,
    subject: Subject,
    rights: Rights,
    terms: GrantOptions,
    output: OutputOptions,
    topology_epoch: issuing.Epoch = "0",
) -> object:
    """Sign a node's credential with the authority's own key, for `subnet load`."""
    from netmesh.authority.subnet import SubnetCredential

    key = root.load(inspecting=output.inspect_target)
    if output.inspect_target:
        return output.plan(root.root_key, key)
    epoch = parse_unsigned(topology_epoch, "--topology-epoch", bits=32)
    leaf = _leaf(key, subject, rights, authority=key.entity_id, epoch=epoch, **terms.fields())
    return _write(SubnetCredential(leaf), output, root.root_key)


def issue_issuer(
    root: RootKeyOptions,
    issuer: Annotated[str, option("--issuer", "ENTITY", "The entity id of the issuer's key.")],
    max_rights: Annotated[str, option("--max-rights", "RIGHTS", "The most that it may grant.")],
    terms: GrantOptions,
    output: OutputOptions,
    topology_epoch: issuing.Epoch = "0",
) -> object:
    """Let an issuer's key sign credentials within a scope, so that the root can stay offline."""
    from netmesh.authority.subnet import IssuerGrant, SubnetRights

    key = root.load(inspecting=output.inspect_target)
    if output.inspect_target:
        return output.plan(root.root_key, key)
    grant = IssuerGrant(
        authority=key.entity_id,
        epoch=parse_unsigned(topology_epoch, "--topology-epoch", bits=32),
        issuer=ids.parse_hex(issuer, "--issuer"),
        max_rights=parse_rights(max_rights, SubnetRights, "--max-rights"),
        **terms.fields(),
    )
    return _write(grant.signed_by(key), output, root.root_key)


def issue_delegated(
    issuer_grant: Annotated[str, option("--issuer-grant", "PATH", "From `subnet issue-issuer`.")],
    issuer_key: Annotated[str, option("--issuer-key", "PATH", "The key that the grant names.")],
    subject: Subject,
    rights: Rights,
    terms: GrantOptions,
    output: OutputOptions,
    insecure_permissions: InsecurePermissions = False,
) -> object:
    """Sign a node's credential as an issuer. It is valid only while the issuer's grant is."""
    from netmesh.authority.subnet import IssuerGrant, SubnetCredential
    from netmesh.store.subnet_files import read_subnet_file

    key = load_subnet_key(issuer_key, insecure_permissions)
    if output.inspect_target:
        return output.plan(issuer_key, key, issuer_grant_source=issuer_grant)
    if not isinstance(grant := read_subnet_file(issuer_grant), IssuerGrant):
        raise UsageError(f"{issuer_grant} is no issuer grant; `subnet issue-issuer` makes one")
    fields = terms.fields()
    fields["not_before"] = max(fields["not_before"], grant.not_before)
    fields["not_after"] = min(fields["not_after"], grant.not_after)
    if fields["not_after"] <= fields["not_before"] or grant.not_after <= time.time():
        raise UsageError(
            f"{issuer_grant} has expired, or is not valid at the times asked for; "
            "see `net-mesh subnet inspect`"
        )
    leaf = _leaf(key, subject, rights, authority=grant.authority, epoch=grant.epoch, **fields)
    if flaw := (credential := SubnetCredential(leaf, grant)).flaw():
        raise UsageError(f"cannot issue this credential: {flaw}")
    return _write(credential, output, issuer_key, issuer_grant)


def inspect(
    file: Annotated[str, argument("FILE", "A credential, an issuer grant or a control fact.")],
    inspect_target: InspectTarget = False,
) -> object:
    """Verify every signature in a subnet's file, and print what it says."""
    if inspect_target:
        return LocalPlan(source=Place(file, "argument"))
    from netmesh.cli.credential_reports import inspect_subnet, verified
    from netmesh.store.subnet_files import read_subnet_file

    return dict(sorted(verified(inspect_subnet(read_subnet_file(file)), time.time()).items()))


def _leaf(key: Identity, subject: str, rights: str, **fields: Any) -> "SubnetGrant":
    from netmesh.authority.subnet import SubnetGrant, SubnetRights

    return SubnetGrant(
        signer=key.entity_id,
        subject=ids.parse_hex(subject, "--subject"),
        rights=parse_rights(rights, SubnetRights, "--rights"),
        nonce=issuing.nonce(),
        **fields,
    ).signed_by(key)


def _write(held: "SubnetCredential | IssuerGrant", output: OutputOptions, *inputs: str) -> object:
    from netmesh.cli.credential_reports import describe_subnet

    return output.write(held.encode(), *inputs) | describe_subnet(held)
